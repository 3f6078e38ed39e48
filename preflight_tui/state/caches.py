"""What is stored only to save time. Whatever can't be read is worked out again."""

import zlib
from contextlib import suppress

import msgspec

from preflight_tui.common.files import write_atomically
from preflight_tui.manifest.definition import Definition
from preflight_tui.state.store import Store
from preflight_tui.workspace.identity import Identities

HASHES = "hashes.json"
VALIDATED = "validated.json"


class _HashesFile(msgspec.Struct):
    """Unlike a sealed record, it is verified without being encoded again, which a large project would feel."""

    crc32: int
    hashes: msgspec.Raw


def load_identities(store: Store) -> Identities:
    """The hashes of files by their `stat`. They are read when the first is needed."""
    return Identities(lambda: _read_hashes(store))


def save_identities(store: Store, identities: Identities) -> None:
    if identities.has_news:
        hashes = msgspec.json.encode(identities.worth_keeping())
        file = _HashesFile(zlib.crc32(hashes), msgspec.Raw(hashes))
        write_atomically(store.folder / HASHES, msgspec.json.encode(file))


def _read_hashes(store: Store) -> dict[bytes, str]:
    with suppress(OSError, ValueError):
        file = msgspec.json.decode((store.folder / HASHES).read_bytes(), type=_HashesFile)
        if zlib.crc32(file.hashes) == file.crc32:
            return msgspec.json.decode(file.hashes, type=dict[bytes, str])
    return {}


def read_validated(store: Store) -> Definition | None:
    """The definition that this release last validated, for when no approval was read from the same text.

    Without it, every launch after an upgrade or a change of formatting would load the parsers and validate again.
    """
    return store.read_if_intact(VALIDATED, Definition)


def forget_validated(store: Store) -> None:
    (store.folder / VALIDATED).unlink(missing_ok=True)


def write_validated(store: Store, definition: Definition) -> None:
    store.write(VALIDATED, definition)
