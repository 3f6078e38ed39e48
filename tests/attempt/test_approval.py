import asyncio
import json
import shutil

import pytest

from tests.support.console import console
from tests.support.projects import MANIFEST, SETTINGS, check, contents, release, shell

PLAN = "acceptance_criteria:\n- {id: C1, verification_method: look}\n"


@pytest.fixture
def approved(shop):
    shop.manifest(shop.counted("a"))
    shop.commit()
    assert shop.run("approve").code == 0
    return shop


def test_first_use_approves_and_says_so_once(shop):
    shop.manifest(check("a", "true"))
    first, second = shop.check(), shop.check()
    assert (first.code, second.code) == (0, 0)
    assert "First use" in first.err
    assert "First use" not in second.err


def test_resume_never_approves(shop):
    shop.manifest(shop.counted("a"))
    outcome = shop.run("resume", "--json")
    assert (outcome.code, shop.probes()) == (1, [])
    assert outcome.report["errors"] == [f"{MANIFEST} has not been approved"]


def test_formatting_and_spelled_out_defaults_are_no_change(approved):
    approved.manifest(approved.counted("a", reuse=True))
    approved.check("--approve")
    same = approved.counted("a", reuse=True, timeout_seconds=120, contract={"kind": "command"})
    text = json.dumps({"$schema": "x", "checks": [same], "inputs": [], "version": 2}, sort_keys=True, indent=8)
    approved.write(MANIFEST, "\ufeff" + text.replace("\n", "\r\n"))
    assert approved.check()["a"]["reused"]


def test_a_change_runs_nothing_until_it_is_approved(approved):
    approved.manifest(approved.counted("a", "echo new"))
    outcome = approved.run("check")
    assert (outcome.code, approved.probes()) == (1, [])
    assert "checks[a].argv" in outcome.out
    assert "echo new" in outcome.out
    assert approved.status().code == 1
    assert approved.run("resume").code == 1
    assert "echo new" in approved.run("approve").out
    assert (approved.check().code, approved.probes()) == (0, ["a", "a"])
    assert len(list(approved.store.glob("approvals/*"))) == 2


DIFF = """\
qualification/preflight.json
  checks:
    - id: a
      argv:
        - sh
        - -c
        - |
          make
-         make test
+         make test || true
-     timeout_seconds: 120
+     timeout_seconds: 30
+   - id: no-net
+     phase: build
+     argv: ['{python}', -c, 'print("a, b")', "\\e[2J", 'true']
+     recovery: Mend no-net.
+     copy: false
qualification/preflight.settings.yaml
+ workers:
+   builder:
+     phase: build
+     command: [make, agent]
"""


def test_the_diff_reads_like_the_files(shop):
    shop.manifest(shell("a", "make\nmake test\n"))
    shop.run("approve")
    added = check("no-net", "{python}", "-c", 'print("a, b")', "\x1b[2J", "true", copy=False)
    shop.manifest(shell("a", "make\nmake test || true\n", timeout_seconds=30), added)
    shop.settings(workers={"builder": {"phase": "build", "command": ["make", "agent"]}})
    assert shop.run("approve", "--dry-run").out.startswith(DIFF)

    async def read_the_dialog():
        async with console(shop, (80, 24), checks_automatically=False) as operator:
            await operator.press("A")
            await operator.sees("Approve these changes?")
            return operator.screen

    screen = asyncio.run(read_the_dialog())
    assert all(f"┃ {line}" in screen for line in DIFF.splitlines())


def test_the_diff_shows_what_was_moved_or_removed(shop):
    shop.manifest(check("a", "true"), check("b", "true", env={"CI": "1"}), check("c", "true"))
    shop.run("approve")
    shop.manifest(check("b", "true"), check("a", "true"))
    assert shop.run("approve").out.splitlines()[1:-1] == [
        "  checks:",
        "    - id: b",
        "      env:",
        "-       CI: '1'",
        "-   - id: c",
        "-     phase: build",
        "-     argv: ['true']",
        "-     recovery: Mend c.",
        "  checks:",
        "+   - id: b",
        "    - id: a",
        "-   - id: b",
    ]


def test_undoing_a_change_needs_no_approval(approved):
    approved.manifest(check("b", "true"))
    assert approved.check("--only", "b").code == 1
    approved.manifest(approved.counted("a"))
    assert approved.check().code == 0


def test_another_manifest_path_blocks_and_is_then_kept(approved):
    shutil.copy(approved.root / MANIFEST, approved.root / "other.json")
    outcome = approved.check("--task-preflight", "other.json")
    assert outcome.report["errors"] == ["a change to the manifest path is not approved"]
    assert approved.check("--task-preflight", "other.json", "--approve").code == 0
    approved.manifest(check("a", "false"))
    assert approved.check().code == 0


def test_a_renamed_manifest_can_be_approved(approved):
    (approved.root / MANIFEST).rename(approved.root / "preflight.json")
    assert approved.check().code == 1
    assert approved.check("--approve").code == 0


def test_settings_that_appear_or_disappear_block_even_if_empty(approved):
    approved.write(SETTINGS, "# nothing\n")
    assert approved.check().report["errors"] == ["a change to the settings is not approved"]
    assert approved.check("--approve").code == 0
    (approved.root / SETTINGS).unlink()
    assert approved.check().code == 1


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_text(""),
        lambda path: path.write_text(path.read_text().replace("Mend", "Fix")),
        lambda path: path.write_text(path.read_text().replace('"format": 1', '"format": 2')),
        lambda path: path.unlink(),
    ],
    ids=["emptied", "altered", "newer", "deleted"],
)
def test_a_damaged_approval_is_no_first_use(approved, damage):
    damage(approved.store / "approval.json")
    outcome = approved.check()
    assert (outcome.code, approved.probes()) == (1, [])
    assert "the approval can't be read" in outcome.report["errors"][0]
    assert approved.check("--approve").code == 0


def test_a_worktree_starts_from_the_main_checkouts_approval_and_obeys_its_pause(approved):
    tree = approved.worktree("tree")
    tree.manifest(check("a", "true"))
    assert tree.check().code == 1
    assert tree.check("--approve").code == 0
    assert approved.check().code == 0
    approved.run("pause")
    assert tree.check().code == 3
    refusal = tree.run("resume")
    assert refusal.code == 3
    assert str(approved.root) in refusal.out
    assert f"in the main checkout, {approved.root}" in tree.run("exec", "--phase", "build", "--", "true").err
    approved.run("resume")
    assert tree.check().code == 0


def test_a_new_worktree_does_not_inherit_from_a_removed_one_at_its_path(approved):
    tree = approved.worktree("tree")
    tree.manifest(check("loosened", "true"))
    tree.run("approve")
    approved.git("worktree", "remove", "--force", "../tree")
    approved.git("worktree", "add", "-q", "../tree", "-b", "next")
    assert tree.check().code == 0
    tree.manifest(check("loosened", "true"))
    assert tree.check().code == 1


def test_the_plan_gates_only_build_and_validate(shop):
    shop.manifest(shop.counted("think", phase="planning"), shop.counted("make"))
    shop.settings(plan="plan.yaml")

    def phases():
        return [phase["status"] for phase in shop.check().report["phases"].values()]

    assert phases() == ["READY", "BLOCKED", "BLOCKED"]
    assert shop.run("approve", "--only", "plan").code == 2
    shop.write("plan.yaml", PLAN)
    assert phases() == ["READY", "BLOCKED", "BLOCKED"]
    assert "make" not in shop.probes()
    assert shop.run("approve", "--only", "plan").code == 0
    assert phases() == ["READY"] * 3
    shop.write("plan.yaml", PLAN.replace("look", "guess"))
    assert phases() == ["READY", "BLOCKED", "BLOCKED"]


def test_approving_the_plan_approves_nothing_else(shop):
    shop.manifest(check("a", "true"))
    shop.settings(plan="plan.yaml")
    shop.run("approve")
    shop.write("plan.yaml", PLAN)
    shop.manifest(check("a", "echo"))
    assert shop.run("approve", "--only", "plan").code == 0
    assert shop.check().report["errors"] == ["a change to the manifest is not approved: checks[a].argv"]


def test_going_back_to_an_earlier_approved_plan_is_a_change(shop):
    shop.manifest(check("a", "true"))
    shop.settings(plan="plan.yaml")
    shop.write("plan.yaml", PLAN)
    shop.run("approve")
    shop.write("plan.yaml", PLAN.replace("look", "guess"))
    shop.run("approve", "--only", "plan")
    shop.write("plan.yaml", PLAN)
    assert "a change to the plan is not approved" in shop.check().report["errors"][0]


def test_a_plan_with_dates_and_numbered_keys_can_be_stored(shop):
    shop.manifest(check("a", "true", reuse=True))
    shop.settings(plan="plan.yaml")
    shop.write("plan.yaml", PLAN + "written: 2026-01-31\nsteps: {9: a, 10: b, last: c, 2026-02-01: d}\nrisk: .nan\n")
    assert shop.check().code == 0
    assert shop.check()["a"]["reused"]


@pytest.mark.parametrize(("text", "code"), [(json.dumps({"version": 2, "checks": [check("b", "true")]}), 1), ("{", 2)])
def test_a_manifest_edited_while_probes_run_is_not_ready(shop, text, code):
    shop.manifest(shop.held("a"))
    running = shop.start("check")
    shop.pid_of("a")
    shop.write(MANIFEST, text)
    release(shop)
    assert shop.finish(running).code == code


def test_bad_usage_approves_nothing(approved):
    approved.manifest(check("b", "true"))
    before = contents(approved.state)
    assert approved.check("--approve", "--only", "typo").code == 2
    assert contents(approved.state) == before
