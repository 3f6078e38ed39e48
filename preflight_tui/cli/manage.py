"""The commands that write the project's files (`init`, `pin`, `split`) or act on its run (`pause`, `clean`)."""

from argparse import Namespace
from contextlib import chdir

from preflight_tui import actions
from preflight_tui.cli.output import note, run_of, say
from preflight_tui.common.bundle import design_helper
from preflight_tui.common.errors import UnusableError
from preflight_tui.common.text import shown
from preflight_tui.verdict.run import find_state_dir


def init_command(options: Namespace) -> int:
    from preflight_tui.authoring.init import write_starter  # it loads PyYAML, which would delay a pause

    say(*write_starter(run_of(options), options.agent), "", "Read them, then run `preflight`.")
    return 0


def pin_command(options: Namespace) -> int:
    from preflight_tui.authoring.pin import pin  # it loads pydantic

    run = run_of(options)
    paths = [run.root / path if options.directory else path.absolute() for path in options.paths]
    if changes := pin(run, paths, design=options.design):
        say(*changes, "This change is not approved yet: run `preflight approve`.")
    else:
        say("The inputs are up to date.")
    return 0


def split_command(options: Namespace) -> int:
    arguments = [f"--encoding={options.encoding}", f"--output={options.output}", "--", options.source]
    with chdir(options.directory or "."):  # so that the paths it prints can go straight into the manifest
        return int(design_helper()["main"](arguments, prog="preflight split"))


def pause_command(options: Namespace) -> int:
    run = run_of(options)
    if not run.manifest_path() and not run.exists():
        raise UnusableError(f"{run.root} has no run or manifest to pause. Name the project with -C.")
    actions.pause(run)
    say("Paused. Probes are being ended, and nothing is admitted until `preflight resume`.")
    return 0


def clean_command(options: Namespace) -> int:
    if options.all:
        return _forget_gone_projects(options)
    run = run_of(options)
    run.checkouts[0].adopt()
    has_spared_caches = actions.clean(run, lambda holder: note(f"Waiting for {holder}."))
    say("Removed copies, logs and receipts. The approval, any pause and live launches are kept.")
    if has_spared_caches:
        say("So is .preflight/cache, because an agent is running. Clean again once it has ended.")
    return 0


def _forget_gone_projects(options: Namespace) -> int:
    outcomes = list(actions.forget_gone(find_state_dir(options.state_dir)))
    for root, why_kept in outcomes:
        name = shown(str(root))
        say(f"Kept {name}, which has gone, because {why_kept}." if why_kept else f"Forgot {name}, which has gone.")
    if not outcomes:
        say("No project has gone, so there is nothing to forget.")
    return 0
