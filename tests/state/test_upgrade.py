"""Approvals that 0.3.0 and earlier stored, with `reuse: true` and `record: false` filled in."""

import json
import shutil
import time

import pytest

from preflight_tui.state.approval import APPROVAL
from preflight_tui.state.store import Store, seal, unseal
from tests.support.projects import ROOT, SETTINGS, replace

MANIFEST = "qualification/preflight.yaml"
UNSAID = "{id: unsaid, "


def upgraded(shop, fixture="0.3.0-approvals/recorded"):
    """The project and the state that the real release left."""
    folder = ROOT / "tests/fixtures" / fixture
    shutil.copytree(folder / "project", shop.root, dirs_exist_ok=True)
    shutil.copytree(folder / "state", Store.of(shop.root, shop.state).folder)
    shop.commit()
    return shop


def unapproved(shop):
    """The places that await approval. It makes an attempt, so whatever that stores has its chance to do harm."""
    gate = shop.check().report["gates"][0]
    assert gate["id"] == "approval"
    reasons = gate["reason"].split("; ") if gate["reason"] else []
    return [place for reason in reasons for place in reason.partition(": ")[2].split(", ")]


def reused(shop):
    shop.check()
    outcome = shop.check()
    assert outcome.code == 0, outcome
    return [entry["id"] for entry in outcome.report["checks"] if entry["reused"]]


def is_recorded(shop):
    assert shop.finish(shop.start("exec", "--phase", "build", "--", "true")).code == 0
    return shop.launches()[-1]["outcome"] != "unknown"


@pytest.mark.parametrize("name", ["recorded", "unrecorded"])
@pytest.mark.parametrize("is_worktree", [False, True])
def test_only_what_a_file_said_is_kept_and_nothing_needs_approval(shop, name, is_worktree):
    """The files of `unrecorded` got a comment after their approval, which 0.3.0 then saw."""
    upgraded(shop, f"0.3.0-approvals/{name}")
    approval = (shop.store / APPROVAL).read_bytes()
    here = shop.worktree("cart") if is_worktree else shop
    assert here.status().report["errors"] == []
    assert reused(here) == ["said"]
    assert is_recorded(here) == (name == "recorded")
    assert [path.read_bytes() for path in shop.state.glob(f"*/{APPROVAL}")] == [approval]


@pytest.mark.parametrize("has_run_since", [False, True])
@pytest.mark.parametrize("is_worktree", [False, True])
def test_loosening_a_file_after_the_upgrade_needs_approval(shop, has_run_since, is_worktree):
    upgraded(shop)
    here = shop.worktree("cart") if is_worktree else shop
    if has_run_since:
        assert unapproved(here) == []
    replace(here, MANIFEST, UNSAID, f"{UNSAID}reuse: true, ")
    replace(here, SETTINGS, "jobs: 2", "jobs: 2\nrecord: false")
    for _ in range(2):
        assert {"checks[unsaid].reuse", "record"} <= set(unapproved(here))
    here.git("checkout", ".")
    assert reused(here) == ["said"]
    replace(here, MANIFEST, UNSAID, f"{UNSAID}reuse: true, ")
    assert here.run("approve").code == 0
    assert reused(here) == ["unsaid", "said"]


def test_a_change_that_awaits_approval_is_the_only_one_and_can_be_undone(shop):
    upgraded(shop)
    replace(shop, SETTINGS, "jobs: 2", "jobs: 3")
    assert unapproved(shop) == ["jobs"]
    replace(shop, MANIFEST, "never, phase: build", "never, phase: validate")
    assert unapproved(shop) == ["checks[never].phase", "jobs"]
    shop.git("checkout", ".")
    assert reused(shop) == ["said"]


@pytest.mark.slow
def test_a_later_comment_needs_no_approval_in_any_checkout(shop):
    upgraded(shop, "0.3.0-approvals/unrecorded")
    shop.check()
    for here in (shop.worktree("cart"), shop):
        for name in (MANIFEST, SETTINGS):
            replace(here, name, "This comment", "Another comment")
        assert reused(here) == ["said"]


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0", "0.3.0"])
def test_each_release_has_its_defaults_taken_as_not_set(shop, release):
    upgraded(shop, release)
    (shop.root / "seed.txt").chmod(0o644)
    shop.run("resume")
    assert unapproved(shop) == []
    assert shop.check("--only", "runner")["runner"]["ran_because"] == ["fresh proof"]


def test_without_digests_a_file_must_be_older_than_its_approval(shop):
    """0.1.0 kept none. A checkout can't have an old file, so the approval is given a new time instead."""
    upgraded(shop, "0.1.0")
    name = "qualification/preflight.json"
    manifest = json.loads((shop.root / name).read_text())
    manifest["checks"][0]["reuse"] = True
    shop.write(name, json.dumps(manifest))
    path = shop.store / APPROVAL
    approval = unseal(path.read_bytes())
    for at, awaits_approval in ((time.time() - 60, True), (time.time() + 60, False)):
        path.write_bytes(seal(approval | {"at": at}))
        assert any("checks[runner].reuse" in error for error in shop.status().report["errors"]) == awaits_approval
