import os

import pytest

from tests.support.in_process import in_copy
from tests.support.projects import check, contents
from tests.support.reports import log_of, statuses


def test_it_holds_the_work_in_progress(shop):
    for name in ("edited", "deleted", "forced.log", "was-file", "was-folder/x"):
        shop.write(name, "old\n")
    shop.commit()
    shop.write(".gitignore", "*.log\n")
    shop.write("edited", "new\n")
    shop.write("tool", "#!/bin/sh\necho ran\n", 0o755)
    shop.write("ignored.log")
    for name in ("deleted", "was-file", "was-folder/x"):
        (shop.root / name).unlink()
    (shop.root / "was-folder").rmdir()
    shop.write("was-folder")
    shop.write("was-file/y")
    listing = in_copy(shop, "cat edited; ./tool; LC_ALL=C ls -p").split()
    assert listing == ["new", "ran", "edited", "forced.log", "qualification/", "tool", "was-file/", "was-folder"]


@pytest.mark.parametrize("name", ["é.txt", 'a"b.txt', "two\nlines", "-rf", "HEAD"])
def test_odd_names_are_copied_and_bound(shop, name):
    shop.write(name, "good")
    shop.manifest(check("a", "grep", "good", f"./{name}", reuse=True))
    shop.commit()
    assert shop.check().code == 0
    shop.write(name, "bad")
    entry = shop.check()["a"]
    assert entry["ran_because"] == ["source changed: " + name.replace("\n", "\\n")]
    assert statuses(entry) == ["BLOCKED", "BLOCKED"]


def test_no_symlink_leads_a_write_back_to_the_workspace(shop):
    shop.write(".gitignore", "out/*.tmp\n")
    shop.write("out/keep")
    (shop.outside / "detour").symlink_to(shop.root / "out")
    links = {"near": "out", "absolute": shop.root / "out", "round": "../shop/out", "far": shop.outside / "detour"}
    for name, target in links.items():
        (shop.root / name).symlink_to(target)
    assert len(in_copy(shop, "for n in near absolute round far; do touch $n/$n.tmp; done; ls out").split()) == 5
    assert os.listdir(shop.root / "out") == ["keep"]


def test_symlinks_that_lead_outside_or_nowhere_are_kept(shop):
    (shop.outside / "shared").write_text("shared\n")
    (shop.root / "up").symlink_to("../outside/shared")
    (shop.root / "broken").symlink_to("nowhere")
    (shop.root / "loop").symlink_to("loop")
    assert in_copy(shop, "cat up; readlink broken") == "shared\nnowhere\n"


def test_a_symlink_through_an_ignored_one_is_broken_in_the_copy(shop):
    shop.write(".gitignore", "local\n")
    (shop.root / "local").symlink_to(shop.home)
    (shop.root / "data").symlink_to(shop.root / "local")
    shop.manifest(check("a", "test", "-d", "data"))
    assert statuses(shop.check()["a"]) == ["READY", "BLOCKED"]


def test_dependency_folders_and_links_are_there_and_survive(shop):
    names = ["node_modules/x", "web/node_modules/x", "venv/x", "vendor/x", "third/cache/x", "third/y.bin"]
    shop.write(".gitignore", "node_modules/\nvenv/\nvendor/\ncache/\n*.bin\n")
    for name in (*names, "web/index.js", "third/source"):
        shop.write(name, "1")
    shop.settings(link=["third"])
    script = (
        f"cat {' '.join(names)}; test ! -L third; test ! -L third/source; git status --porcelain --ignored=no -uall"
    )
    output = in_copy(shop, script)
    assert output.startswith("1" * len(names))
    assert "node_modules" not in output
    assert all((shop.root / name).exists() for name in names)


def test_git_in_the_copy_sees_the_copy_and_leaves_the_repository_alone(shop):
    shop.write("app.py", "old")
    shop.commit()
    shop.git("tag", "v1")
    shop.write("app.py", "new")
    before = contents(shop.root / ".git")
    script = 'test "$(git rev-parse --show-toplevel)" = "$PWD"; git describe --tags; git rev-parse HEAD'
    output = in_copy(shop, f"{script}; git diff --name-only; git add -A; git branch other")
    assert output == f"v1\n{shop.git('rev-parse', 'HEAD')}app.py\n"
    assert contents(shop.root / ".git") == before
    assert ".preflight" not in shop.git("status", "--porcelain")


def test_the_copy_has_the_remotes_head_and_the_local_configuration(shop):
    shop.commit()
    shop.git("update-ref", "refs/remotes/origin/main", "HEAD")
    shop.git("symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/main")
    shop.git("config", 'shop.a "b".c.note', 'one\\two "three" ; #\nfour')
    shop.git("config", "core.hooksPath", str(shop.root / ".git/hooks"))
    read = "git symbolic-ref refs/remotes/origin/HEAD; git rev-parse origin/HEAD; git config --local --get-regexp ^shop"
    expected = f"refs/remotes/origin/main\n{shop.git('rev-parse', 'HEAD')}{shop.git('config', '--get-regexp', '^shop')}"
    before = contents(shop.root / ".git")
    assert in_copy(shop, f"{read}; git config --local shop.added yes") == expected
    assert in_copy(shop, "git config core.hooksPath") == f"{shop.root}/.preflight/0/shop/.git/hooks\n"
    assert contents(shop.root / ".git") == before


@pytest.mark.parametrize("is_linked", [False, True], ids=["main checkout", "linked worktree"])
def test_git_answers_in_the_copy_as_in_the_workspace(shop, is_linked):
    shop.write(".git/info/attributes", "*.txt text eol=crlf\n")
    shop.write("notes.txt", "one\r\n")
    shop.write("far/away")
    shop.write("hook", "#!/bin/sh\necho hooked\n", 0o755)
    (shop.root / ".git/hooks/pre-commit").symlink_to(shop.root / "hook")
    shop.write(shop.home / ".gitconfig", f'[includeIf "gitdir:{shop.root}/.git{"/" * is_linked}"]\npath = work\n')
    shop.write(shop.home / "work", "[user]\nemail = work@example.invalid\n")
    shop.commit()
    shop.git("clone", "-q", "--bare", ".", "../upstream")
    shop.git("remote", "add", "origin", "../upstream")
    if is_linked:
        shop.git("worktree", "add", "-q", "../tree")
        shop.write(".git/CHERRY_PICK_HEAD", shop.git("rev-parse", "HEAD"))  # this is the main checkout's alone
        shop = shop.beside("tree")
    shop.write("notes.txt", "two\r\n")
    shop.git("stash", "-q")
    shop.git("fetch", "-q", "origin", "main")
    shop.git("sparse-checkout", "set", "qualification")
    shop.write(shop.git("rev-parse", "--git-path", "filter/key").strip(), "as git-crypt keeps one\n")
    questions = (
        "git diff --exit-code; git check-attr eol notes.txt; git stash list; git reflog -1; git rev-parse FETCH_HEAD; "
        "git sparse-checkout list; git ls-remote origin; git config user.email; git hook run pre-commit 2>&1; "
        'cat "$(git rev-parse --git-path filter/key)"; git rev-parse -q --verify CHERRY_PICK_HEAD || echo none'
    )
    expected = shop.output("sh", "-ec", questions)
    assert in_copy(shop, f"{questions}; echo harm >> .git/hooks/pre-commit") == expected
    assert shop.git("diff") == ""


def test_a_git_hooks_variables_do_not_lead_back(shop):
    shop.commit()
    shop.env |= {"GIT_DIR": str(shop.root / ".git"), "GIT_INDEX_FILE": str(shop.root / ".git/index")}
    assert "/.preflight/" in in_copy(shop, "git rev-parse --absolute-git-dir")


def test_a_submodule_is_copied_and_bound(shop):
    library = shop.at(shop.outside / "library")
    library.git("init", "-q")
    library.write("lib.py", "one\n")
    library.commit()
    shop.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library.root), "lib")
    shop.commit()
    output = in_copy(shop, "cat lib/lib.py; git -C lib rev-parse HEAD; git -C lib rev-parse --show-toplevel")
    assert output.startswith(f"one\n{library.git('rev-parse', 'HEAD')}{shop.root}/.preflight/")
    shop.write("lib/lib.py", "two\n")
    assert shop.check()["a"]["ran_because"] == ["source changed: lib/lib.py"]
    shop.git("submodule", "deinit", "-f", "lib")
    assert statuses(shop.check()["a"]) == ["READY", "BLOCKED"]


def test_a_project_in_a_subfolder_with_a_space(shop):
    shop.write("shared.txt", "shared\n")
    app = shop.at(shop.root / "packages/my app")
    assert in_copy(app, 'basename "$PWD"; cat ../../shared.txt') == "my app\nshared\n"
    shop.write("shared.txt", "other\n")
    assert app.check()["a"]["ran_because"] == ["source changed: ../../shared.txt"]


@pytest.mark.parametrize("is_repository", [False, True])
def test_a_neighbour_is_reached_by_its_relative_path_and_bound(shop, is_repository):
    common = shop.beside("libraries/common")
    common.write("lib.py", "one\n")
    if is_repository:
        common.git("init", "-q")
        common.write(".gitignore", "build/\n")
    app = shop.beside("apps/web")
    app.git("init", "-q")
    app.write("requirements.txt", "-e ../../libraries/common\n")
    app.manifest(check("a", "grep", ".", "../../libraries/common/lib.py", reuse=True))
    assert log_of(app.check()["a"], "copy") == "one\n"
    common.write("build/lib.o")
    assert app.check()["a"]["reused"]
    common.write("lib.py", "two\n")
    assert app.check()["a"]["ran_because"] == ["neighbours changed: ../../libraries/common/lib.py"]


def test_a_neighbour_that_is_a_symlink_into_the_workspace_leads_into_the_copy(shop):
    shop.write(".gitignore", "*.tmp\n")
    shop.write("lib/code.py")
    shop.write("requirements.txt", "-e ../alias\n")
    (shop.root.parent / "alias").symlink_to(shop.root / "lib")
    assert in_copy(shop, "touch ../alias/new.tmp; ls lib").split() == ["code.py", "new.tmp"]
    assert os.listdir(shop.root / "lib") == ["code.py"]


def test_a_linked_worktree_is_its_own_source(shop):
    shop.commit()
    shop.git("worktree", "add", "-q", "trees/one")
    tree = shop.at(shop.root / "trees/one")
    tree.write("mine", "mine\n")
    assert in_copy(tree, "cat mine; git branch --show-current") == "mine\none\n"
    assert in_copy(shop, "ls") == "qualification\n"
    assert len(shop.git("worktree", "list").splitlines()) == 2


def test_a_project_that_its_repository_ignores_is_told_so(shop):
    shop.write(".gitignore", "app/\n")
    app = shop.at(shop.root / "app")
    app.manifest(check("a", "true"))
    assert "ignores the whole project" in app.check()["a"]["reason"]


def test_a_path_that_would_split_pythonpath_blocks(shop):
    app = shop.at(shop.root / "12:30")
    app.manifest(check("a", "true"))
    assert "PYTHONPATH" in app.check()["a"]["reason"]


def test_a_copy_is_removed_however_deep_a_probe_made_it(shop):
    shop.write(".gitignore", "d/\n")
    in_copy(shop, f"mkdir -p {'d/' * 1100}")
    assert shop.copies() == []


def test_modes_are_copied_whatever_the_umask(shop):
    modes = {"shared": 0o666, "frozen": 0o444, "private": 0o600, "setgid": 0o2755}
    for name, mode in modes.items():
        shop.write(name, "x", mode)
    umask = os.umask(0o027)
    try:
        listing = in_copy(shop, f"for name in {' '.join(modes)}; do ls -l $name | cut -c1-10; done")
    finally:
        os.umask(umask)
    assert listing.split() == ["-rw-rw-rw-", "-r--r--r--", "-rw-------", "-rwxr-sr-x"]


@pytest.mark.slow
def test_pytest_never_collects_the_copy(shop):
    shop.write("pytest.ini", "[pytest]\nnorecursedirs = build\n")
    shop.write("test_shop.py", "def test_one(): pass\n")
    shop.manifest(check("a", "{python}", "-m", "pytest", "--collect-only", "-q"))
    left = shop.write(".preflight/copy-killed.tmp/source/shop/test_shop.py", "def test_one(): pass\n")
    entry = shop.check(env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})["a"]
    assert entry["status"] == "READY"
    assert all("1 test collected" in log_of(entry, context) for context in ("workspace", "copy"))
    assert not left.exists()
