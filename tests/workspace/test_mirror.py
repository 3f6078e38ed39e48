"""Whatever happens to the packages on either side, the copy's come out equal to the workspace's."""

import os
import shutil
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from preflight_tui.workspace import scratch
from preflight_tui.workspace.identity import is_settled
from preflight_tui.workspace.packages import PackageTrees
from preflight_tui.workspace.project import Repository
from tests.support.projects import wait_for

FILES = ("a", "b/a", "b/b/a")
PATHS = (*FILES, "b", "b/b", "new", "")


def remove(path):
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def rewrite_keeping_size_and_time(path, _):
    before = path.lstat()
    if stat.S_ISREG(before.st_mode):
        path.write_bytes(bytes((byte + 1) % 256 for byte in path.read_bytes()))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def change_mode(path, _):
    if not path.is_symlink():
        path.chmod(path.stat().st_mode ^ stat.S_IXGRP)


REPLACEMENTS = {
    "nothing": lambda path, outside: None,
    "file": lambda path, outside: path.write_text("new"),
    "large file": lambda path, outside: path.write_bytes(bytes((1 << 20) + 1)),
    "folder": lambda path, outside: path.mkdir(),
    "near link": lambda path, outside: path.symlink_to("a"),
    "far link": lambda path, outside: path.symlink_to(outside),
}
EDITS = {"rewrite": rewrite_keeping_size_and_time, "chmod": change_mode}
CHANGES = st.lists(st.tuples(st.sampled_from(PATHS), st.sampled_from([*EDITS, *REPLACEMENTS])), max_size=4)


def apply(changes, tree, outside):
    for name, change in changes:
        path = tree / name
        with suppress(OSError):  # an earlier change may have taken its folder
            if path.parent.is_dir() and os.path.realpath(path.parent) == str(path.parent):
                if change in REPLACEMENTS:
                    remove(path)
                (EDITS | REPLACEMENTS)[change](path, outside)


def picture(path):
    if path.is_symlink():
        return os.readlink(path)
    content = {entry.name: picture(entry) for entry in path.iterdir()} if path.is_dir() else path.read_bytes()
    return path.stat().st_mode, content


@pytest.mark.slow
@settings(max_examples=60)
@given(st.lists(st.tuples(CHANGES, CHANGES), min_size=1, max_size=3))
def test_the_copy_is_refreshed_and_put_back(rounds):
    with tempfile.TemporaryDirectory() as folder:
        top, outside = Path(folder).resolve() / "shop", Path(folder).resolve() / "outside"
        theirs = top / "node_modules"
        for path in (outside / "a", *(theirs / name for name in FILES)):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(str(path))
        wait_for(lambda: is_settled(path.stat()))  # a newer file is always copied again, which would hide a fault
        untouched = picture(outside)
        for by_probe, by_operator in (*rounds, ([], [])):
            installed = picture(theirs)
            with scratch.claim_slot(top) as slot:
                ours = slot / "shop/node_modules"
                trees = PackageTrees(Repository(top, top / ".git", top / ".git"), ours.parent, slot)
                trees.place(["node_modules"], [], lambda: False)
                assert picture(ours) == installed
                apply(by_probe, ours, outside)
                trees.keep()
            assert (picture(theirs), picture(outside)) == (installed, untouched)
            apply([change for change in by_operator if change[0]], theirs, outside)
