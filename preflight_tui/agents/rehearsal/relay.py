"""The evidence that a command ran, and its output, taken without changing the command that the agent's rules see.

The agent is asked for the plain command. A start-up hook of its shell then hands that to two scripts of ours:

- `relay` is the parent of the shell that runs the command. It sends all output to a named pipe, and prints the true
  exit status into the tool's answer.
- `enter` is read by that shell just before the command. It sets the folder and the variables, and prints that it did.

Both prints carry a word that is new for each probe. An answer without them means that the command did not run.

A hook may give the shell another line in the probe's place. That line is reported, and goes the same way. A line can
also be asked for and not run: the shell then ends before any command begins, whatever a hook has made of it.
"""

import os
import re
import select
import shlex
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from preflight_tui.agents.base import Job
from preflight_tui.agents.rehearsal.stand_in import variables_listed
from preflight_tui.common.blockers import BlockedError, Kind
from preflight_tui.common.descriptors import close_private, make_private, no_forks
from preflight_tui.common.files import token, write_atomically
from preflight_tui.common.text import shown
from preflight_tui.process.command import Exit, Sink
from preflight_tui.process.marked_tree import MarkedTree
from preflight_tui.process.supervisor import Output, survivors_error

_BEGUN = b"."
_TICK_SECONDS = 0.1

_OTHER_LINE = "PREFLIGHT_OTHER_LINE"
_SHOWING_OTHER_LINE = f"""\
[ -z "${{{_OTHER_LINE}-}}" ] || printf 'A hook rewrote the command to: %s\\n' "${_OTHER_LINE}"
unset {_OTHER_LINE}
"""

_SAVED_OUTPUT = re.compile(r"(?i)saved to: (/.*)")

# Where the sandbox forbids the pipe, the output stays in the tool's answer. The agent is then told of a success, since
# some keep all the output of a success, and drop the end of a failure's.
# The innermost `sh` stays, so that the command has a marked parent even if it clears its own environment.
# If bash runs this script, that parent is bash too, because `sh` would drop exported functions.
# macOS hides the environment of its own programs. So the marker is in that parent's command line too, and the script
# names itself, since the agents make it the leader of the group by which the command's orphans are found.
_RELAY = """\
#!/bin/sh
. {current}
exec 9>&1
preflight_has_pipe=
if true 2>/dev/null >"$preflight_pipe"; then preflight_has_pipe=yes; fi
(
    if [ -n "$preflight_has_pipe" ]; then
        exec >"$preflight_pipe" 2>&1
        printf {begun}
    fi
    export "$preflight_marker=1"
    if [ -n "${{BASH_VERSION-}}" ]; then exec "$BASH" --norc -c '"$@"; exit #'"$preflight_marker" sh "$@"; fi
    exec /bin/sh -c '"$@"; exit #'"$preflight_marker" sh "$@"
) </dev/null
preflight_status=$?
if [ ! -e /proc/self/ns/pid ] || [ /proc/self/ns/pid -ef /proc/{executor}/ns/pid ]; then
    printf '\\n%s under %s' "$preflight_word" "$$"
fi
printf '\\n%s exit %s\\n' "$preflight_word" "$preflight_status"
[ -z "$preflight_has_pipe" ] || exit "$preflight_status"
"""


class Relay:
    """A hook reads `current`, and compares `$preflight_line` with its command to pick out the probe.

    It then starts `RELAY SHELL -c 'ENTERING COMMAND'`. Between probes, `$preflight_line` matches nothing.
    """

    def __init__(self, folder: Path, root: Path) -> None:
        self._folder, self._root = folder, root
        self.program, self._enter, self.current = folder / "relay", folder / "enter", folder / "current"
        self.entering = f". {shlex.quote(str(self._enter))} || exit; "
        """Shell that must come right before the command."""
        self._environment: dict[str, str] = {}
        script = _RELAY.format(current=shlex.quote(str(self.current)), begun=_BEGUN.decode(), executor=os.getpid())
        write_atomically(self.program, os.fsencode(script), mode=0o700)
        self._set_current(line=token(), word="")

    def taking_other_line(self, command: str, relaying: str) -> str:
        """Shell for a tool call whose command is not the probe's line. It does nothing unless a probe is expected.

        `command` is a word of shell that expands to that command. `relaying` replaces the shell with the relay, to
        run it. A line that is only asked for never gets that far.
        """
        report = f"""printf '%s other line\\n%s\\n%s line ends\\n' "$preflight_word" {command} "$preflight_word\""""
        return (
            f'. {shlex.quote(str(self.current))}; if [ -n "$preflight_word" ]; then {report}; '
            f'[ "$preflight_is_run" = yes ] || exit 0; export {_OTHER_LINE}={command}; {relaying}; fi'
        )

    @contextmanager
    def watching(self, line: str, job: Job, restore: str, sink: Sink, *, is_run: bool) -> Iterator["Watch"]:
        """Make `line` the probe. When the block ends, so do all of the probe's processes."""
        if not self.program.exists():
            raise BlockedError(
                Kind.CANNOT_PROBE,
                f"the rehearsal's folder {shown(str(self._folder))} was removed while it was in use",
                "Check again. If it happens again, look for a check or a cleaner that empties the state directory.",
            )
        word, marker, pipe = f"preflight-{token()}", f"PREFLIGHT_PROBE_{token().upper()}", self._folder / token()
        listing, variables = bytearray(), pipe.with_suffix(".variables")
        steps = self._entering(restore, word)
        if is_run:
            steps += _SHOWING_OTHER_LINE
            if not self._environment:  # it is the same for every probe
                steps += f"{{ /usr/bin/env -0 >{shlex.quote(str(variables))}; }} 2>/dev/null || :\n"
            steps += f"cd -- {shlex.quote(str(job.folder))} >/dev/null || exit\n{job.variables.as_shell()}\n"
        write_atomically(self._enter, os.fsencode(steps if is_run else f"{steps}exit 0\n"))
        self._set_current(line=line, word=word, marker=marker, pipe=str(pipe), is_run="yes" if is_run else "no")
        try:
            with (
                closing(Output(variables, listing.extend)) as beside,
                closing(Watch(word, marker, pipe, beside, job.timeout, sink)) as watch,
            ):
                yield watch
        finally:
            self._set_current(line=token(), word="")
        entries = variables_listed(os.fsdecode(bytes(listing)).split("\0")).items()
        self._environment |= {name: value for name, value in entries if not name.startswith("PREFLIGHT_PROBE_")}

    @property
    def environment(self) -> Mapping[str, str] | None:
        """The variables of the agent's shell, once a probe has been able to send them."""
        return self._environment or None

    def _set_current(self, **values: str) -> None:
        lines = (f"preflight_{name}={shlex.quote(value)}\n" for name, value in values.items())
        write_atomically(self.current, os.fsencode("".join(lines)))

    def _entering(self, restore: str, word: str) -> str:
        # A sandbox shows in the files that it keeps read-only or, on Linux, in a view of the mounts of its own.
        is_open = f"[ -w {shlex.quote(str(self._folder))} ]"
        if os.path.exists("/proc/self/ns/mnt"):
            is_open += f" && [ /proc/self/ns/mnt -ef /proc/{os.getpid()}/ns/mnt ]"
        return (
            f"{restore}\n"
            f"if {is_open}; then echo {word} entered open; else echo {word} entered sandbox; fi >&9\n"
            f"[ . -ef {shlex.quote(str(self._root))} ] || {{ echo {word} began elsewhere >&9; exit 1; }}\n"
            "exec 9>&-\n"
        )


def ran_without_sandbox(answer: str) -> bool:
    """Whether a tool's answer shows that the probe found itself in no sandbox."""
    return bool(re.search(r"preflight-\w+ entered open", answer))


def restoring(overrides: Mapping[str, str | None], launch: Mapping[str, str]) -> str:
    """Shell that undoes the rehearsal's own variables, where the agent has passed them on as they were set."""
    lines = []
    for name, value in overrides.items():
        undo = f"export {name}={shlex.quote(launch[name])}" if name in launch else f"unset {name}"
        is_ours = f'[ "${{{name}+set}}" != set ]' if value is None else f'[ "${{{name}-}}" = {shlex.quote(value)} ]'
        lines.append(f"if {is_ours}; then {undo}; fi\n")
    return "".join(lines)


class Watch:
    """Passes on one probe's output, and ends it at its deadline, while the caller waits for the agent."""

    def __init__(self, word: str, marker: str, pipe: Path, beside: Output, timeout: float, sink: Sink) -> None:
        """`beside` is another pipe that the probe may write to, and that must not fill up."""
        self._word, self._beside, self._timeout, self._sink = word, beside, timeout, sink
        self._tree = MarkedTree(marker, is_before_start=True)
        self._deadline = time.monotonic() + timeout
        self._has_begun = self._timed_out = False
        self._output = Output(pipe, self._pass_on)
        with no_forks():
            self._wakes, self._wake = map(make_private, os.pipe())
        self._thread = threading.Thread(target=self._follow, name="relay", daemon=True)
        self._thread.start()

    @property
    def has_begun(self) -> bool:
        return self._has_begun

    def began_elsewhere(self, answer: str) -> bool:
        """Whether the shell had left the project. The probe's own `cd` would hide that, so the command was not run."""
        return f"{self._word} began elsewhere" in answer

    def other_line(self, answer: str) -> str | None:
        """The line that the shell was given in the probe's place."""
        _, found, line = answer.partition(f"{self._word} other line")
        return line.partition(f"{self._word} line ends")[0].strip() if found else None

    def whole(self, answer: str) -> str:
        """Without the pipe, a long output ends in a file that the agent names. It is not masked, so it is removed."""
        if not self._has_begun and (named := _SAVED_OUTPUT.search(answer)):
            with suppress(OSError):
                text = Path(named[1]).read_text(errors="replace")
                if self._word in text:
                    os.unlink(named[1])
                    return text
        return answer

    def ending(self, answer: str) -> Exit | None:
        """How the command ended, going by the tool's answer. It is None if there is no evidence of that."""
        entered = re.search(rf"{self._word} entered (\w+)", answer)
        ended = re.search(rf"{self._word} exit (\d+)", answer)
        if leader := re.search(rf"{self._word} under (\d+)", answer):
            self._end_orphans(int(leader[1]))
        was_sandboxed = entered[1] == "sandbox" if entered else None
        if self._timed_out:
            return Exit(timed_out=True, was_sandboxed=was_sandboxed)
        if not ended or (ended[1] == "0" and not entered):
            return None
        if not self._has_begun:
            output = answer[entered.end() + 1 if entered else 0 : ended.end()]
            self._sink(self.without_marks(output).encode(errors="replace"))
        return Exit(int(ended[1]), was_sandboxed=was_sandboxed)

    def without_marks(self, answer: str) -> str:
        return re.sub(rf"\n?{self._word} (?:under|exit) \d+|{self._word} \w+ \w+\n?", "", answer)

    def close(self) -> None:
        os.write(self._wake, b".")
        self._thread.join()
        for descriptor in (self._wakes, self._wake):
            close_private(descriptor)
        with closing(self._output):
            survivors = self._tree.end(None)
            self._output.finish()
            self._beside.finish()
        if survivors is not None:
            raise survivors_error(survivors)

    def _end_orphans(self, leader: int) -> None:
        self._tree.include_orphans_of(leader)
        if (survivors := self._tree.end(None)) is not None:
            raise survivors_error(survivors)

    def _follow(self) -> None:
        poll = select.poll()
        poll.register(self._output.reader, select.POLLIN)
        poll.register(self._beside.reader, select.POLLIN)
        poll.register(self._wakes, select.POLLIN)
        while self._wakes not in dict(poll.poll(_TICK_SECONDS * 1000)):
            self._output.pass_on()
            self._beside.pass_on()
            self._tree.keep_track()
            if self._is_overdue() and self._tree.members():
                self._output.pass_on()  # the command may have begun only during that look
                if self._is_overdue():
                    self._timed_out = True
                    self._tree.end(None)

    def _is_overdue(self) -> bool:
        return not self._timed_out and time.monotonic() >= self._deadline

    def _pass_on(self, chunk: bytes) -> None:
        if not self._has_begun:  # The agent's own time, such as for its hooks, is not taken from the check's.
            self._has_begun, self._deadline = True, time.monotonic() + self._timeout
            chunk = chunk.removeprefix(_BEGUN)
        self._sink(chunk)
