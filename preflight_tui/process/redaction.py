"""Keeps the values of secrets out of all that is written."""

import json
import os
import re
from collections.abc import Iterable, Iterator

MASK = "[secret]"
SHORTEST = 4
"""Masking a value such as `1` would garble a log and protect nothing."""


class Redactor:
    """Masks a stream, also where a secret is split over two writes."""

    def __init__(self, secrets: Iterable[str]) -> None:
        spellings = {os.fsencode(spelling) for secret in secrets for spelling in _spellings(secret)}
        self._secrets = sorted(spellings, key=len, reverse=True)
        self._pattern = re.compile(b"|".join(map(re.escape, self._secrets)) or b"(?!)")
        self._held = b""

    def text(self, text: str) -> str:
        """Half a surrogate pair, which JSON can spell but UTF-8 can't, comes back as its escape."""
        masked = self._pattern.sub(MASK.encode(), text.encode(errors="backslashreplace"))
        return masked.decode(errors="replace")

    def feed(self, chunk: bytes) -> bytes:
        """What can be written now. An ending that may be the start of a secret waits for more."""
        if not self._secrets:
            return chunk
        data = self._held + chunk
        cut = min(_partial_start(data, secret) for secret in self._secrets)
        if not any(secret in data for secret in self._secrets):  # this is several times quicker than the pattern
            self._held = data[cut:]
            return data[:cut]
        for match in self._pattern.finditer(data):
            if match.start() < cut < match.end():
                cut = match.start()
        self._held = data[cut:]
        return self._pattern.sub(MASK.encode(), data[:cut])

    def flush(self) -> bytes:
        held, self._held = self._held, b""
        return self._pattern.sub(MASK.encode(), held)


def _spellings(secret: str) -> Iterator[str]:
    """Programs trim a value, as one from a file with CRLF needs, and a terminal puts a CR before each line end."""
    for value in (secret, secret.strip()):
        if len(value) >= SHORTEST:
            yield from (value, json.dumps(value)[1:-1], value.replace("\n", "\r\n"))


def _partial_start(data: bytes, secret: bytes) -> int:
    start = max(len(data) - len(secret) + 1, 0)
    while (start := data.find(secret[:1], start)) >= 0:
        if secret.startswith(data[start:]):
            return start
        start += 1
    return len(data)
