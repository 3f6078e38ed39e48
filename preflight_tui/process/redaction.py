"""Keeps the values of secrets out of all that is written.

A secret is looked for twice: in the bytes as they are, and in what is left of them once the escape codes are gone.
`grep --color` puts codes in the middle of a token, and whoever shows the log takes them out again.
"""

import json
import os
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property

from preflight_tui.common.text import ESCAPE_SEQUENCE

MASK = "[secret]"
SHORTEST = 4
"""Masking a value such as `1` would garble a log and protect nothing."""

_SHORTEST_KEY = 8
_MOST_HELD_BYTES = 1 << 16
_RESET_STYLE = b"\x1b[m"
_CONTROLS = bytes([*range(0x09), *range(0x0B, 0x20), 0x7F])
_SPELLED_ESCAPE = rb"\\(?:u001[bB]|x1[bB]|033|e)"
"""The escape character as JSON, Python and shells write it."""
_CODE = b"|".join(
    [
        ESCAPE_SEQUENCE.encode(),
        _SPELLED_ESCAPE + rb"\[[0-?]*[@-~]",
        rb"[\x00-\x08\x0b-\x1a\x1c-\x1f\x7f]+|\x1b",
        rb"\xc2[\x80-\x9f]|\xef\xbf[\xbe\xbf]",  # the other characters that are never shown, in UTF-8
    ]
)
_START_OF_CODE = b"|".join(
    [
        rb"\x1b(?:\[[0-?]*)?[ -/]*",
        _SPELLED_ESCAPE + rb"(?:\[[0-?]*)?",
        rb"\\(?:u0{0,2}|u001|x1?|03?)?",
        rb"\xc2|\xef\xbf?",
    ]
)
_FIRST_BYTES = _CONTROLS + b"\\\xc2\xef"
"""Looking for these first makes the search several times quicker."""
_CODES = re.compile(_CODE)
_CODES_SO_FAR = re.compile(rb"(?=[%b])(?:(?:%b)\Z|%b)" % (re.escape(_FIRST_BYTES), _START_OF_CODE, _CODE))
"""For output that goes on, and so may end in the middle of a code."""
_ORDINARY_BYTES = bytes(set(range(256)) - set(_FIRST_BYTES))

_Span = tuple[int, int]


def long_ones(secrets: Iterable[str]) -> set[str]:
    """For secrets that an agent was never given. Masking a value such as `true` would corrupt its commands."""
    return {secret for secret in secrets if len(secret) >= _SHORTEST_KEY}


class Redactor:
    """Masks a stream, also where a secret is split over two writes."""

    def __init__(self, secrets: Iterable[str]) -> None:
        spellings = {spelling for secret in secrets for spelling in _spellings(secret)}
        self._secrets = sorted(spellings, key=len, reverse=True)
        self._pattern = re.compile(b"|".join(map(re.escape, self._secrets)) or b"(?!)")
        self._held = b""

    def text(self, text: str) -> str:
        """Half a surrogate pair, which JSON can spell but UTF-8 can't, comes back as its escape."""
        if text.isascii() and text.isprintable() and not self._matches(text.encode()):
            return text  # This is the usual case, and several times quicker.
        return self._masked_whole(text.encode(errors="backslashreplace")).decode(errors="replace")

    def name(self, name: str) -> str:
        """As `text`, for a file's name, whose bytes need not be UTF-8."""
        return os.fsdecode(self._masked_whole(os.fsencode(name)))

    def feed(self, chunk: bytes) -> bytes:
        """What can be written now. An ending that may be the start of a secret waits for more."""
        if not self._secrets:
            return chunk
        output = _Output(self._held + chunk, _CODES_SO_FAR)
        cut = self._partial_start(output.raw)
        if (start := self._partial_start(output.visible)) < len(output.visible):
            cut = min(cut, output.raw_offset(start))
        spans = self._spans(output)
        cut = next((start for start, end in spans if start < cut < end), cut)
        self._held = output.raw[cut:]
        if len(self._held) > _MOST_HELD_BYTES:
            self._held = _without_finished_codes(self._held)
        return _masked(output.raw[:cut], [span for span in spans if span[0] < cut])

    def flush(self) -> bytes:
        held, self._held = self._held, b""
        return self._masked_whole(held)

    def _masked_whole(self, data: bytes) -> bytes:
        return _masked(data, self._spans(_Output(data, _CODES)))

    def _spans(self, output: "_Output") -> list[_Span]:
        """Where the secrets are in the raw bytes, in order, with those that overlap joined."""
        found = self._matches(output.raw)
        if len(output.visible) < len(output.raw):
            for start, end in self._matches(output.visible):
                found.append((output.raw_offset(start), output.raw_offset(end - 1) + 1))
        spans: list[_Span] = []
        for start, end in sorted(found):
            if spans and start < spans[-1][1]:
                spans[-1] = spans[-1][0], max(end, spans[-1][1])
            else:
                spans.append((start, end))
        return spans

    def _matches(self, data: bytes) -> list[_Span]:
        if not any(secret in data for secret in self._secrets):  # this is several times quicker than the pattern
            return []
        return [match.span() for match in self._pattern.finditer(data)]

    def _partial_start(self, data: bytes) -> int:
        return min(_partial_start(data, secret) for secret in self._secrets)


class _Output:
    """Some output as it was written, and as it reads without its codes."""

    def __init__(self, raw: bytes, codes: re.Pattern[bytes]) -> None:
        self.raw, self._codes = raw, codes
        may_have_codes = bool(raw.translate(None, _ORDINARY_BYTES))
        self.visible = codes.sub(b"", raw) if may_have_codes else raw

    def raw_offset(self, visible_offset: int) -> int:
        if len(self.visible) == len(self.raw):
            return visible_offset
        visible_starts, raw_starts = self._pieces
        piece = bisect_right(visible_starts, visible_offset) - 1
        return raw_starts[piece] + visible_offset - visible_starts[piece]

    @cached_property
    def _pieces(self) -> tuple[list[int], list[int]]:
        """Where each piece of text between two codes starts, in the visible bytes and in the raw ones."""
        visible_starts, raw_starts = [0], [0]
        for code in self._codes.finditer(self.raw):
            visible_starts.append(visible_starts[-1] + code.start() - raw_starts[-1])
            raw_starts.append(code.end())
        return visible_starts, raw_starts


def _masked(data: bytes, spans: Iterable[_Span]) -> bytes:
    pieces, done = [], 0
    for start, end in spans:
        pieces += [data[done:start], MASK.encode()]
        if b"\x1b" in data[start:end]:  # the code that ended a colour may have gone with the secret
            pieces.append(_RESET_STYLE)
        done = end
    return b"".join([*pieces, data[done:]])


def _without_finished_codes(held: bytes) -> bytes:
    """Any number of codes may follow what looks like the start of a secret, and they can't all be held."""

    def shortened(code: re.Match[bytes]) -> bytes:
        """The last one may go on, so what says where it will end is kept."""
        if code.end() < len(held):
            return b""
        return code[0] if len(code[0]) <= 32 else code[0][:16] + code[0][-16:]

    return _CODES_SO_FAR.sub(shortened, held)


def _spellings(secret: str) -> Iterator[bytes]:
    """Programs trim a value, as one from a file with CRLF needs, and write it in JSON."""
    for value in (secret, secret.strip()):
        if len(value) >= SHORTEST:
            for spelling in map(os.fsencode, (value, json.dumps(value)[1:-1])):
                yield spelling
                if len(visible := _CODES.sub(b"", spelling)) >= SHORTEST:
                    yield visible


def _partial_start(data: bytes, secret: bytes) -> int:
    start = max(len(data) - len(secret) + 1, 0)
    while (start := data.find(secret[:1], start)) >= 0:
        if secret.startswith(data[start:]):
            return start
        start += 1
    return len(data)
