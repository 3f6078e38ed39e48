"""The choices that the files of an approval from before 0.4.0 were seen to make. See `manifest.upgrade`.

They are kept so that a later edit which needs no approval, such as to a comment, does not lose them.
"""

from collections.abc import Collection

from preflight_tui.common.record import Record
from preflight_tui.state.store import Store

CHOICES = "choices.json"


class Choices(Record):
    approved_at: float
    """The time of the approval that they belong to."""
    made: tuple[str, ...]


def read_choices(stores: Collection[Store], approved_at: float) -> set[str]:
    records = (store.read_if_intact(CHOICES, Choices) for store in stores)
    return {choice for each in records if each and each.approved_at == approved_at for choice in each.made}


def write_choices(store: Store, choices: Choices) -> None:
    store.write(CHOICES, choices)
