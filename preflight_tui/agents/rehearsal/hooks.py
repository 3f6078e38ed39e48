"""Keeping an agent's hooks from running, unless they can change the verdict.

One script may serve both a guard and the end of a turn, so a hook is judged by its event and never by its text.
"""

import os
import re
import shlex
from collections.abc import Collection, Iterable
from itertools import pairwise
from pathlib import Path

from preflight_tui.common.files import write_atomically
from preflight_tui.common.record import Record
from preflight_tui.common.shell import words_in
from preflight_tui.common.text import shown
from preflight_tui.workspace.environment import with_home

_INTERPRETERS = ("sh", "bash", "zsh", "python", "python3", "node", "bun", "ruby", "perl", "uv", "run")
_HOST_ONLY = r"\1\2"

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
    is_command: bool = True
    """Whether its text is a line of shell."""

    @property
    def name(self) -> str:
        """How the operator is told of it, and lists it in `accept`."""
        return f"{self.event}: {self.text}"

    @property
    def script(self) -> str:
        """The script or program that it starts, or its address."""
        words = [word for word in words_in(self.text) if not re.match(r"\w+=", word)]
        for word, following in pairwise([*words, ""]):
            is_on_the_way = os.path.basename(word) in _INTERPRETERS or word.startswith("-")
            if not is_on_the_way or following in ("-c", "-e", "-m", ""):
                return word
        return ""

    @property
    def brief(self) -> str:
        """For a list. It leaves out the arguments and the rest of an address, which may hold a key."""
        return f"{self.event}: {re.sub(r'(://)(?:[^/@]*@)?([^/?]*).*', _HOST_ONLY, self.script)}"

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


def hook_warning(hook: Hook, root: Path, home: Path, *, follows_the_shell: bool) -> str | None:
    """A warning if the hook's script can't run, or could not once the agent's shell has left the project's folder."""
    if not hook.is_command:
        return None
    path = re.sub(r"^\$\{?\w+_PROJECT_DIR\}?", lambda _: str(root), hook.script)
    path = with_home(path, home)
    is_the_program = words_in(hook.text)[:1] == [hook.script]
    if not re.search("/" if is_the_program else r"/|\.[a-z]+$", path) or re.search(r"[$`*=@]|://", path):
        return None
    name = f"The hook {shown(hook.brief)}"
    if not os.path.exists(root / path):
        return f"{name} can't run, since that file is missing. Restore it, or remove the hook."
    if is_the_program and not os.access(root / path, os.X_OK):
        return f"{name} can't run, since that file is not executable. Run `chmod +x` on it."
    if follows_the_shell and not os.path.isabs(path):
        return (
            f"{name} names its script by a relative path. After a `cd` it is not found, which turns the guard off "
            "or refuses every command. Start the path with the project's folder."
        )
    return None
