"""examples/visual-task through the real agents and a real Chromium."""

import hashlib
import json
import subprocess
from pathlib import Path

import pytest

from tests.support.agents import install_wrapper
from tests.support.projects import SETTINGS, edit
from tests.support.visual_task import (
    ASSET,
    CONTEXT,
    FONT,
    MANIFEST,
    PARTS,
    SCREENSHOT,
    set_workers,
    survivors,
    use_whole_chromium,
)

pytestmark = pytest.mark.real_parts

PHASES = ("planning", "build", "validate")


def provenance(task):
    def sha256(*names):
        return hashlib.sha256(b"".join((task.root / name).read_bytes() for name in names)).hexdigest()

    return {
        "id": "cart.empty",
        "context_parts": PARTS,
        "screenshot": SCREENSHOT,
        "assets": [ASSET],
        "fonts": [{"family": "Inter", "path": FONT}],
        "canvas": {"alpha": "composite", "background": "#ffffff"},
        "raw_context_sha256": sha256(CONTEXT),
        "decoded_sha256": sha256(*PARTS),
    }


def contexts(entry):
    return [(probe["context"], probe["role"], probe["status"]) for probe in entry["probes"]]


def assert_every_phase_is_ready(task, method):
    edit(task, SETTINGS, lambda settings: settings.update(probe=method))
    outcome = task.check()

    assert outcome.code == 0, outcome
    assert {name: phase["status"] for name, phase in outcome.report["phases"].items()} == dict.fromkeys(PHASES, "READY")
    assert outcome.report["design"] == [provenance(task)]
    assert contexts(outcome["cart-page"]) == [("workspace", "builder", "READY"), ("copy", "builder", "READY")]
    for phase, role in zip(PHASES, ("planner", "builder", "reviewer"), strict=True):
        assert contexts(outcome.gate("design-reads", phase)) == [("workspace", role, "READY"), ("copy", role, "READY")]
    assert [worker["sandbox_attested"] for worker in outcome.report["workers"]] == [True] * 3
    assert survivors(task) == []


def test_every_phase_is_ready_through_a_rehearsal_of_codex_with_the_whole_browser(task):
    use_whole_chromium(task)
    assert_every_phase_is_ready(task, "rehearsal")


def test_every_phase_is_ready_through_the_helper_and_its_hand_off_has_the_design(task):
    codex = install_wrapper(task, "codex")
    assert_every_phase_is_ready(task, "helper")

    for phase in PHASES:
        outcome = task.run("exec", "--phase", phase, "--arg", "Read {handoff} first.")

        assert outcome.code == 0, outcome
        launch = codex.launches[-1]
        path = launch["env"]["PREFLIGHT_HANDOFF"]
        assert launch["argv"][-1] == f"Read {path} first."
        handoff = json.loads(Path(path).read_text())
        assert (handoff["phase"], handoff["design"]) == (phase, [provenance(task)])


def test_after_an_edit_a_resume_repeats_the_checks_but_only_check_repeats_the_design_reads(task):
    assert task.check("--phase", "planning").code == 0
    task.write("src/cart.html", "<h1>Your cart is empty</h1>")

    outcome = task.run("resume", "--json")

    assert outcome.code == 0, outcome
    assert outcome["tests-collect"]["ran_because"] == ["source changed: src/cart.html"]
    assert outcome.gate("design-reads", "planning")["reused"]
    assert task.check("--phase", "planning").gate("design-reads", "planning")["ran_because"] == ["fresh proof"]

    task.write(ASSET, "<svg/>")
    assert task.run("pin").code == 0
    reads = task.check("--phase", "planning", "--approve").gate("design-reads", "planning")
    assert (reads["status"], reads["ran_because"]) == ("READY", [f"design files changed: {ASSET}"])


def test_the_browser_passes_through_opencode(task):
    task.opencode_config(permission={"external_directory": "deny"})
    set_workers(task, reviewer={"phase": "validate", "command": ["opencode", "run"]})

    outcome = task.check("--only", "review-page")

    assert outcome.code == 0, outcome
    assert contexts(outcome["review-page"]) == [("workspace", "reviewer", "READY"), ("copy", "reviewer", "READY")]
    assert survivors(task) == []


def test_a_clone_under_another_umask_and_with_crlf_checkout_needs_only_the_chmod(task):
    task.commit()
    clone = task.outside / "clone"
    command = ["git", "-c", "core.autocrlf=true", "clone", "-q", task.root, clone]
    subprocess.run(command, env=task.env, umask=0o002, check=True)

    outcome = task.check("--execution", "runner", cwd=clone)
    assert f"input {PARTS[0]} changed: mode expected 0644, found 0664" in outcome.report["errors"]

    subprocess.run(["chmod", "-R", "u=rwX,go=rX", "qualification"], cwd=clone, check=True)
    outcome = task.check("--execution", "runner", cwd=clone)
    assert outcome.code == 0, outcome


def test_the_pins_are_current(task):
    before = (task.root / MANIFEST).read_bytes()

    outcome = task.run("pin", "--design", "qualification/browser", "qualification/proof")

    assert (outcome.code, outcome.out) == (0, "The inputs are up to date.\n")
    assert (task.root / MANIFEST).read_bytes() == before
