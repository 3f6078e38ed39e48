"""Completion in a shell: the script that sets it up, and the answers. It runs no check and writes nothing."""

from argparse import Action, ArgumentParser, Namespace
from collections.abc import Iterable

from argcomplete import autocomplete, shellcode
from argcomplete.completers import BaseCompleter, DirectoriesCompleter, FilesCompleter

from preflight_tui.cli.output import emit
from preflight_tui.common.errors import UnusableError
from preflight_tui.manifest.definition import Definition, read_definition
from preflight_tui.verdict.run import find_run


def completion_command(options: Namespace) -> int:
    emit(shellcode(["preflight"], shell=options.shell, use_defaults=False))
    return 0


def complete(parser: ArgumentParser) -> None:
    """Print the completions, and end the process."""
    autocomplete(parser, always_complete_options=False, default_completer=_Values())


class _Values(BaseCompleter):
    """Completes the arguments that have no fixed choices. What one takes is told by its name in the usage line."""

    def __call__(self, *, prefix: str, action: Action, parser: ArgumentParser, parsed_args: Namespace) -> Iterable[str]:
        if action.metavar in ("DIR", "FILE", "PATH", "SOURCE"):
            paths = DirectoriesCompleter() if action.metavar == "DIR" else FilesCompleter()
            return paths(prefix)
        if action.metavar == "ID" and (definition := _definition(parsed_args)):
            ids = {check.id: f"{check.phase} check" for check in definition.manifest.checks}
            if parsed_args.name == "logs":
                ids |= {step.id: "setup step" for step in definition.settings.setup}
                ids |= dict.fromkeys(definition.settings.workers, "its latest launch")
            return ids  # zsh and fish show the descriptions
        if (action.dest == "role" or action.metavar == "LAUNCH") and (definition := _definition(parsed_args)):
            roles = definition.settings.workers.items()
            return {name: f"{role.phase} worker" for name, role in roles if parsed_args.phase in (None, role.phase)}
        return []


def _definition(options: Namespace) -> Definition | None:
    """The files as they are saved, if they can be used. An error message would garble the line being typed."""
    places = (options.directory, options.manifest, options.state_dir)
    try:
        run = find_run(*(path and path.expanduser() for path in places))
        approved = [approval.definition for approval in run.approvals().usable]
        path = run.manifest_path()
        return read_definition(run.root, path, *approved).definition if path else None
    except (UnusableError, OSError, RuntimeError):  # the last is for `~` with an unknown user
        return None
