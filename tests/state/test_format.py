"""State folders that released versions wrote. Later versions must open them, so never write them again."""

import shutil

import pytest

from preflight_tui.state.approval import Approval
from preflight_tui.state.journal import JournalReader, PhaseReceipt
from preflight_tui.state.launches import Launch
from preflight_tui.state.pause import PauseState
from preflight_tui.state.receipts import load_fingerprint
from preflight_tui.state.results import Result
from preflight_tui.state.steps import StepRecords
from preflight_tui.state.store import Store
from tests.support.projects import ROOT
from tests.support.reports import log_of

STORED = {
    "0.1.0": (2, ["STALE", "BLOCKED", "BLOCKED"], ["refused"]),
    "0.2.0": (3, ["STALE", "PENDING", "BLOCKED"], ["ended", "refused"]),
    "0.3.0": (3, ["STALE", "STALE", "BLOCKED"], ["ended", "refused"]),
    "0.4.0": (3, ["STALE", "STALE", "BLOCKED"], ["ended", "refused"]),
}
"""Each folder's latest attempt, and the statuses of its checks and launches in another project's folder.

0.2.0 probed its worker through the helper, so that result says nothing about the rehearsal which is now the default.
"""


@pytest.fixture(params=STORED)
def release(request):
    return ROOT / "tests/fixtures" / request.param


@pytest.mark.parametrize(
    ("pattern", "model"),
    [
        ("approval.json", Approval),
        ("approvals/*", Approval),
        ("pause.json", PauseState),
        ("launches/*.json", Launch),
        ("receipts/*", Result),
        ("attempts/*/*.receipt.json", PhaseReceipt),
    ],
)
def test_every_record_opens(release, pattern, model):
    paths = list((release / "state").glob(pattern))
    assert paths
    assert all(Store(path.parent).read(path.name, model) for path in paths)


def test_the_journals_open_to_their_ends_with_all_that_they_cite(release):
    store = Store(release / "state")
    for number in (1, 2):
        state = JournalReader(store).read(number)
        assert [progress.status for progress in state.phases.values()] == ["READY"] * 3
        bound = [result for result in state.results.values() if result.kind != "step"]  # a step has its own record
        fingerprints = [load_fingerprint(store, name) for result in bound for name in result.bindings.values()]
        assert fingerprints
        assert all(fingerprints)


def test_the_run_goes_on_from_it(release, shop):
    shutil.copytree(release / "project", shop.root, dirs_exist_ok=True)
    shutil.copytree(release / "state", Store.of(shop.root, shop.state).folder)
    (shop.root / "seed.txt").chmod(0o644)
    attempt, checks, launches = STORED[release.name]
    status = shop.status()
    assert (status.report["status"], status.report["attempt"]) == ("PAUSED", attempt)
    assert [entry["status"] for entry in status.report["checks"]] == checks
    assert [launch["status"] for launch in status.report["launches"]] == launches
    assert "No module named 'absent'" in log_of(status["broken"])
    resumed = shop.run("resume", "--json")
    assert (resumed.report["attempt"], resumed["runner"]["status"]) == (attempt + 1, "READY")
    assert {gate["id"] for gate in resumed.report["gates"] if gate["status"] == "BLOCKED"} <= {"agent", "worker"}


@pytest.mark.parametrize("version", ["0.3.0", "0.4.0"])
def test_a_recorded_launch_and_a_setup_step_keep_their_records(shop, version):
    release = ROOT / "tests/fixtures" / version
    shutil.copytree(release / "project", shop.root, dirs_exist_ok=True)
    shutil.copytree(release / "state", Store.of(shop.root, shop.state).folder)
    launch = shop.launches()[0]
    assert (launch["outcome"], launch["exit_code"], launch["changed_files"]) == ("failed", 7, ["notes.txt"])
    assert "working" in shop.run("logs", launch["id"]).out
    (steps,) = (release / "state/setup").glob("*.steps.json")
    assert Store(steps.parent).read(steps.name, StepRecords)
