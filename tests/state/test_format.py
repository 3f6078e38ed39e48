"""A state folder that version 0.1.0 wrote. Later versions must open it, so never write it again."""

import shutil

import pytest

from preflight_tui.state.controls import Approval, Switch
from preflight_tui.state.facets import load_facet
from preflight_tui.state.journal import Follower
from preflight_tui.state.launches import Launch
from preflight_tui.state.receipts import PhaseReceipt
from preflight_tui.state.results import Result
from preflight_tui.state.store import Store
from tests.in_process import log_of
from tests.support import ROOT

FIXTURE = ROOT / "tests/fixtures/format-1"


@pytest.mark.parametrize(
    ("pattern", "model"),
    [
        ("approval.json", Approval),
        ("approvals/*", Approval),
        ("pause.json", Switch),
        ("launches/*", Launch),
        ("receipts/*", Result),
        ("attempts/*/*.receipt.json", PhaseReceipt),
    ],
)
def test_every_record_opens(pattern, model):
    paths = list((FIXTURE / "state").glob(pattern))
    assert paths
    assert all(Store(path.parent).read(path.name, model) for path in paths)


def test_the_journals_open_to_their_ends_with_all_that_they_cite():
    store = Store(FIXTURE / "state")
    for number in (1, 2):
        ledger = Follower(store).read(number)
        assert [progress.status for progress in ledger.phases.values()] == ["READY"] * 3
        facets = [load_facet(store, name) for result in ledger.results.values() for name in result.bindings.values()]
        assert facets
        assert all(facets)


def test_the_run_goes_on_from_it(shop):
    shutil.copytree(FIXTURE / "project", shop.root, dirs_exist_ok=True)
    shutil.copytree(FIXTURE / "state", Store.of(shop.root, shop.state).folder)
    (shop.root / "seed.txt").chmod(0o644)
    status = shop.status()
    assert (status.report["status"], status.report["attempt"]) == ("PAUSED", 2)
    assert [entry["status"] for entry in status.report["checks"]] == ["STALE", "BLOCKED", "BLOCKED"]
    assert [launch["status"] for launch in status.report["launches"]] == ["refused"]
    assert "No module named 'absent'" in log_of(status["broken"])
    resumed = shop.run("resume", "--json")
    assert (resumed.report["attempt"], resumed.report["errors"], resumed["runner"]["status"]) == (3, [], "READY")
