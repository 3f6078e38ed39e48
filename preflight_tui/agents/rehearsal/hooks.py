"""Keeping an agent's hooks from running, unless they can change the verdict.

One script may serve both a guard and the end of a turn, so a hook is judged by its event and never by its text.
"""

import os
import re
import shlex
from collections.abc import Collection, Iterable
from pathlib import Path

from preflight_tui.common.files import write_atomically
from preflight_tui.common.record import Record

# The hook's input is one line of JSON. If it names no event, the hook may be a guard, and so it runs.
_FILTER = """\
#!/bin/sh
IFS= read -r input
case $input in
*'"hook_event_name":"'*)
    event=${{input#*'"hook_event_name":"'}}
    event=${{event%%'"'*}}
    case $event in {events}) ;; *) exit 0 ;; esac
    printf '%s: %s\\0' "$event" "$1" >>{notes}
    ;;
esac
shift
printf '%s\\n' "$input" | "$@"
"""


class Hook(Record):
    event: str
    text: str
    """Its command, its address, or the file that defines it."""
    matcher: str = ""

    @property
    def name(self) -> str:
        """How the operator is told of it, and lists it in `accept`."""
        return f"{self.event}: {self.text}"

    def matches(self, tools: Iterable[str]) -> bool:
        """A matcher that is no pattern, such as `*`, may match anything."""
        try:
            return any(re.search(self.matcher.replace(",", "|").replace(" ", ""), tool) for tool in tools)
        except re.error:
            return True


class HookFilter:
    """For an agent whose hooks go through a shell of ours, with their event in their input."""

    def __init__(self, folder: Path) -> None:
        self._program, self._notes = folder / "hook-filter", folder / "hooks-run"

    def letting_through(self, events: Collection[str]) -> str:
        """The start of a command. The hook's text must follow it, and then the words that would run the hook."""
        script = _FILTER.format(events="|".join(events), notes=shlex.quote(str(self._notes)))
        write_atomically(self._program, os.fsencode(script))
        return f"/bin/sh {shlex.quote(str(self._program))}"

    def hooks_run(self) -> list[str]:
        notes = self._notes.read_bytes().decode(errors="replace") if self._notes.exists() else ""
        return list(dict.fromkeys(notes.split("\0")[:-1]))
