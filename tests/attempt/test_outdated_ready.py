"""Changes after which an earlier READY must not launch anything, even with `reuse: true`."""

from functools import partial

import pytest

from tests.support import projects as support
from tests.support.projects import PREFLIGHT, release

shell = partial(support.shell, reuse=True)


def launches(project, **options):
    return project.run("exec", "--phase", "build", "--", "true", **options).code == 0


def in_shell(project, script, *wrapper):
    command = [*wrapper, "sh", "-c", f"preflight() {{ '{PREFLIGHT}' \"$@\"; }}; {script}"]
    return project.call(*command)


@pytest.mark.parametrize("name", ["SSH_HOST", "TERMS_URL", "TMUX_TARGET", "VSCODE_EXTENSION"])
def test_a_variable_that_only_looks_like_a_terminals_is_bound(project, name):
    project.manifest(shell("a", f'test "${name}" = good'))
    assert project.check(env={name: "good"}).code == 0
    assert not launches(project, env={name: "bad"})


def test_another_terminal_reuses(shop):
    shop.manifest(shop.counted("a", reuse=True))
    shop.check(env={"TERM": "xterm", "SSH_TTY": "/dev/pts/1", "TMUX_PANE": "%1"})
    assert shop.check(env={"TERM": "screen", "SSH_TTY": "/dev/pts/2"})["a"]["reused"]


@pytest.mark.parametrize(
    ("script", "change"),
    [
        ("! git ls-files --error-unmatch notes.txt", ["add", "notes.txt"]),
        ("! git ls-files --error-unmatch notes.txt", ["add", "--intent-to-add", "notes.txt"]),
        ("git diff --cached --quiet", ["add", "tracked"]),
        ("git ls-files -v | grep '^H tracked'", ["update-index", "--assume-unchanged", "tracked"]),
    ],
)
def test_the_git_index_is_bound(project, script, change):
    project.manifest(shell("a", script))
    project.write("tracked", "1")
    project.commit()
    project.write("tracked", "2")
    project.write("notes.txt")
    assert project.check().code == 0
    project.git(*change)
    assert project.status()["a"]["changed_since"] == ["Git index changed"]
    assert not launches(project)


def test_a_refreshed_index_changes_nothing(shop):
    shop.manifest(shop.counted("a", reuse=True))
    tracked = shop.write("tracked")
    shop.commit()
    shop.check()
    tracked.touch()
    shop.git("update-index", "--really-refresh")
    assert shop.check()["a"]["reused"]


def test_a_check_may_stage_files_but_is_then_not_reused(shop):
    shop.manifest(shell("stage", "git add -A"))
    assert shop.check().code == 0
    shop.git("rm", "-rq", "--cached", ".")
    assert not shop.check()["stage"]["reused"]


@pytest.mark.parametrize("name", [".env", "apps/web/.env.local", "only-this/.env"])
def test_an_ignored_env_file_is_bound_at_any_depth(project, name):
    project.write(".gitignore", ".env*\n")
    project.write("apps/web/index.js")
    path = project.write(name, "good")
    project.manifest(shell("a", f"grep good '{path}'"))
    assert project.check().code == 0
    path.write_text("bad")
    assert project.status()["a"]["changed_since"] == [f".env files changed: {name}"]
    assert not launches(project)


@pytest.mark.slow
def test_a_file_that_once_took_our_output_is_source_when_others_write_to_it(project):
    project.manifest(shell("a", "! grep -s FORBIDDEN NOTES.md"))
    assert in_shell(project, "preflight check > NOTES.md && preflight status").code == 0
    assert in_shell(project, "preflight check >> NOTES.md").code == 0
    assert project.check()["a"]["reused"]
    project.write("NOTES.md", "FORBIDDEN")
    assert project.status()["a"]["changed_since"] == ["source changed: NOTES.md"]
    assert in_shell(project, "preflight exec --phase build -- true 2>> NOTES.md").code == 125


def test_git_clean_during_a_copy_probe_blocks_and_git_never_sees_the_copy(shop):
    shop.manifest(shop.held("a", "copy", reuse=True))
    shop.commit()
    exclude = shop.write(".git/info/exclude", "mine")
    running = shop.start("check", "--json")
    shop.pid_of("a")
    shop.git("clean", "-xfd")
    shop.git("add", "-A")
    assert shop.git("status", "--porcelain") == ""
    release(shop)
    outcome = shop.finish(running)
    assert outcome.code == 1
    assert ".preflight/.gitignore" in outcome["a"]["reason"]
    assert "git clean" in outcome["a"]["next_steps"][-1]
    assert exclude.read_text() == "mine"
    assert not shop.check()["a"]["reused"]


def on_small_disk(project, folder, script):
    """Run a script in which `fill` leaves that many KiB free on a disk of 2 MiB, mounted at `folder`."""
    folder.mkdir(exist_ok=True)
    mount = f"mount -t tmpfs -o size=2m none '{folder}'"
    fill = f"fill() {{ cat /dev/zero > '{folder}/full'; truncate -s -$1K '{folder}/full'; }}"
    return in_shell(project, f"{mount}; {fill}; {script}", "unshare", "--map-root-user", "--mount")


LAUNCH = "preflight status > /dev/null; echo $?; preflight exec --phase build -- true; echo $?"


@pytest.mark.real_parts
def test_a_full_temporary_folder_blocks_by_name(project):
    project.manifest(shell("a", "true"))
    folder = project.env["TMPDIR"] = project.outside / "tmp"
    outcome = on_small_disk(project, folder, f"preflight check > /dev/null; echo $?; fill 0; {LAUNCH}")
    assert outcome.out.split() == ["0", "3", "125"]
    assert f"there is no room for temporary files in {folder}" in outcome.err


@pytest.mark.real_parts
def test_a_copy_that_would_not_fit_blocks_by_name(project):
    project.manifest(shell("a", "true"))
    project.write("large", bytes(500_000))
    disk = project.outside / "disk"
    first = f"cp -a . '{disk}/shop'; cd '{disk}/shop'; preflight check > /dev/null; echo $?"
    outcome = on_small_disk(project, disk, f"{first}; fill 200; {LAUNCH}")
    assert outcome.out.split() == ["0", "3", "125"]
    assert f"the source copy can't be made in {disk}/shop/.preflight: No space left on device" in outcome.err


def test_a_program_that_appears_on_path_during_the_probes_is_not_launched(project):
    early = project.outside / "early"
    early.mkdir()
    project.env["PATH"] = f"{early}:{project.env['PATH']}"
    project.manifest(shell("a", f"cp /bin/echo '{early}/true'"))
    project.run("approve")
    outcome = project.run("exec", "--phase", "build", "--", "true")
    assert (outcome.code, outcome.out) == (125, "")
    assert f"the worker's program became {early}/true" in outcome.err


def test_a_program_that_is_not_executable_is_refused_before_any_probe(shop):
    shop.manifest(shop.counted("a", reuse=True))
    shop.run("approve")
    shop.write("agent", "#!/bin/sh", 0o644)
    outcome = shop.finish(shop.start("exec", "--phase", "build", "--", "./agent"))
    assert (outcome.code, shop.probes()) == (125, [])
    assert "is not an executable file" in outcome.err
