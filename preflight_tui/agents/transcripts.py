"""The transcripts that an agent stores of its sessions: finding them, tying a launch to one, and reading it.

Each agent's package fills in its own format. Those formats are private, so a row that does not fit is passed over, and
leaves a gap in the tally. Nothing here writes or locks.
"""

import json
import os
import re
import uuid
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, ClassVar

import msgspec

from preflight_tui.agents.command_line import Parsed
from preflight_tui.agents.debrief import Tally
from preflight_tui.common.record import Record

Row = dict[str, Any]
MISFITS = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
"""What reading a row of another shape may raise."""
UNREADABLE_ROWS = "has rows that can't be read"
_SESSION_ID = r"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|ses_\w+"
_LONGEST_ROW = 12 << 20


class Transcript(Record):
    """One session, with those of its subagents."""

    id: str
    folder: str
    """Where it was started."""
    path: Path
    tag: str = ""
    """The value of the agent's `tag_flag`, if that is not its id."""


class Reader(ABC):
    """Tells a tally what a transcript has had from some moment on."""

    is_mid_row = False
    """Whether the transcript ended in the middle of a row when it was last read."""

    @abstractmethod
    def read_new(self) -> None:
        """Read what has been added since the last call."""


class Transcripts(ABC):
    """Those of one agent, as it is set up in one environment."""

    tag_flag: ClassVar[str] = "--session-id"
    """It gives a fresh session a value by which its transcript is found."""
    oldest_with_tag: ClassVar[tuple[int, ...]]
    """The oldest release that is known to take that flag. Another might refuse to start."""
    resume_flag: ClassVar[str] = "--resume"
    """It takes the id of the session to continue."""
    session_flags: ClassVar[Collection[str]]
    """All the flags that choose a session, the tag's among them."""
    fork_flag: ClassVar[str] = ""
    forgetting_flag: ClassVar[str] = ""
    """With it, no transcript is stored."""

    def __init__(self, root: Path, environment: Mapping[str, str]) -> None:
        self.root, self.environment = root, environment

    @abstractmethod
    def changed_since(self, since: float, checkouts: Collection[Path]) -> Iterator[Transcript]:
        """Those that were written to since then. It may leave out any that began outside the checkouts."""

    @abstractmethod
    def reader(self, transcript: Transcript, since: float, tally: Tally) -> Reader: ...

    def name_in(self, parsed: Parsed) -> str:
        """The id or the tag of the session that a launch will write to, if its arguments tell."""
        values = parsed.values
        flags = ["--session-id", *([] if self.fork_flag in values else [self.resume_flag])]
        if ids := [values[flag] for flag in flags if re.fullmatch(_SESSION_ID, values.get(flag, ""))]:
            return ids[0]
        return values.get(self.tag_flag, "") if values.keys() & self.session_flags == {self.tag_flag} else ""

    def tagged(self, parsed: Parsed, arguments: Sequence[str], launch_id: str) -> list[str]:
        """The arguments of a launch with a tag added, unless it chooses its own session."""
        place = self._place_for_flags(parsed)
        if place is None or parsed.values.keys() & {*self.session_flags, self.forgetting_flag}:
            return list(arguments)
        tag = str(uuid.uuid4()) if self.tag_flag == "--session-id" else f"preflight-{launch_id}"
        return [*arguments[:place], f"{self.tag_flag}={tag}", *arguments[place:]]

    @classmethod
    def resuming(cls, parsed: Parsed, arguments: Sequence[str], session: str) -> list[str]:
        """The arguments of a launch, changed so that it continues that session and no other."""
        return [f"{cls.resume_flag}={session}", *parsed.without(cls.session_flags, arguments)]

    def _place_for_flags(self, parsed: Parsed) -> int | None:
        """Where the tag goes. It is None for a way of starting that takes none."""
        return 0


def after_subcommand(parsed: Parsed) -> int | None:
    """The place after the subcommand that makes a run unattended, if the launch has one."""
    first = next((each for each in parsed.given if not each.name), None)
    return first.end if first and parsed.needs_prompt else None


def mcp_tool(name: str, separator: str) -> str:
    """SERVER/TOOL for a name that joins the two. If the server's own name has the separator, this splits too early."""
    return name.replace(separator, "/", 1)


# Transcripts that have a line of JSON for each row


class LineReader(Reader):
    """Follows one file, and through readers of its own kind the files of the session's subagents."""

    def __init__(self, transcript: Transcript, since: float, tally: Tally, *, is_subagent: bool = False) -> None:
        self.transcript, self.tally, self.is_subagent = transcript, tally, is_subagent
        self._since = since
        self.start = datetime.fromtimestamp(since, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        """`since` as the agents write a time, so that comparing the texts compares the times."""
        self._offset = 0
        self._is_in_long_row = False
        self._subagents: dict[Path, LineReader] = {}

    @abstractmethod
    def take(self, row: Row) -> None:
        """Tell the tally of the row, unless it is from before `start`. It may raise any of `MISFITS`."""

    def subagent_files(self) -> Iterable[Path]:
        return ()

    def read_new(self) -> None:
        try:
            self._read_own()
        except OSError as error:
            self.tally.gaps[f"could not always be read ({error.strerror})"] = None
        for path in self.subagent_files():
            if path not in self._subagents and was_changed(path, self._since):
                transcript = self.transcript.but(path=path)
                self._subagents[path] = type(self)(transcript, self._since, self.tally, is_subagent=True)
        for reader in self._subagents.values():
            reader.read_new()
            self.is_mid_row |= reader.is_mid_row

    def _read_own(self) -> None:
        size, self.is_mid_row = self.transcript.path.stat().st_size, self._is_in_long_row
        if size < self._offset:
            self.tally.gaps["was rewritten meanwhile"] = None
            self._offset = size
        if size == self._offset:
            return
        with self.transcript.path.open("rb", buffering=1 << 16) as file:
            file.seek(self._offset)
            while self._offset < size and (line := file.readline(_LONGEST_ROW)):
                self.is_mid_row = not line.endswith(b"\n")
                if self.is_mid_row and len(line) < _LONGEST_ROW:
                    return  # it is still being written
                self._offset += len(line)
                if self.is_mid_row or self._is_in_long_row:
                    self.tally.gaps["has rows that are too long to read"] = None
                    self._is_in_long_row = self.is_mid_row
                elif not line.isspace():
                    self._take_line(line)

    def _take_line(self, line: bytes) -> None:
        try:
            self.take(decoded(line))
        except MISFITS:
            self.tally.gaps[UNREADABLE_ROWS] = None


def decoded(line: bytes | str) -> Row:
    """The quick decoder refuses half a surrogate pair, which an agent writes when it cuts a text short."""
    try:
        row: Row = msgspec.json.decode(line)
    except msgspec.DecodeError:
        row = json.loads(line)
    return row


def first_rows(path: Path, most: int = 1) -> Iterator[Row]:
    """Those that can be read, among the first lines."""
    with suppress(OSError), path.open("rb") as file:
        for _ in range(most):
            with suppress(*MISFITS):
                if isinstance(row := decoded(file.readline(_LONGEST_ROW)), dict):
                    yield row


def was_changed(path: Path, since: float) -> bool:
    """Only a regular file counts, since opening a pipe would never end. A file system may round the time down."""
    with suppress(OSError):
        return os.path.isfile(path) and os.path.getmtime(path) >= since - 2
    return False


def content_text(content: str | Sequence[Row] | None) -> str:
    """For content that is either a text or a list of parts."""
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in content or () if "text" in part)
