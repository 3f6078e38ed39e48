import hashlib

import pytest

from tests.support.visual_task import LFS_POINTER

PIN = {
    "path": "data/seed.txt",
    "type": "file",
    "mode": "0644",
    "size": 4,
    "sha256": hashlib.sha256(b"seed").hexdigest(),
}


@pytest.fixture
def seed(shop):
    shop.manifest(shop.counted("a"), inputs=[PIN])
    return shop.write(PIN["path"], "seed", 0o644)


def _to_symlink(path):
    path.symlink_to(path.rename(path.with_name("real")))


def test_an_intact_input_is_ready(shop, seed):
    assert (shop.check().code, shop.probes()) == (0, ["a", "a"])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.unlink(), "is missing"),
        (lambda path: (path.unlink(), path.mkdir()), "is not a regular file"),
        (_to_symlink, "is not a regular file: it is a symlink"),
        (lambda path: _to_symlink(path.parent), "is not a regular file: it is behind a symlink"),
        (lambda path: path.chmod(0o755), "changed: mode expected 0644, found 0755"),
        (
            lambda path: path.write_text("weed"),
            f"changed: sha256 expected {PIN['sha256']}, found {hashlib.sha256(b'weed').hexdigest()}",
        ),
    ],
    ids=["missing", "folder", "symlink", "parent symlink", "mode", "content"],
)
def test_a_wrong_input_blocks_every_phase_and_runs_no_probe(shop, seed, damage, message):
    damage(seed)
    outcome = shop.check()
    assert (outcome.code, shop.probes()) == (1, [])
    assert [phase["errors"] for phase in outcome.report["phases"].values()] == [[f"input data/seed.txt {message}"]] * 3


def test_an_ignored_input_blocks_before_any_probe(shop, seed):
    shop.write(".gitignore", "data/\n")
    outcome = shop.check()
    assert (outcome.code, shop.probes()) == (1, [])
    assert "ignored by Git" in outcome.report["errors"][0]
    assert shop.check("--only", "a").code == 1
    shop.git("add", "-f", PIN["path"])
    assert shop.check().code == 0


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_git_lfs_pointer_is_to_be_pulled_and_never_pinned(shop, seed, line_end):
    shop.write(PIN["path"], LFS_POINTER.replace("\n", line_end))
    outcome = shop.check()
    assert outcome.report["errors"] == ["input data/seed.txt is a Git LFS pointer, not the file's content"]
    assert "`git lfs pull`" in outcome.out and "preflight pin" not in outcome.out


def test_missing_runtime_files_are_all_named_and_run_no_probe(shop):
    browser = shop.outside / "browser"
    shop.manifest(shop.counted("a"), runtime_files=[str(browser), "qualification"])
    outcome = shop.check()
    assert (outcome.code, shop.probes()) == (1, [])
    assert outcome.report["errors"] == [
        f"runtime file {browser} is missing",
        "runtime file qualification is not a regular file",
    ]
