"""The hashes of files by their `stat`. It is only a cache, so whatever can't be read is worked out again."""

import zlib
from contextlib import suppress

import msgspec

from preflight_tui.common.files import write_atomically
from preflight_tui.manifest.definition import Definition
from preflight_tui.state.store import Store
from preflight_tui.workspace.identity import Identities

HASHES = "hashes.json"


class _File(msgspec.Struct):
    """Unlike a sealed record, it is verified without being encoded again, which a large project would feel."""

    crc32: int
    hashes: msgspec.Raw


def load_identities(store: Store) -> Identities:
    return Identities(lambda: _read(store))


def _read(store: Store) -> dict[bytes, str]:
    with suppress(OSError, ValueError):
        file = msgspec.json.decode((store.folder / HASHES).read_bytes(), type=_File)
        if zlib.crc32(file.hashes) == file.crc32:
            return msgspec.json.decode(file.hashes, type=dict[bytes, str])
    return {}


def save_identities(store: Store, identities: Identities) -> None:
    if identities.has_news:
        hashes = msgspec.json.encode(identities.worth_keeping())
        write_atomically(store.folder / HASHES, msgspec.json.encode(_File(zlib.crc32(hashes), msgspec.Raw(hashes))))


VALIDATED = "validated.json"


def read_validated(store: Store) -> Definition | None:
    return store.read_if_intact(VALIDATED, Definition)


def forget_validated(store: Store) -> None:
    (store.folder / VALIDATED).unlink(missing_ok=True)


def write_validated(store: Store, definition: Definition) -> None:
    store.write(VALIDATED, definition)
