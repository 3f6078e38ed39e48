"""From BLOCKED to READY at the keyboard, through F alone, with nothing granted that is not needed."""

import shlex

import pytest

from tests.support.projects import JAVA_FOR_SHORT_RUNS, check, real_part
from tests.support.terminal import terminal
from tests.support.workers import BIND, NETWORK, builder, in_worker, python_in_worker

WRITER = "codex exec --sandbox workspace-write"


@pytest.fixture
def shop(agents):
    (agents.bin / "uv").symlink_to(real_part(".venv/tools/bin/uv"))
    agents.settle_in()
    return agents


def prepare(project, worker_check, line=WRITER):
    project.manifest(worker_check)
    project.settings(probe="rehearsal", workers={"builder": {"phase": "build", "command": shlex.split(line)}})
    project.share_hashes()


def line_and_env(project):
    role = builder(project)
    return shlex.join(role["command"]), role.get("env", {})


def try_fix(console, *choosing):
    console.verdict_is("BLOCKED")
    console.sees("F Fix")
    console.press("F")
    console.sees("What might help")
    console.press(*choosing, "Enter")


def fix(project, *choosing, arguments=()):
    with terminal(project, size=(80, 24)) as console:
        console.open(*arguments)
        try_fix(console, *choosing)
        console.sees("The proven change", seconds=240)
        shown = console.screen
        console.press("y")
        console.verdict_is("READY")
    return shown


def test_a_loopback_port(shop):
    prepare(shop, python_in_worker("port", BIND))
    assert "builder can then use sockets" in fix(shop)
    assert line_and_env(shop) == (f"{WRITER} {NETWORK}", {})


def test_gos_cache(shop):
    shop.write("go.mod", "module example.test/shop\n\ngo 1.18\n")
    shop.write("shop.go", "package shop\n")
    prepare(shop, check("builds", "go", "build", "./...", execution="worker"))
    fix(shop)
    assert line_and_env(shop) == (WRITER, {"GOCACHE": "{cache}/gocache"})


def test_uvs_cache(shop):
    shop.write("hello.py", "print('hello')\n")
    prepare(shop, check("runs", "uv", "run", "--offline", "--no-project", "hello.py", execution="worker"))
    fix(shop)
    assert line_and_env(shop) == (WRITER, {"UV_CACHE_DIR": "{cache}/uv_cache_dir"})


def test_gradle_needs_two_changes(shop):
    shop.env["JAVA_TOOL_OPTIONS"] = f"-Duser.home={shop.home} {JAVA_FOR_SHORT_RUNS}"
    shop.write("settings.gradle")
    shop.write(".gitignore", ".gradle/\n")
    prepare(shop, check("gradle", "gradle", "--offline", "--no-daemon", "help", execution="worker", copy=False))
    fix(shop)
    assert line_and_env(shop) == (f"{WRITER} {NETWORK}", {"GRADLE_USER_HOME": "{cache}/gradle_user_home"})


def test_staging_in_a_linked_worktree(shop):
    prepare(shop, in_worker("stage", "git add --dry-run -A && git hash-object -w --stdin </dev/null"))
    shop.commit()
    shop.git("worktree", "add", "-q", "../feature")
    main, shop.root = shop.root, shop.root.with_name("feature")
    assert "▲" in fix(shop, "Space")
    assert line_and_env(shop) == (f"{WRITER} --add-dir {main}/.git --add-dir {main}/.git/worktrees/feature", {})


def test_a_tool_lost_to_the_login_shell(shop):
    (shop.home / ".profile").write_text("PATH=/usr/bin:/bin\n")
    prepare(shop, check("tool", "uv", "--version", execution="worker"))
    fix(shop)
    assert line_and_env(shop) == (f"{WRITER} -c allow_login_shell=false", {})


def test_a_command_that_claude_code_would_ask_about(shop):
    shop.claude_config()
    shop.write("Makefile", "test:\n\ttouch $$HOME/tested\n")
    prepare(shop, check("tests", "make", "test", execution="worker"), "claude -p")
    assert "builder can then run the command of tests" in fix(shop)
    assert line_and_env(shop) == ("claude -p --allowedTools 'Bash(make test)' --", {})


def test_a_real_bug_gets_no_change(shop):
    prepare(shop, python_in_worker("bug", "1 / 0"))
    with terminal(shop, size=(80, 24)) as console:
        console.open()
        try_fix(console)
        console.sees("No change", "Nothing helped")
        console.press("y", "Escape")
        console.lacks("No change")
    assert line_and_env(shop) == (WRITER, {})


def test_cancelling_changes_nothing_and_watch_mode_has_no_f(shop):
    prepare(shop, in_worker("slow", f"python3 -c {shlex.quote(BIND)} && sleep 600"))
    with terminal(shop) as console:
        console.open()
        try_fix(console)
        console.sees("◐ with")
        console.press("y", "Escape")
        console.lacks("◐ with")
        console.press("q", "y")
        console.sees("exit=")
        console.open("watch")
        console.sees("READ-ONLY", "RECOVERY")
        console.press("F", "?")
        console.sees("Keys")
        assert "Fix" not in console.screen.splitlines()[-1] and "by trial" not in console.screen
    assert line_and_env(shop) == (WRITER, {})
    assert not list(shop.state.glob("*/*.tmp"))


@pytest.mark.parametrize("agent", ["codex", "opencode", "claude"])
def test_the_demo_needs_one_agent_and_no_login(agents, agent):
    (agents.codex_home / "config.toml").unlink()
    (agents.opencode_home / "opencode.json").unlink()
    for program in (agent, "node"):
        (agents.bin / program).symlink_to(agents.real_bin / program)
    agents.env["PATH"] = agents.env["PATH"].replace(f"{agents.real_bin}:", "")
    agents.root = agents.outside / "demo"
    agents.root.mkdir()
    agents.share_hashes()
    fix(agents, arguments=["demo", agents.root])
    assert line_and_env(agents)[0].startswith(agent)
