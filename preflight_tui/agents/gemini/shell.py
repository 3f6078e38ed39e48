"""The `bash` by which Gemini CLI hands a probe to the relay. It is first on PATH, where no rule sees it.

BASH_ENV would not do, since Gemini CLI drops that variable when it redacts the environment, as it does on GitHub.
"""

import os
import shlex
import shutil
from collections.abc import Mapping

from preflight_tui.agents.gemini.rules import unwrappings
from preflight_tui.agents.rehearsal.relay import restoring
from preflight_tui.agents.rehearsal.stage import Session
from preflight_tui.common.blockers import BlockedError, Kind
from preflight_tui.common.files import write_atomically

# Gemini CLI's own lines around a command only note its background jobs, so the probe runs without them.
# A hook comes this way too, with a variable that nothing else gets. What it starts in turn finds the real bash.
_SHELL = """\
#!/bin/sh
case ${{2-}} in
*"' EXIT
"*"
)
__code="*)
    for preflight_command in {commands}; do
        case $2 in
        *"' EXIT
$preflight_command
)
__code="*)
            {restore}
            exec /bin/sh {relay} {bash} -c {enter}"$preflight_command"
            ;;
        esac
    done
    preflight_other=${{2#*"' EXIT"}}
    {refusing}
    ;;
*)
    if [ "${{1-}}" = -c ] && [ -n "${{GEMINI_PLANS_DIR+set}}" ]; then
        PATH={path} exec {hook_filter} "$2" {bash} "$@"
    fi
    ;;
esac
exec {bash} "$@"
"""
_DECIDING = ("SessionStart", "BeforeAgent", "BeforeModel", "BeforeToolSelection", "BeforeTool")


class Shell:
    def __init__(self, stage: Session) -> None:
        self._relay, self._program = stage.relay, stage.folder / "bin/bash"
        self._own_path = stage.environment.get("PATH", os.defpath)
        self.path = f"{self._program.parent}{os.pathsep}{self._own_path}"
        """The rehearsal's PATH."""
        self._bash, self._restore = _bash_on(self._own_path), ""
        self._hook_filter = stage.hook_filter.letting_through(_DECIDING)
        self._write([])
        if shutil.which("bash", path=self.path) != str(self._program):
            raise BlockedError(
                Kind.CANNOT_REHEARSE,
                "Gemini CLI would not find the `bash` by which a rehearsal sees how a command ends",
                "The state directory must allow programs, and have no colon in its path.",
            )

    def restore_for_probes(self, pinned: Mapping[str, str], launch: Mapping[str, str]) -> None:
        """Have a probe get the launch's variables back, before its shell reads BASH_ENV."""
        self._restore = restoring({**pinned, "PATH": self.path}, {**launch, "PATH": self._own_path})

    def expect(self, line: str) -> None:
        """Only this very line is taken for the probe."""
        self._write(unwrappings(line))

    def _write(self, commands: list[str]) -> None:
        script = _SHELL.format(
            commands=shlex.join(commands),
            restore=self._restore,
            relay=shlex.quote(str(self._relay.program)),
            bash=shlex.quote(self._bash),
            enter=shlex.quote(self._relay.entering),
            refusing=self._relay.refusing('"${preflight_other%?__code=*}"'),
            path=shlex.quote(self._own_path),
            hook_filter=self._hook_filter,
        )
        self._program.parent.mkdir(exist_ok=True)
        write_atomically(self._program, os.fsencode(script), mode=0o700)


def _bash_on(path: str) -> str:
    if found := shutil.which("bash", path=path):
        return os.path.abspath(found)
    raise BlockedError(
        Kind.SHELL_FAILED, "Gemini CLI runs commands with `bash`, which is not on PATH", "Install it, or correct PATH."
    )
