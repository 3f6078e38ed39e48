"""The design gate, from the files on disk to the report."""

import hashlib
import json
import re
import shutil

import pytest

from tests.support.projects import SETTINGS, edit, replace
from tests.support.reports import blocked
from tests.support.visual_task import (
    ASSET,
    CONTEXT,
    EXPORT,
    FONT,
    LFS_POINTER,
    MANIFEST,
    PARTS,
    SCREENSHOT,
    edit_check,
    follow,
    pin,
    set_workers,
    unpin,
)


@pytest.fixture
def task(task):
    """With nothing to probe in planning, so that only the gate decides."""
    edit_check(task, "tests-collect", lambda check: check.update(phase="build"))
    set_workers(task)
    return task


def plan(task, *flags):
    return task.check("--phase", "planning", *flags)


def refusal(task, *flags):
    outcome = plan(task, *flags)
    assert (outcome.code, outcome.report["phases"]["planning"]["status"]) == (1, "BLOCKED"), outcome
    return outcome.gate("design", "planning")


def edit_case(task, **fields):
    edit(task, MANIFEST, lambda manifest: manifest["design"]["cases"][0].update(fields))


def alter_screenshot(task, *, with_manifest):
    old = (task.root / SCREENSHOT).read_bytes()
    task.write(SCREENSHOT, old + b"\0")
    if with_manifest:
        replace(task, EXPORT, hashlib.sha256(old).hexdigest(), hashlib.sha256(old + b"\0").hexdigest())
    pin(task)


@pytest.mark.parametrize("path", [SCREENSHOT, CONTEXT, PARTS[1], ASSET, FONT, EXPORT])
def test_a_git_lfs_pointer_is_to_be_pulled_and_never_pinned(task, path):
    assert plan(task).code == 0
    task.write(path, LFS_POINTER)
    outcome = task.run("check", "--phase", "planning")
    assert outcome.code == 1
    assert "is a Git LFS pointer" in outcome.out and "`git lfs pull`" in outcome.out
    assert not re.search(r"\bpin\b", outcome.out), outcome


def test_a_phase_with_no_worker_says_that_it_skips_the_reads(task):
    outcome = plan(task)
    assert outcome.code == 0, outcome
    assert outcome.gate("design", "planning")["summary"] == "1 case; no worker, so reads are skipped"


def test_an_omitted_frame(task):
    edit(task, EXPORT, lambda export: export["cases"].append(export["cases"][0] | {"id": "cart.full", "state": "full"}))
    pin(task)
    assert blocked(refusal(task)) == "case cart.full: design.cases: is omitted"


def test_a_declared_node_with_no_case(task):
    edit(task, EXPORT, lambda export: export["files"][0]["nodes"].append("3:4"))
    pin(task)
    assert "node 3:4 of file MadeUpKey has no case" in blocked(refusal(task))


def test_an_altered_screenshot_with_its_pin_refreshed(task):
    alter_screenshot(task, with_manifest=False)
    assert blocked(refusal(task)) == f"case cart.empty: screenshot: {SCREENSHOT} does not match its sha256"


def test_an_altered_screenshot_with_its_manifest_and_pins_refreshed_waits_for_approval(task):
    assert plan(task).code == 0
    alter_screenshot(task, with_manifest=True)

    reason = blocked(plan(task).gate("approval", "planning"))

    assert "a change to the export is not approved: cases[cart.empty].artifacts.screenshot.sha256" in reason
    assert plan(task, "--approve").code == 0


def test_approval_does_not_outrank_the_retained_export(task):
    retained = task.outside / "export.json"
    shutil.copy(task.root / EXPORT, retained)
    edit(task, SETTINGS, lambda settings: settings.update(design_manifest=str(retained)))
    assert plan(task).code == 0
    alter_screenshot(task, with_manifest=True)

    entry = refusal(task, "--approve")

    assert "cases[cart.empty].artifacts.screenshot.sha256 is not as in the approved export" in blocked(entry)
    assert f"copy it over {retained}" in entry["recovery"]
    shutil.copy(task.root / EXPORT, retained)
    assert plan(task, "--approve").code == 0


def test_a_part_that_is_a_summary_is_mended_by_the_printed_split(task):
    task.write(PARTS[1], "The rest is a button and some notes.\n")
    pin(task)
    entry = refusal(task)
    assert blocked(entry).startswith(f"case cart.empty: context_parts[1]: {PARTS[1]} is not the context's text")

    assert follow(task, entry) == f"preflight split {CONTEXT} --encoding mcp-text --output NEW_DIR"
    edit_case(task, context_parts=["NEW_DIR/part-0000.txt", "NEW_DIR/part-0001.txt"])
    pin(task, "--design")
    assert plan(task, "--approve").code == 0


def test_parts_out_of_order(task):
    edit_case(task, context_parts=PARTS[::-1])
    assert blocked(refusal(task)) == f"case cart.empty: context_parts[0]: {PARTS[1]} is out of order"


def test_a_part_of_1601_bytes(task):
    whole = b"".join((task.root / part).read_bytes() for part in PARTS)
    task.write(PARTS[0], whole[:1601])
    task.write(PARTS[1], whole[1601:])
    pin(task)
    assert blocked(refusal(task)).startswith(f"case cart.empty: context_parts[0]: {PARTS[0]} has 1601 bytes")


def test_an_ignored_export(task):
    task.write("qualification/.gitignore", "*.png\n")
    entry = refusal(task)
    assert blocked(entry).startswith(f"case cart.empty: screenshot: input {SCREENSHOT} is ignored by Git")
    follow(task, entry)
    assert plan(task).code == 0


def test_a_missing_asset_names_its_case(task):
    (task.root / ASSET).unlink()
    assert blocked(refusal(task)) == f"case cart.empty: assets: input {ASSET} is missing"


def test_an_unpinned_font(task):
    unpin(task, FONT)
    entry = refusal(task)
    assert blocked(entry) == f"case cart.empty: fonts: not in inputs: {FONT}"
    follow(task, entry)
    assert plan(task, "--approve").code == 0


def test_a_figma_url_whose_node_was_not_exported(task):
    replace(task, SETTINGS, "node-id=1-2", "node-id=7-8")
    assert blocked(refusal(task)) == "figma: node 7:8 of file MadeUpKey was not exported"


def test_no_matching_browser_check(task):
    edit_case(task, canvas={"alpha": "preserve", "background": None})
    assert blocked(refusal(task)) == (
        "case cart.empty: browser check: none has viewport 480×320 at 2x, canvas preserve and fonts Inter"
    )


@pytest.mark.parametrize("settings", [{"figma": "https://www.figma.com/file/K"}, {"design_manifest": EXPORT}])
def test_a_visual_task_with_no_design(task, settings):
    task.write(SETTINGS, json.dumps(settings))
    edit(task, MANIFEST, lambda manifest: manifest.update(design=None))
    assert blocked(refusal(task)) == "design: the settings make this a visual task, but the manifest has no design"


def test_an_export_of_another_version(task):
    edit(task, EXPORT, lambda export: export.update(version=3))
    pin(task)
    assert "version 3 is not supported" in blocked(refusal(task))


def test_a_command_provider_cannot_show_that_it_reads(task):
    set_workers(task, planner={"phase": "planning", "command": ["true"]})
    outcome = plan(task)
    assert "command provider" in blocked(outcome.gate("worker", "planning"))
    assert outcome.gate("design-reads", "planning")["stopped_by"] == "worker"


@pytest.mark.real_parts
def test_opencode_reads_with_bash_denied(task):
    task.opencode_config(permission={"bash": "deny"})
    set_workers(task, planner={"phase": "planning", "command": ["opencode", "run"], "probe": "helper"})

    outcome = plan(task)

    assert outcome.code == 0, outcome
    reads = outcome.gate("design-reads", "planning")
    assert (reads["summary"], [probe["status"] for probe in reads["probes"]]) == ("4 of 4 files", ["READY", "READY"])


@pytest.mark.real_parts
def test_a_worker_that_may_not_read_a_part(task):
    task.opencode_config(permission={"read": {"*": "deny", "*part-0000.txt": "allow"}})
    set_workers(task, planner={"phase": "planning", "command": ["opencode", "run"], "probe": "helper"})

    outcome = plan(task)

    assert outcome.code == 1, outcome
    reason = blocked(outcome.gate("design-reads", "planning"))
    for field, path in (("context_parts", PARTS[1]), ("screenshot", SCREENSHOT), ("assets", ASSET)):
        assert f"case cart.empty: {field}: planner can't read {path}: " in reason
    assert f"can't read {PARTS[0]}" not in reason
