"""The commands that act on a run without checking it: `pause` and `clean`."""

from argparse import Namespace

from preflight_tui import actions
from preflight_tui.cli.output import note, run_of, say
from preflight_tui.common.errors import UnusableError
from preflight_tui.common.text import shown
from preflight_tui.verdict.run import find_state_dir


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
