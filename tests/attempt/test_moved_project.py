"""The approval and the pause follow a project to another path."""

import shutil
import subprocess

import pytest

from tests.support.projects import check, contents

UNAPPROVED = ["a change to the manifest is not approved: checks[a].argv"]


def pause_and_loosen(project):
    project.manifest(check("a", "false"))
    project.commit()
    assert project.run("approve").code == 0
    assert project.run("pause").code == 0
    project.manifest(check("a", "true"))


def assert_followed(project):
    before = contents(project.state)
    assert project.status().report["status"] == "PAUSED"
    assert contents(project.state) == before
    assert project.check().report["status"] == "PAUSED"
    project.run("resume")
    assert project.check().report["errors"] == UNAPPROVED
    assert project.check("--approve").code == 0


def move(project, name):
    return project.at(project.root.rename(project.root.with_name(name)))


def copy(project, name):
    subprocess.run(["cp", "-a", project.root, project.root.with_name(name)], check=True)
    return project.beside(name)


@pytest.mark.parametrize("left_behind", ["nothing", "link", "repository"])
def test_a_renamed_repository(shop, left_behind):
    pause_and_loosen(shop)
    moved = move(shop, "moved")
    if left_behind == "link":
        shop.root.symlink_to(moved.root)
    elif left_behind == "repository":
        moved.git("clone", "-q", ".", shop.root)
        shop.run("pause")
    assert_followed(moved)


def test_a_repository_made_without_a_template(shop):
    (shop.root / ".git/description").unlink()
    pause_and_loosen(shop)
    assert_followed(move(shop, "moved"))


def test_a_renamed_folder_above_the_project(shop):
    pause_and_loosen(shop.at(shop.root / "app"))
    assert_followed(shop.at(move(shop, "moved").root / "app"))


def test_a_project_renamed_within_its_repository_and_not_its_neighbour(shop):
    app, other = shop.at(shop.root / "app"), shop.at(shop.root / "other")
    pause_and_loosen(app)
    moved = move(app, "site")
    other.manifest(check("b", "true"))
    assert other.check().code == 0
    assert_followed(moved)


def test_moving_back_brings_the_later_decisions(shop):
    pause_and_loosen(shop)
    moved = move(shop, "moved")
    assert_followed(moved)
    assert move(moved, shop.root.name).check().code == 0


def test_a_move_by_copying_and_removing(shop):
    pause_and_loosen(shop)
    moved = copy(shop, "moved")
    shutil.rmtree(shop.root)
    assert_followed(moved)


def test_a_copy_is_a_project_of_its_own_and_is_not_mistaken_for_the_original(shop):
    pause_and_loosen(shop)
    other = copy(shop, "a-copy")
    assert "First use" in other.check().err
    other.run("pause")
    shutil.rmtree(other.root)
    assert_followed(move(shop, "moved"))


def test_a_damaged_approval_still_blocks_after_a_move(shop):
    pause_and_loosen(shop)
    (shop.store / "approval.json").unlink()
    moved = move(shop, "moved")
    moved.run("resume")
    assert "the approval can't be read" in moved.check().report["errors"][0]


def test_a_moved_worktree(shop):
    shop.commit()
    pause_and_loosen(shop.worktree("tree"))
    shop.git("worktree", "move", "../tree", "../moved")
    assert_followed(shop.beside("moved"))


def test_a_worktree_of_a_moved_main_checkout(shop):
    pause_and_loosen(shop)
    tree, moved = shop.worktree("tree"), move(shop, "moved")
    moved.git("worktree", "repair")
    tree.manifest(check("a", "true"))
    assert tree.check().report["status"] == "PAUSED"
    moved.run("resume")
    assert tree.check().report["errors"] == UNAPPROVED
