"""Maps a screen's rows to a log file. Only each block's offset and first row are kept, so memory stays small."""

import re
from bisect import bisect_right
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from rich.cells import cell_len, chop_cells

from preflight_tui.common.text import coloured, plain
from preflight_tui.contracts.result_lines import starts_with_result, without_result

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
        if is_full and starts_with_result(data) and b"\n" not in data:  # it is shown as a note, so it must not be cut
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
    return without_result(data.decode(errors="replace"))


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def _last_character(data: bytes) -> int:
    """Where to cut a line that fills a block, so that no character is split."""
    return next((index for index in range(len(data) - 1, len(data) - 5, -1) if data[index] & 0xC0 != 0x80), len(data))
