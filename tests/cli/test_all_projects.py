"""The commands that cover every project and worktree."""

import shutil

import pytest

from preflight_tui.state.store import Store
from tests.support.projects import ROOT, shell, wait_for


@pytest.mark.slow
def test_status_lists_every_project_and_a_checkout_names_its_held_worktrees(project):
    nothing = project.run("status", "--all", "--json")
    assert (nothing.code, nothing.report, project.state.exists()) == (3, {"schema": 1, "projects": []}, False)
    project.manifest(shell("db", "test ! -e down || { echo no database; exit 1; }", copy=False))
    project.commit()
    project.run("check")
    assert project.run("status", "--all", cwd=project.home).code == 0

    cart, orders = project.worktree("cart"), project.worktree("orders")
    cart.run("check")
    orders.write("down")
    orders.start("exec", "--phase", "build", "--wait", "--", "true")
    wait_for(lambda: f"build in {orders.root}: db: exit 1" in project.run("status").out)
    everything = project.run("status", "--all", "--json", cwd=project.home)
    assert everything.code == 1
    assert everything.report == {"schema": 1, "projects": [each.status().report for each in (project, orders, cart)]}
    text = project.run("status", "--all").out
    assert all(part in text for part in ("├ ‖ orders", "db: exit 1 in the workspace · no database", "1 held · 2 idle"))
    assert project.run("--all").out == text, "with no terminal, the overview is printed"
    assert f"build in {orders.root}" in project.run("resume").out


@pytest.mark.slow
def test_broken_state_is_never_ready_and_clean_forgets_only_what_has_gone(project):
    project.manifest(shell("db", "true", copy=False))
    project.commit()
    project.run("check")
    gone, damaged = project.worktree("gone"), project.worktree("damaged")
    for worktree in (gone, damaged):
        worktree.run("check")
    shutil.rmtree(gone.root)
    for path in Store.of(damaged.root, project.state).folder.rglob("*.json*"):
        path.write_bytes(b"\xff{")
    (project.state / "stray-file").touch()

    outcome = project.run("status", "--all", "--json")
    first, second, third = outcome.report["projects"]
    assert (outcome.code, [each["status"] for each in (first, second, third)]) == (1, ["BLOCKED", "READY", "BLOCKED"])
    assert "Its state can't be read" in first["errors"][0]
    assert third["errors"] == [f"{gone.root} has gone."]

    before = set(project.state.iterdir())
    assert project.run("clean", "--all").code == 0
    assert before - set(project.state.iterdir()) == {Store.of(gone.root, project.state).folder}


def test_clean_keeps_a_checkout_whose_approval_a_worktree_uses(project):
    project.manifest(shell("db", "true", copy=False))
    project.commit()
    project.run("approve")
    worktree = project.worktree("cart")
    worktree.run("check")
    project.root.rename(project.root.with_name("moved"))
    assert "a worktree still uses its approval" in worktree.run("clean", "--all").out
    assert (Store.of(project.root, project.state).folder / "approval.json").exists()


def test_a_project_that_an_earlier_release_stored_appears_once_it_is_used(project):
    release = ROOT / "tests/fixtures/0.2.0"
    shutil.copytree(release / "project", project.root, dirs_exist_ok=True)
    shutil.copytree(release / "state", Store.of(project.root, project.state).folder)
    assert "No project has used" in project.run("status", "--all").out
    project.run("pause")
    [report] = project.run("status", "--all", "--json").report["projects"]
    assert (report["project"], report["attempt"]) == (str(project.root), 3)


def test_it_is_refused_where_it_would_mean_nothing(project):
    assert "--all goes with" in project.run("--all", "pause").err
    assert "takes neither -C" in project.run("status", "--all", "-C", ".").err
