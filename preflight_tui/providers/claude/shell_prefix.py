"""The shell prefix by which Claude Code hands a probe to the relay. Its rules never see a prefix.

A prefix gets one argument. For the Bash tool that is `SET-UP && eval COMMAND && pwd -P >| FILE`, where the set-up loads
the shell's snapshot and the operator's `CLAUDE_ENV_FILE`. Hooks and MCP servers go through the prefix too.
"""

import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from preflight_tui.common.files import write_atomically
from preflight_tui.providers.rehearsal.relay import Relay

_PREFIX = """\
#!/bin/sh
case $1 in
*" && pwd -P >| "*) preflight_shell=${{SHELL:-/bin/bash}} ;;
*) preflight_shell=/bin/sh ;;
esac
for preflight_call in {calls}; do
    case $1 in
    *"$preflight_call"*)
        exec /bin/sh {relay} {run} "${{1%"$preflight_call"*}}"{replacement}"${{1##*"$preflight_call"}}"
        ;;
    esac
done
exec {run} "$1"
"""


class ShellPrefix:
    def __init__(self, folder: Path, relay: Relay) -> None:
        self.path, self._relay = folder / "prefix", relay
        self.chain_to("")

    def chain_to(self, own: str) -> None:
        """Have everything go on through the operator's own prefix, which is a program and maybe some flags."""
        program, dash, flags = own.rpartition(" -") if " -" in own else (own, "", "")
        self._run = f"{shlex.quote(program)}{dash}{flags}" if own else '"$preflight_shell" -c'
        self._write([], "")

    @contextmanager
    def expecting(self, line: str, root: Path) -> Iterator[None]:
        """Only this very line is taken for the probe, so a hook that puts another in its place proves nothing."""
        # Claude Code leaves out a `cd` to where it already is, and quotes all but a single word.
        commands = (line, line.removeprefix(f"cd {root} && "))
        spellings = {spelling for command in commands for spelling in (command, shlex.quote(command), f"'{command}'")}
        calls = [f" && eval {spelling}{stdin} && pwd -P" for spelling in spellings for stdin in ("", " < /dev/null")]
        # In a subshell, the probe's folder does not become that of the next call.
        self._write(calls, f" && ( . {shlex.quote(str(self._relay.enter))}; eval {shlex.quote(line)} ) && pwd -P")
        try:
            yield
        finally:
            self._write([], "")

    def _write(self, calls: list[str], replacement: str) -> None:
        relay = shlex.quote(str(self._relay.program))
        script = _PREFIX.format(
            calls=shlex.join(calls), relay=relay, run=self._run, replacement=shlex.quote(replacement)
        )
        write_atomically(self.path, os.fsencode(script), mode=0o700)
