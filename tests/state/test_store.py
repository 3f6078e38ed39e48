"""Where state lives, and what happens when it can't be written."""

import ctypes
import os
import resource
from functools import partial

import pytest

from tests.support.projects import check, shell


def fill_disk_at(size):
    return partial(resource.setrlimit, resource.RLIMIT_FSIZE, (size, size))


def obey_permissions():
    """Root ignores modes unless it gives up CAP_DAC_OVERRIDE and CAP_DAC_READ_SEARCH."""
    for capability in (1, 2) if os.geteuid() == 0 else ():
        assert ctypes.CDLL(None).prctl(24, capability, 0, 0, 0) == 0  # PR_CAPBSET_DROP


def test_the_flag_outranks_the_variable_which_outranks_the_default(shop):
    shop.manifest(check("a", "true"))
    shop.run("approve", "--state-dir", shop.outside / "flag")
    assert not shop.state.exists()
    shop.run("approve")
    assert shop.store.stat().st_mode & 0o777 == 0o700
    assert not list(shop.home.iterdir())
    shop.run("approve", env={"PREFLIGHT_STATE_DIR": ""})
    assert len(list(shop.outside.rglob("approval.json"))) == 3


def test_state_may_not_lie_in_the_repository(shop):
    app = shop.at(shop.root / "app")
    app.manifest(check("a", "true"))
    for inside in ("state", "../state"):
        outcome = app.run("check", "--state-dir", inside)
        assert outcome.code == 2
        assert "--state-dir a folder outside" in outcome.err
    assert not list(shop.root.rglob("state"))


@pytest.mark.parametrize(
    ("size", "script", "named"),
    [
        (0, "true", "approval.json"),
        (3_000, "true", "/state/"),
        (100_000, "head -c 200000 /dev/zero", "workspace.log"),
    ],
    ids=["approval", "journal", "log"],
)
def test_a_full_disk_gives_no_verdict_and_the_next_attempt_works(shop, size, script, named):
    shop.manifest(shell("a", script))
    outcome = shop.run("check", "--json", preexec_fn=fill_disk_at(size))
    assert outcome.code == 2
    assert named in outcome.report["errors"][0]
    assert shop.status().code == 3
    assert shop.copies() == []
    assert shop.check().code == 0


@pytest.mark.parametrize("size", [0, 1_000, 3_000])
def test_a_full_disk_launches_nothing_even_where_all_could_be_reused(shop, size):
    shop.manifest(check("a", "true"))
    shop.check()
    launch = ["exec", "--phase", "build", "--", "echo", "launched"]
    refused = shop.run(*launch, preexec_fn=fill_disk_at(size))
    assert (refused.code, refused.out) == (125, "")
    assert str(shop.store) in refused.err
    assert shop.run(*launch).out == "launched\n"


def test_a_read_only_state_directory_gives_no_verdict_and_no_launch(shop):
    shop.manifest(check("a", "true"))
    shop.check()
    paths = [shop.store, *shop.store.rglob("*")]
    for path in paths:
        path.chmod(0o500)
    outcome = shop.run("check", preexec_fn=obey_permissions)
    launch = shop.run("exec", "--phase", "build", "--", "echo", "launched", preexec_fn=obey_permissions)
    assert (outcome.code, launch.code, launch.out) == (2, 125, "")
    assert str(shop.store) in outcome.err
    assert str(shop.store) in launch.err
    for path in paths:
        path.chmod(0o700)
    assert shop.check().code == 0


def test_a_copy_that_a_probe_locked_is_still_removed(shop):
    shop.write(".gitignore", "cache/\n")
    shared = shop.at(shop.outside).write("shared", mode=0o444)
    lock = f"mkdir -p cache/a; ln '{shared}' cache/a/b; chmod 0 cache/a cache"
    shop.manifest(shell("a", f"case $PWD in */.preflight/*) {lock};; esac"))
    assert shop.run("check", preexec_fn=obey_permissions).code == 0
    assert shop.copies() == []
    assert shared.stat().st_mode & 0o777 == 0o444


def test_source_that_cannot_be_read_blocks_by_name(shop):
    shop.manifest(check("a", "true"))
    shop.write("locked", "x", 0)
    assert "locked can't be read" in shop.run("check", "--json", preexec_fn=obey_permissions)["a"]["reason"]
