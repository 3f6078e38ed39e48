"""Which approval holds in a linked worktree."""

import os
import time

import pytest

from preflight_tui.state.approval import APPROVAL, HISTORY, Approval
from preflight_tui.state.store import Store
from tests.support.projects import check


def approve(project, word):
    project.manifest(check("a", "echo", word))
    assert project.run("approve").code == 0


def passes_with(project, word):
    project.manifest(check("a", "echo", word))
    return project.check().code == 0


def store_as_released(project):
    """Leave the approval with only the fields that 0.2.0 stored."""
    store = Store.of(project.root, project.state)
    for name in (APPROVAL, *(f"{HISTORY}/{name}" for name in store.names(HISTORY))):
        approval = store.read(name, Approval)
        store.write(name, Approval(approval.at, approval.definition))


@pytest.fixture
def tree(shop):
    approve(shop, "older")
    approve(shop, "first")
    shop.commit()
    return shop.worktree("tree")


@pytest.mark.parametrize("has_released_approval", [False, True])
def test_approve_takes_effect_in_a_worktree_from_the_future(shop, tree, has_released_approval):
    if has_released_approval:
        approve(tree, "own")
        store_as_released(tree)
    tomorrow = time.time() + 86_400
    os.utime(shop.root / ".git/worktrees/tree/commondir", (tomorrow, tomorrow))
    assert not passes_with(tree, "own")
    approve(tree, "own")
    assert passes_with(tree, "own")


def test_a_worktrees_own_approval_from_the_last_release_holds(tree):
    approve(tree, "own")
    store_as_released(tree)
    assert passes_with(tree, "own")


@pytest.mark.parametrize("before", ["launched", "never ran", "approved by 0.2.0"])
def test_an_untouched_worktree_launches_after_approvals_in_the_main_checkout(shop, tree, before):
    def launch():
        return tree.run("exec", "--phase", "build", "--", "echo", "launched").out

    if before == "launched":
        assert launch() == "launched\n"
    elif before == "approved by 0.2.0":
        store_as_released(shop)
    approve(shop, "second")
    approve(shop, "third")
    assert launch() == "launched\n"
    assert not passes_with(tree, "older")


def test_a_worktree_only_goes_forward_even_if_the_clock_goes_back(shop, tree, monkeypatch):
    monkeypatch.setattr(time, "time_ns", lambda: 5)
    approve(shop, "second")
    approve(shop, "third")
    monkeypatch.undo()
    words = ["first", "unapproved", "first", "second", "first", "third", "second"]
    assert [passes_with(tree, word) for word in words] == [True, False, True, True, False, True, False]


def test_moving_a_worktree_does_not_let_it_go_back(shop, tree):
    approve(shop, "second")
    assert passes_with(tree, "second")
    shop.git("worktree", "move", "../tree", "../moved")
    moved = shop.beside("moved")
    assert [passes_with(moved, word) for word in ("first", "first", "second")] == [False, False, True]


def test_a_new_worktree_of_an_old_commit_blocks(shop, tree):
    approve(shop, "second")
    shop.git("worktree", "remove", "../tree")
    shop.git("worktree", "add", "-q", "../tree", "-b", "next")
    assert not passes_with(tree, "first")
