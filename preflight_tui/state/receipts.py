"""Receipts: READY results keyed by their bindings, and what an attempt established for a phase."""

from preflight_tui.common.blockers import Blocker
from preflight_tui.common.files import digest
from preflight_tui.common.record import Record
from preflight_tui.common.status import Phase, Status
from preflight_tui.state.journal import attempt_folder
from preflight_tui.state.results import Result
from preflight_tui.state.store import Store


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
