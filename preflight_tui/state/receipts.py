"""Receipts, which are READY results keyed by their bindings, and the fingerprints of those bindings."""

import json
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Literal

from preflight_tui.common.files import digest, write_atomically
from preflight_tui.common.record import Record
from preflight_tui.common.status import Status
from preflight_tui.state.results import Result
from preflight_tui.state.store import Store

FINGERPRINTS = "facets"
"""The folder of the fingerprints, by the name that stored state has always had for it."""


def save_receipt(store: Store, result: Result) -> None:
    store.write(_receipt_name(result), result)


def find_receipt(store: Store, wanted: Result) -> Result | None:
    """The intact READY result of the same check under the same bindings."""
    found = store.read_if_intact(_receipt_name(wanted), Result)
    if found and (found.key, found.bindings, found.status) == (wanted.key, wanted.bindings, Status.READY):
        return found
    return None


def withdraw_receipt(store: Store, result: Result) -> None:
    (store.folder / _receipt_name(result)).unlink(missing_ok=True)


def _receipt_name(result: Result) -> str:
    return f"receipts/{digest([result.key, result.bindings])}.json"


class Fingerprint(Record):
    """One thing that results depend on, such as the source, as names and their identities."""

    entries: Mapping[str, str]
    kind: Literal["values", "files", "packages", "selection"] = "values"
    paths: tuple[str, ...] = ()
    """Where files or packages were found, so that another process can look again without the executor's PATH.

    For a selection of the source, these are its patterns.
    """

    @classmethod
    def of_values(cls, values: Mapping[str, object]) -> "Fingerprint":
        return cls({name: digest(value) for name, value in values.items()})

    @cached_property
    def encoded(self) -> str:
        return json.dumps([self.entries, self.kind, self.paths], sort_keys=True)

    @cached_property
    def digest(self) -> str:
        return digest(self.encoded)


def save_fingerprint(store: Store, fingerprint: Fingerprint) -> None:
    """It is stored under its digest."""
    path = store.folder / FINGERPRINTS / fingerprint.digest
    with suppress(FileNotFoundError):
        if path.read_bytes() == fingerprint.encoded.encode():
            return
    write_atomically(path, fingerprint.encoded.encode())


def load_fingerprint(store: Store, name: str) -> Fingerprint | None:
    try:
        encoded = (store.folder / FINGERPRINTS / name).read_text()
    except (OSError, ValueError):
        return None
    if digest(encoded) != name:
        return None
    entries, kind, paths = json.loads(encoded)
    return Fingerprint(entries, kind, tuple(paths))
