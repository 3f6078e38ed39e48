"""A cache of the definition that this release last validated, for when no approval was read from the same text.

Without it, every launch after an upgrade or a change of formatting would load the parsers and validate again.
"""

from preflight_tui.manifest.definition import Definition
from preflight_tui.state.store import Store

VALIDATED = "validated.json"


def read_validated(store: Store) -> Definition | None:
    return store.read_if_intact(VALIDATED, Definition)


def forget_validated(store: Store) -> None:
    (store.folder / VALIDATED).unlink(missing_ok=True)


def write_validated(store: Store, definition: Definition) -> None:
    store.write(VALIDATED, definition)
