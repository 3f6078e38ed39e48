"""Masking a secret that a probe or an agent has put in a file's name.

Such a name is shown long afterwards, by processes whose environment need not have the secret. So each secret that was
handed out leaves a mark: an empty file, named after its length and its digest.
"""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

from preflight_tui.common.record import Record
from preflight_tui.process.redaction import MASK, SHORTEST
from preflight_tui.state.store import Store

MARKS = "marks"
_MOST_MARKS = 200
"""Short-lived tokens would otherwise pile up. Those that were last used are kept."""


class SecretMarks(Record):
    names: frozenset[str] = frozenset()

    @classmethod
    def of(cls, store: Store) -> "SecretMarks":
        with suppress(OSError):
            return cls(frozenset(store.names(MARKS)))
        return cls()

    def masked(self, text: str) -> str:
        return _masked(text, self.names) if self.names else text


def mark_secrets(store: Store, secrets: Iterable[str]) -> None:
    """Call this before a process gets them. A full disk is left for the next real write to report."""
    folder = store.folder / MARKS
    names = [_mark(secret.strip()) for secret in secrets if len(secret.strip()) >= SHORTEST]
    with suppress(OSError):
        for name in names:
            folder.mkdir(exist_ok=True)
            (folder / name).touch(mode=0o600)
        if len(stored := store.names(MARKS)) > _MOST_MARKS:
            stored.sort(key=lambda name: (folder / name).stat().st_mtime_ns)
            for name in set(stored[:-_MOST_MARKS]) - set(names):
                (folder / name).unlink()


def _mark(secret: str) -> str:
    return f"{len(secret)}-{hashlib.sha256(secret.encode(errors='backslashreplace')).hexdigest()[:32]}"


@lru_cache(256)
def _masked(text: str, marks: frozenset[str]) -> str:
    prefixes = (mark.partition("-")[0] for mark in marks)
    lengths = {int(prefix) for prefix in prefixes if prefix.isdecimal()}
    for length in sorted(lengths, reverse=True):
        pieces = {text[start : start + length] for start in range(len(text) - length + 1)}
        for piece in pieces:
            if _mark(piece) in marks:
                text = text.replace(piece, MASK)
    return text
