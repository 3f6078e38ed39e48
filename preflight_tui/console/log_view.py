"""Draws the visible rows of a log, however long it is."""

import asyncio
import re
import time
from bisect import bisect_right
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from rich.ansi import AnsiDecoder
from rich.cells import cell_len, chop_cells
from rich.text import Text
from textual.binding import Binding
from textual.geometry import Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.selection import Selection
from textual.strip import Strip

from preflight_tui.common.text import coloured, plain
from preflight_tui.contracts.result_lines import starts_with_collection, without_collection

_SLICE_SECONDS = 0.012
"""How long indexing or searching may keep the keyboard waiting."""
_FLOOD_SECONDS = 0.2
"""The time between frames while output comes faster than anyone could read it."""
BLOCK_BYTES = 16_384


class Row(NamedTuple):
    line: str
    """The whole line, with its colour sequences."""
    text: str
    """The whole line without them."""
    start: int
    end: int


class LogIndex:
    def __init__(self, path: Path, width: int | None) -> None:
        """Lines wrap at `width`, or with None not at all."""
        self.path, self.width = path, width
        # A row ends at a space, unless that would leave it half empty.
        self._piece = re.compile(rf".{{1,{width}}}\Z|.{{{width // 2},{width - 1}}} |.{{{width}}}" if width else "")
        self._offsets = [0]
        self._first_rows = [0]
        self._size = 0
        self._rows_of = lru_cache(8)(self._layout)
        self.rows = 0
        self.widest = 0

    @property
    def blocks(self) -> int:
        return len(self._offsets)

    def extend(self) -> bool:
        """Index at most one more block, and return whether there was anything new. The last block may still grow."""
        start = self._offsets[-1]
        data = self._read(start, start + BLOCK_BYTES)
        is_full, end = len(data) == BLOCK_BYTES, start + len(data)
        # A collection is shown as a note, so it must not be cut.
        if is_full and starts_with_collection(data) and b"\n" not in data:
            end, is_full = self._end_of_line(max(end, self._size))
        elif is_full:
            data = data[: data.rfind(b"\n") + 1 or _last_character(data)]
            end = start + len(data)
        if not is_full and end <= self._size:
            return False
        lines = _lines(plain(_decoded(data)).expandtabs())
        widest = max(map(len if data.isascii() else cell_len, lines), default=0)
        fits = not self.width or widest <= self.width
        self.rows = self._first_rows[-1] + (len(lines) if fits else sum(len(self._breaks(line)) for line in lines))
        self.widest = max(self.widest, widest)
        self._size = end
        if is_full:
            self._offsets.append(self._size)
            self._first_rows.append(self.rows)
        return True

    def row(self, number: int) -> Row | None:
        block = self.block_of(number)
        rows, index = self._rows_of(*self._span(block)), number - self._first_rows[block]
        return rows[index] if 0 <= index < len(rows) else None

    def block_of(self, row: int) -> int:
        return max(bisect_right(self._first_rows, row) - 1, 0)

    def first_row(self, block: int) -> int:
        return self._first_rows[min(block, self.blocks - 1)]

    def matches(self, block: int, pattern: re.Pattern[str]) -> list[int]:
        """The rows of one block on which a match starts."""
        span = self._span(block)
        if not pattern.search(plain(_decoded(self._read(*span))).expandtabs()):
            return []
        return [
            self._first_rows[block] + index
            for index, row in enumerate(self._rows_of(*span))
            if (match := pattern.search(row.text, row.start)) and match.start() < row.end
        ]

    def _end_of_line(self, offset: int) -> tuple[int, bool]:
        """Where the line ends, and whether it is complete."""
        while data := self._read(offset, offset + BLOCK_BYTES):
            if (newline := data.find(b"\n")) >= 0:
                return offset + newline + 1, True
            offset += len(data)
        return offset, False

    def _span(self, block: int) -> tuple[int, int]:
        return self._offsets[block], self._offsets[block + 1] if block + 1 < self.blocks else self._size

    def _layout(self, start: int, end: int) -> list[Row]:
        content = _decoded(self._read(start, end))
        rows = []
        for line, text in zip(coloured(content).split("\n"), _lines(plain(content).expandtabs()), strict=False):
            starts = self._breaks(text)
            rows += [Row(line, text, *span) for span in zip(starts, [*starts[1:], len(text)], strict=True)]
        return rows

    def _breaks(self, text: str) -> list[int]:
        if not self.width or not text:
            return [0]
        if text.isascii():
            return [piece.start() for piece in self._piece.finditer(text)]
        starts = [0]
        for piece in chop_cells(text, self.width)[:-1]:
            starts.append(starts[-1] + len(piece))
        return starts

    def _read(self, start: int, end: int) -> bytes:
        """At most one block's worth. Only a result's line is longer, and its start is enough to know it by."""
        try:
            with self.path.open("rb", buffering=0) as file:
                file.seek(start)
                return file.read(min(end - start, BLOCK_BYTES))
        except OSError:
            return b""  # removed by `clean`


def _decoded(data: bytes) -> str:
    return without_collection(data.decode(errors="replace"))


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def _last_character(data: bytes) -> int:
    """Where to cut a line that fills a block, so that no character is split."""
    return next((index for index in range(len(data) - 1, len(data) - 5, -1) if data[index] & 0xC0 != 0x80), len(data))


class LogView(ScrollView, can_focus=True):
    COMPONENT_CLASSES = {"log--match", "log--current", "log--empty"}
    BINDINGS = [Binding("j", "scroll_down", show=False), Binding("k", "scroll_up", show=False)]

    class ModeChanged(Message):
        """Following or wrapping was turned on or off."""

    def __init__(self) -> None:
        super().__init__()
        self.index: LogIndex | None = None
        self.is_following = True
        self.is_wrapping = True
        self.pattern: re.Pattern[str] | None = None
        self.match: int | None = None
        self._is_live = False
        self._is_behind = False
        self._next_draw = 0.0
        self._is_moving_itself = False
        self._block_to_restore: int | None = None

    def on_mount(self) -> None:
        self._reader = self.set_interval(1 / 40, self._read, pause=True)

    def show(self, path: Path, *, is_live: bool) -> None:
        self._is_live = is_live
        if not self.index or self.index.path != path:
            self._set_following(True)
            self._restart(path)
        self._reader.resume()

    def hide(self) -> None:
        self._reader.pause()

    def toggle_wrap(self) -> None:
        self.is_wrapping = not self.is_wrapping
        self.post_message(self.ModeChanged())
        self.on_resize()

    def follow(self, is_on: bool) -> None:
        self._set_following(is_on)
        self._settle()

    def top(self) -> None:
        self._set_following(False)
        self._move(0)

    def on_resize(self) -> None:
        if self.index and self.index.width != self._wrap_width:
            self._block_to_restore = self.index.block_of(self.scroll_offset.y)
            self._restart(self.index.path)
            self._reader.resume()
        self._settle()

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        if not self._is_moving_itself:
            self._set_following(new_value >= self.max_scroll_y)

    def search_for(self, needle: str) -> None:
        """Search for literal text. Case matters only if the text has a capital."""
        flags = re.IGNORECASE if needle == needle.lower() else re.NOFLAG
        self.pattern, self.match = re.compile(re.escape(needle), flags) if needle else None, None
        self.refresh()

    async def next_match(self) -> bool:
        """Go to the next match, starting again from the top after the last. Returns whether there is one."""
        index, pattern = self.index, self.pattern
        if not index or not pattern:
            return False
        deadline = time.monotonic() + _SLICE_SECONDS
        starts = [-1] if self.match is None else [self.match, -1]
        for after in starts:
            block = index.block_of(after)
            while block < index.blocks:
                while block == index.blocks - 1 and index.extend():
                    pass
                if rows := [row for row in index.matches(block, pattern) if row > after]:
                    self._reveal(index, pattern, rows[0])
                    return True
                block += 1
                if time.monotonic() > deadline:
                    await asyncio.sleep(0.001)
                    deadline = time.monotonic() + _SLICE_SECONDS
        return False

    def render_line(self, y: int) -> Strip:
        left, top = self.scroll_offset
        number, width = top + y, self.size.width
        row = self.index.row(number) if self.index else None
        text = Text()
        if row:
            text = AnsiDecoder().decode_line(row.line)
            text.expand_tabs(8)
            if self.pattern:
                style = self.get_component_rich_style("log--current" if number == self.match else "log--match")
                text.highlight_regex(self.pattern, style)
            text = text[row.start : row.end]
            if self.text_selection and (span := self.text_selection.get_span(number)):
                text.stylize(
                    self.screen.get_component_rich_style("screen--selection"), span[0], None if span[1] < 0 else span[1]
                )
        elif number == 0:
            text = Text.assemble(
                ("No output yet." if self._is_live else "No output.", self.get_component_rich_style("log--empty"))
            )
        strip = Strip(text.render(self.app.console)).apply_style(self.rich_style)
        return strip.crop_extend(left, left + width, self.rich_style).apply_offsets(left, number)

    def get_selection(self, selection: Selection) -> tuple[str, str] | None:
        if not self.index:
            return None
        first = selection.start.y if selection.start else self.scroll_offset.y
        last = selection.end.y if selection.end else self.scroll_offset.y + self.size.height
        pieces = []
        for number in range(first, last + 1):
            if (row := self.index.row(number)) and (span := selection.get_span(number)):
                pieces.append(row.text[row.start : row.end][span[0] : None if span[1] < 0 else span[1]])
                if row.end == len(row.text) and number < last:
                    pieces.append("\n")
        return "".join(pieces), "\n"

    def selection_updated(self, selection: Selection | None) -> None:
        self.refresh()

    @property
    def _wrap_width(self) -> int | None:
        return max(self.scrollable_content_region.width, 20) if self.is_wrapping else None

    def _restart(self, path: Path) -> None:
        self.index, self.match = LogIndex(path, self._wrap_width), None
        self._read()
        self._settle()

    def _read(self) -> None:
        if not (index := self.index):
            return
        began, blocks = time.monotonic(), index.blocks
        while (has_more := index.extend()) and time.monotonic() < began + _SLICE_SECONDS:
            self._is_behind = True
        self._is_behind |= has_more
        if self._is_behind and began >= self._next_draw:
            if index.blocks > blocks:
                self._next_draw = began + _FLOOD_SECONDS
            self._is_behind = False
            self._settle()
        elif not self._is_behind and not self._is_live:
            self._reader.pause()
            self.refresh()

    def _settle(self) -> None:
        if index := self.index:
            self._is_moving_itself = True
            self.virtual_size = Size(0 if self.is_wrapping else index.widest, index.rows)
            if self.is_following:
                self._block_to_restore = None
                self._move(index.rows)
            elif self._block_to_restore is not None and self._block_to_restore < index.blocks:
                self._move(index.first_row(self._block_to_restore))
                self._block_to_restore = None
            self._is_moving_itself = False
            self.refresh()

    def _reveal(self, index: LogIndex, pattern: re.Pattern[str], number: int) -> None:
        if index is self.index and (row := index.row(number)) and (match := pattern.search(row.text, row.start)):
            self.match, self._block_to_restore = number, None
            self.follow(False)
            self._move(number - self.size.height // 2)
            self.scroll_to(x=max(match.end() - row.start - self.size.width + 8, 0), animate=False, immediate=True)

    def _move(self, row: int) -> None:
        self._is_moving_itself = True
        self.scroll_to(y=max(row, 0), animate=False, immediate=True, force=True)
        self._is_moving_itself = False

    def _set_following(self, is_on: bool) -> None:
        if is_on != self.is_following:
            self.is_following = is_on
            self.post_message(self.ModeChanged())
