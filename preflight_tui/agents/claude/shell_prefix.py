"""The shell prefix by which Claude Code hands a probe to the relay. Its rules never see a prefix.

A prefix gets one argument. For the Bash tool that is `SET-UP && eval COMMAND && pwd -P >| FILE`, where the set-up loads
the shell's snapshot and the operator's `CLAUDE_ENV_FILE`. Hooks and MCP servers go through the prefix too, and of
those only a hook gets CLAUDE_PID.
"""

import os
import shlex
from pathlib import Path

from preflight_tui.agents.claude.hooks import DECIDING
from preflight_tui.agents.rehearsal.stage import Session
from preflight_tui.common.files import write_atomically

_PREFIX = """\
#!/bin/sh
case $1 in
*" && pwd -P >| "*)
    preflight_shell=${{SHELL:-/bin/bash}}
    for preflight_call in {calls}; do
        case $1 in
        *"$preflight_call"*)
            exec /bin/sh {relay} {run} "${{1%"$preflight_call"*}}"{replacement}"${{1##*"$preflight_call"}}"
            ;;
        esac
    done
    preflight_other=${{1##*" && eval "}}
    {refusing}
    ;;
*)
    preflight_shell=/bin/sh
    if [ -n "${{CLAUDE_PID-}}" ]; then exec {hook_filter} "$1" {run} "$1"; fi
    ;;
esac
exec {run} "$1"
"""


class ShellPrefix:
    def __init__(self, stage: Session) -> None:
        self.path, self._relay = stage.folder / "prefix", stage.relay
        self._hook_filter = stage.hook_filter.letting_through(DECIDING)
        self.chain_to("")

    def chain_to(self, own: str) -> None:
        """Have everything go on through the operator's own prefix, which is a program and maybe some flags."""
        program, dash, flags = own.rpartition(" -") if " -" in own else (own, "", "")
        self._run = f"{shlex.quote(program)}{dash}{flags}" if own else '"$preflight_shell" -c'
        self._write([], "")

    def expect(self, line: str, root: Path) -> None:
        """Only this very line is taken for the probe."""
        # Claude Code leaves out a `cd` to where it already is, and quotes all but a single word.
        commands = (line, line.removeprefix(f"cd {root} && "))
        spellings = {spelling for command in commands for spelling in (command, shlex.quote(command), f"'{command}'")}
        calls = [f" && eval {spelling}{stdin} && pwd -P" for spelling in spellings for stdin in ("", " < /dev/null")]
        # In a subshell, the probe's folder does not become that of the next call.
        self._write(calls, f" && ( {self._relay.entering}eval {shlex.quote(line)} ) && pwd -P")

    def _write(self, calls: list[str], replacement: str) -> None:
        script = _PREFIX.format(
            calls=shlex.join(calls),
            relay=shlex.quote(str(self._relay.program)),
            run=self._run,
            replacement=shlex.quote(replacement),
            refusing=self._relay.refusing('"${preflight_other% && pwd -P*}"'),
            hook_filter=self._hook_filter,
        )
        write_atomically(self.path, os.fsencode(script), mode=0o700)
