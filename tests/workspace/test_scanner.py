"""A scan that builds on the one before it finds what a first scan would."""

import os
import shutil

import pytest

from preflight_tui.workspace import scratch
from preflight_tui.workspace.identity import Identities, is_settled
from preflight_tui.workspace.project import Repository
from preflight_tui.workspace.source import Listing, Scanner
from tests.support.projects import wait_for


def rewrite_keeping_size_and_time(project):
    before = (path := project.root / "src/a.txt").stat()
    path.write_text("ONE")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def retarget_link(project):
    (project.root / "link").unlink()
    (project.root / "link").symlink_to("src/b.txt")


def replace_folder_with_link(project):
    (project.root / "src").rename(project.outside / "src")
    (project.root / "src").symlink_to(project.outside / "src")


CHANGES = {
    "content": rewrite_keeping_size_and_time,
    "mode": lambda project: (project.root / "src/a.txt").chmod(0o755),
    "added": lambda project: project.write("src/c.txt", "three"),
    "removed": lambda project: (project.root / "src/a.txt").unlink(),
    "link": retarget_link,
    "folder": replace_folder_with_link,
    "commit": lambda project: project.git("commit", "--allow-empty", "-m", "Nothing"),
    "ignored": lambda project: project.write(".git/info/exclude", "loose.txt\n"),
}


def scan(scanner, project):
    return scanner.scan(Listing(Repository.around(project.root)))


def settle(project):
    wait_for(lambda: all(is_settled(path.lstat()) for path in project.root.rglob("*.txt")))


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_seen(project, change):
    project.write("src/a.txt", "one")
    project.write("src/b.txt", "two")
    (project.root / "link").symlink_to("src/a.txt")
    project.commit()
    project.write("loose.txt", "untracked")
    settle(project)
    scanner = Scanner(Identities())
    before = scan(scanner, project)
    assert scan(scanner, project) is before
    CHANGES[change](project)
    assert before != scan(scanner, project) == scan(Scanner(Identities()), project)


def test_an_edit_in_a_nested_repository_is_seen(project):
    project.git("init", "-q", "inner")
    project.write("inner/a.txt", "one")
    settle(project)
    scanner = Scanner(Identities())
    before = scan(scanner, project)
    project.write("inner/a.txt", "two")
    assert scan(scanner, project).files["inner/a.txt"] != before.files["inner/a.txt"]


@pytest.mark.parametrize("place", ["shop", "shop/src", "shop/src/deep"])
def test_removing_a_copy_follows_no_symlink(project, place):
    kept = project.write(project.outside / "theirs/a/b/c/kept.txt", "theirs")
    with scratch.claim_slot(project.root) as slot:
        (slot / "shop/src/deep/deeper").mkdir(parents=True)
        shutil.rmtree(slot / place)
        (slot / place).symlink_to(project.outside / "theirs")
    assert not slot.exists() and kept.read_text() == "theirs"
