"""The stand-in for bash by which Copilot CLI hands a probe to the relay. Its rules never see it.

For a command it gets `--norc --noprofile -c LINE`, and in the sandbox an `stty` comes before the line. Any other
call, such as a hook or the one that reads the login shell's variables, goes straight on to the real bash.
"""

import os
import shlex
from contextlib import suppress
from pathlib import Path

from preflight_tui.agents.rehearsal.relay import Relay
from preflight_tui.common.files import write_atomically

IN_A_TOOL_CALL = "COPILOT_AGENT_SESSION_ID"
"""Copilot CLI gives this variable to a tool's shell, and not to that of a hook."""

_SHELL = """\
#!/bin/sh
if [ "$#" = 4 ] && [ -n "${{{in_a_tool_call}-}}" ]; then
    for preflight_command in {commands}; do
        if [ "${{4#"stty raw -echo 2>/dev/null; "}}" = "$preflight_command" ]; then
            exec /bin/sh {relay} {bash} "$1" "$2" "$3" {enter}"$preflight_command"
        fi
    done
    {refusing}
fi
exec {bash} "$@"
"""


class Shell:
    def __init__(self, path: Path, relay: Relay, bash: str, root: Path) -> None:
        self.path, self._relay, self._bash, self._root = path, relay, bash, root
        self._write([])

    def expect(self, line: str) -> None:
        """Copilot CLI spells a lone command anew if its program is a path: resolved, and with every word quoted."""
        spellings = [line]
        with suppress(ValueError):
            program, *arguments = shlex.split(line)
            words = [os.path.realpath(self._root / program), *arguments]
            for quote in (r"'\''", "'\"'\"'") if "/" in program else ():
                spellings.append("command " + " ".join("'" + word.replace("'", quote) + "'" for word in words))
        self._write(spellings)

    def _write(self, commands: list[str]) -> None:
        script = _SHELL.format(
            in_a_tool_call=IN_A_TOOL_CALL,
            commands=shlex.join(commands),
            relay=shlex.quote(str(self._relay.program)),
            bash=shlex.quote(self._bash),
            enter=shlex.quote(self._relay.entering),
            refusing=self._relay.refusing('"$4"'),
        )
        write_atomically(self.path, os.fsencode(script), mode=0o700)
