"""Receipts, keyed by their bindings, and the facets that bindings are made of."""

import json
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Literal

from preflight_tui.common.files import digest, write_atomically
from preflight_tui.common.record import Record
from preflight_tui.common.verdict import Blocker, Phase, Status
from preflight_tui.state.journal import attempt_folder
from preflight_tui.state.results import Result
from preflight_tui.state.store import Store


class Facet(Record):
    """One thing that results depend on, such as the source, as names and their identities."""

    entries: Mapping[str, str]
    kind: Literal["values", "files", "packages"] = "values"
    paths: tuple[str, ...] = ()
    """Where files or packages were found, so that another process can look again without our PATH."""

    @cached_property
    def encoded(self) -> str:
        return json.dumps([self.entries, self.kind, self.paths], sort_keys=True)

    @cached_property
    def digest(self) -> str:
        return digest(self.encoded)


def save_facet(store: Store, facet: Facet) -> None:
    path = store.folder / "facets" / facet.digest
    with suppress(FileNotFoundError):
        if path.read_bytes() == facet.encoded.encode():
            return
    write_atomically(path, facet.encoded.encode())


def load_facet(store: Store, name: str) -> Facet | None:
    try:
        encoded = (store.folder / "facets" / name).read_text()
    except (OSError, ValueError):
        return None
    if digest(encoded) != name:
        return None
    entries, kind, paths = json.loads(encoded)
    return Facet(entries, kind, tuple(paths))


def receipt_name(result: Result) -> str:
    return f"receipts/{digest([result.key, result.bindings])}.json"


def save_receipt(store: Store, result: Result) -> None:
    store.write(receipt_name(result), result)


def find_receipt(store: Store, wanted: Result) -> Result | None:
    """The intact READY result of the same check under the same bindings."""
    found = store.read_if_intact(receipt_name(wanted), Result)
    is_same = found and (found.key, found.bindings, found.status) == (wanted.key, wanted.bindings, Status.READY)
    return found if is_same else None


def withdraw_receipt(store: Store, result: Result) -> None:
    (store.folder / receipt_name(result)).unlink(missing_ok=True)


class PhaseReceipt(Record):
    """What one attempt established for a phase."""

    phase: Phase
    status: Status
    blockers: tuple[Blocker, ...]
    results: tuple[Result, ...]


def phase_receipt_name(attempt: int, phase: Phase) -> str:
    return f"{attempt_folder(attempt)}/{phase}.receipt.json"
