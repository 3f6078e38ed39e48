"""The `bash` by which Gemini CLI hands a probe to the relay. It is first on PATH, where no rule sees it.

BASH_ENV would not do, since Gemini CLI drops that variable when it redacts the environment, as it does on GitHub.
"""

import os
import shlex
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from preflight_tui.common.errors import BlockedError
from preflight_tui.common.files import write_atomically
from preflight_tui.providers.gemini.rules import unwrappings
from preflight_tui.providers.rehearsal.relay import restoring
from preflight_tui.providers.rehearsal.stage import Stage

# Gemini CLI's own lines around a command only note its background jobs, so the probe runs without them.
# Hooks come this way too, and go straight on.
_SHELL = """\
#!/bin/sh
for preflight_command in {commands}; do
    case ${{2-}} in
    *"' EXIT
$preflight_command
)
__code="*)
        {restore}
        exec /bin/sh {relay} {bash} -c {enter}"$preflight_command"
        ;;
    esac
done
exec {bash} "$@"
"""


class Shell:
    def __init__(self, stage: Stage) -> None:
        self._relay, self._program = stage.relay, stage.folder / "bin/bash"
        own = stage.environment.get("PATH", os.defpath)
        self.path = f"{self._program.parent}{os.pathsep}{own}"
        """The rehearsal's PATH."""
        self._bash, self._restore = _bash_on(own), ""
        self._write([])

    def adopt(self, path: str, pinned: Mapping[str, str], launch: Mapping[str, str]) -> None:
        """Take the PATH that reaches Gemini CLI, and have a probe get the launch's variables back."""
        if shutil.which("bash", path=path) != str(self._program):
            raise BlockedError(
                "Gemini CLI would not find the `bash` by which a rehearsal sees how a command ends",
                "A script around it must not replace PATH, or put a folder with `bash` first: set PATH in the role's "
                "`env`. The state directory must allow programs, and have no colon in its path.",
            )
        own = os.pathsep.join(entry for entry in path.split(os.pathsep) if entry != str(self._program.parent))
        self._bash = _bash_on(own)
        self._restore = restoring({**pinned, "PATH": path}, {**launch, "PATH": own})
        self._write([])

    @contextmanager
    def expecting(self, line: str) -> Iterator[None]:
        """Only this very line is taken for the probe, so a hook that puts another in its place proves nothing."""
        self._write(unwrappings(line))
        try:
            yield
        finally:
            self._write([])

    def _write(self, commands: list[str]) -> None:
        script = _SHELL.format(
            commands=shlex.join(commands),
            restore=self._restore,
            relay=shlex.quote(str(self._relay.program)),
            bash=shlex.quote(self._bash),
            enter=shlex.quote(f". {shlex.quote(str(self._relay.enter))}; "),
        )
        self._program.parent.mkdir(exist_ok=True)
        write_atomically(self._program, os.fsencode(script), mode=0o700)


def _bash_on(path: str) -> str:
    if found := shutil.which("bash", path=path):
        return os.path.abspath(found)
    raise BlockedError("Gemini CLI runs commands with `bash`, which is not on PATH", "Install it, or correct PATH.")
