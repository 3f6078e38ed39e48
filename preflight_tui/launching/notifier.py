"""Running the operator's `notify` command for one event."""

import json
import os
import re
from collections.abc import Callable, Mapping
from contextlib import closing, suppress

from preflight_tui.common.blockers import BlockedError
from preflight_tui.common.descriptors import no_forks
from preflight_tui.common.errors import problems_of
from preflight_tui.common.text import plain
from preflight_tui.launching.notify_command import NotifyCommand
from preflight_tui.process.command import Command, Exit, Sink, StartError, StoppedError
from preflight_tui.process.redaction import Redactor
from preflight_tui.process.supervisor import Supervisor

SECONDS = 10
_KEPT_BYTES = 4096
_LONGEST_QUOTE = 200


def notify(
    command: NotifyCommand, event: Mapping[str, object], secrets: set[str], stopped: Callable[[], bool]
) -> str | None:
    """Returns how it failed, if it did. It writes no file, so it works on a full disk."""
    # A webhook's address is as good as a key, whatever its variable is called, and an error may quote it.
    named = re.findall(r"\$\{?(\w+)", " ".join(command.argv))
    output = _LastLine(Redactor([*secrets, *(command.environment.get(name, "") for name in named)]))
    try:
        command.require_pinned()
        with suppress(StoppedError):
            return _failure(_run(command, event, output.write, stopped), output.text())
    except BlockedError as error:
        return str(error.blocker)
    except StartError as error:
        return f"{error}. Install it, or correct `notify` in the settings and approve."
    except OSError as error:
        return " ".join(problems_of(error))
    return None


def _run(command: NotifyCommand, event: Mapping[str, object], sink: Sink, stopped: Callable[[], bool]) -> Exit:
    line = json.dumps(event, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"
    with no_forks():
        reader, writer = os.pipe()
        with open(writer, "wb") as file:
            file.write(line)  # an event is smaller than a pipe's buffer
    with open(reader, "rb") as stdin, closing(Supervisor(None, stopped)) as host:
        wanted = Command(command.argv, command.folder, command.environment, SECONDS, stdin=stdin)
        return host.run(wanted.but(includes_background=True), sink)


def _failure(ending: Exit, last_line: str) -> str | None:
    if ending.code == 0:
        return None
    how = f"it did not end within {SECONDS}s" if ending.code is None else f"it ended with exit {ending.code}"
    return f"{how}: {last_line}" if last_line else f"{how}."


class _LastLine:
    """Keeps the end of the masked output, however much there is."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor, self._tail = redactor, b""

    def write(self, chunk: bytes) -> None:
        self._tail = (self._tail + self._redactor.feed(chunk))[-_KEPT_BYTES:]

    def text(self) -> str:
        tail = plain((self._tail + self._redactor.flush()).decode(errors="replace"))
        return tail.strip().rpartition("\n")[2][:_LONGEST_QUOTE]
