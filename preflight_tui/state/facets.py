"""The facets that bindings are made of, each stored under its digest."""

import json
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Literal

from preflight_tui.common.files import digest, write_atomically
from preflight_tui.common.record import Record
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
