"""A probe's output on its way to its log."""

from pathlib import Path

from preflight_tui.common.files import naming
from preflight_tui.contracts.result_lines import PREFIX
from preflight_tui.process.redaction import Redactor

HEAD_BYTES = 255 << 20
TAIL_BYTES = 1 << 20
RESULT_PREFIX = PREFIX.encode()
_OUTPUT_FOR_HINTS = 1 << 16
_LONGEST_RESULT = 16 << 20
_MOST_RESULTS = 9


class Log:
    """It keeps the head and the tail of the output. It is append-only, so that a reader's offsets stay true."""

    def __init__(self, path: Path, redactor: Redactor, limit: int = HEAD_BYTES) -> None:
        self._path, self._redactor, self._room = path, redactor, limit
        self._file = path.open("ab")
        self._overflow = 0
        self._line = bytearray()
        self.tail = bytearray()
        self._results: list[bytes] = []

    @property
    def recent_text(self) -> str:
        """As much of the end of the masked output as hints are drawn from."""
        return self.tail[-_OUTPUT_FOR_HINTS:].decode(errors="replace")

    @property
    def tail_text(self) -> str:
        """Far more of it, since a compiler's first error may come long before its last."""
        return self.tail.decode(errors="replace")

    def results(self) -> list[bytes]:
        """Once the probe has ended, its first few structured results, before truncation and redaction."""
        self._find_results(b"\n")
        return self._results

    def write(self, chunk: bytes) -> None:
        self._find_results(chunk)
        self.append(self._redactor.feed(chunk))

    def close(self) -> None:
        with naming(self._path), self._file:
            self.append(self._redactor.flush())
            if self._overflow > TAIL_BYTES:
                self._file.write(b"\n[%d bytes left out]\n" % (self._overflow - TAIL_BYTES))
            if self._overflow:
                self._file.write(self.tail[-min(self._overflow, TAIL_BYTES) :])

    def append(self, data: bytes) -> None:
        """Add output that is already masked."""
        kept = data[: self._room]
        with naming(self._path):
            self._file.write(kept)
            self._file.flush()
        self._room -= len(kept)
        self._overflow += len(data) - len(kept)
        self.tail += data
        del self.tail[:-TAIL_BYTES]

    def _find_results(self, chunk: bytes) -> None:
        complete, newline, rest = chunk.rpartition(b"\n")
        if newline:
            lines = bytes(self._line) + complete
            self._line.clear()
            if RESULT_PREFIX in lines:
                for line in lines.split(b"\n"):
                    if line.startswith(RESULT_PREFIX) and len(self._results) < _MOST_RESULTS:
                        self._results.append(line.removeprefix(RESULT_PREFIX))
        may_be_a_result = RESULT_PREFIX.startswith(self._line[: len(RESULT_PREFIX)])
        if may_be_a_result and len(self._line) < _LONGEST_RESULT:
            self._line += rest
