"""Laying out labelled paragraphs in a panel that has only so many rows."""

from collections.abc import Sequence
from typing import NamedTuple

from textual.content import Content

_LABEL_WIDTH = 11
_LEAST_WIDTH_FOR_LABELS = 60


class Entry(NamedTuple):
    label: Content | None
    body: Content
    least_rows: int = 1
    """It is never cut shorter than this to make room for the others. With 0, it is left out before any other is cut."""


def wrapped(entry: Entry, width: int) -> list[Content]:
    """Where there is room, the labels get a column of their own."""
    label, body, _ = entry
    if not label or width < _LEAST_WIDTH_FOR_LABELS:
        return [row.rstrip() for row in (Content.assemble(label, " ", body) if label else body).wrap(width)]
    return [
        (Content() if index else label).truncate(_LABEL_WIDTH, pad=True) + row.rstrip()
        for index, row in enumerate(body.wrap(width - _LABEL_WIDTH))
    ]


def fitted(entries: Sequence[Entry], width: int, height: int) -> list[Content]:
    """The rows for a panel that can't hold everything. The longest entries lose their ends, as far as they may."""
    entries = [entry for entry in entries if entry.least_rows]
    paragraphs = [wrapped(entry, width) for entry in entries]
    lengths = [min(len(rows), height) for rows in paragraphs]
    while sum(lengths) > height:
        spare = [length - entry.least_rows for length, entry in zip(lengths, entries, strict=True)]
        if max(spare) <= 0:
            break
        lengths[spare.index(max(spare))] -= 1
    return [row for rows, length in zip(paragraphs, lengths, strict=True) for row in _cut(rows, length, width)]


def _cut(rows: list[Content], length: int, width: int) -> list[Content]:
    if len(rows) <= length:
        return rows
    return [*rows[: length - 1], rows[length - 1].truncate(width - 1) + "…"]
