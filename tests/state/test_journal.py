import pytest

from preflight_tui.state import retention
from tests.support.projects import check
from tests.support.reports import log_of


@pytest.fixture
def journal(shop):
    shop.manifest(shop.counted("a", reuse=True), check("b", "false"))
    shop.check("--jobs", "1")
    (path,) = shop.store.glob("attempts/*/journal.jsonl")
    return path


def test_a_journal_that_ends_in_half_a_line_opens_with_all_before_it(shop, journal):
    journal.write_bytes(journal.read_bytes()[:-20])
    status = shop.status()
    assert (status.code, status.report["status"]) == (3, "INTERRUPTED")
    assert [entry["status"] for entry in status.report["checks"]] == ["READY", "BLOCKED"]
    assert shop.check()["a"]["reused"]


def test_no_cut_or_altered_journal_reads_as_ready(shop, journal):
    whole = journal.read_bytes()
    ends = [index + 1 for index, byte in enumerate(whole) if byte == ord("\n")]
    for damaged in (b"", whole.replace(b"BLOCKED", b"READY"), *(whole[:end] for end in ends[:-1])):
        journal.write_bytes(damaged)
        status = shop.status()
        assert status.report["status"] in ("INTERRUPTED", "PENDING")
        assert status["b"]["status"] != "READY"
    assert shop.check().code == 1


def test_the_newest_attempts_are_kept_and_those_that_a_result_cites(shop, monkeypatch):
    monkeypatch.setattr(retention, "KEPT", 3)
    shop.manifest(check("a", "echo", "kept", reuse=True), check("b", "false", phase="validate"))
    for _ in range(6):
        outcome = shop.check()
    assert sorted(int(path.name) for path in shop.store.glob("attempts/*")) == [1, 4, 5, 6]
    assert (outcome["a"]["reused"], log_of(outcome["a"])) == (True, "kept\n")
    shop.write("new.py")
    assert shop.check()["a"]["ran_because"] == ["source changed: new.py"]
    assert sorted(int(path.name) for path in shop.store.glob("attempts/*")) == [5, 6, 7]
    assert len(list(shop.store.glob("receipts/*"))) == 1
