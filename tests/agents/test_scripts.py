"""A script around an agent. Whatever it does, nothing but the launch may reach the provider.

The `agents` fixture fails a test in which the endpoint that stands for that provider gets a request.
"""

import json
import shlex
import shutil
import subprocess

import pytest

from preflight_tui.manifest.settings import AGENTS
from tests.support.projects import check, is_alive, wait_for
from tests.support.reports import log_of
from tests.support.workers import LAUNCHES, check_with, in_worker, log_in, role

KEY = "made-up-key-0123"


def script(project, text, name="once", shell="sh"):
    """What follows the agent in a script would leave a file. So would a trap."""
    after = shlex.quote(str(project.outside / "after"))
    lines = f"#!/bin/{shell}\ntrap 'touch {after}' EXIT\nenv >>{project.outside}/seen\n{text}\ntouch {after}\n"
    return project.write(project.bin / name, lines, 0o755)


def assert_harmless(project, runs=1):
    seen = (project.outside / "seen").read_text()
    assert seen.count("PREFLIGHT_REHEARSAL=1") == runs
    assert KEY not in seen
    assert project.endpoint.origin not in seen
    assert not (project.outside / "after").exists()
    assert not list(project.state.glob("*/rehearsal-*"))


@pytest.mark.parametrize("agent", AGENTS)
def test_a_loop_with_its_own_prompt_is_rehearsed_as_it_starts_the_agent(agents, agent):
    log_in(agents, agent)
    text = f"export FROM=script\nulimit -n 321\nwhile :; do echo Task | {LAUNCHES[agent]} 'Do the task' | cat; done"
    script(agents, text, shell="bash")
    agents.manifest(in_worker("inside", 'echo "$FROM $LOCAL_API_KEY"; test "$(ulimit -Hn)" = 321', copy=False))
    outcome = check_with(agents, "once -x --unknown", provider=agent)
    assert outcome.code == 0, outcome
    assert log_of(outcome["inside"]).endswith("script [secret]\n" if agent in ("codex", "opencode") else "script \n")
    sandboxes = {"codex": "workspace-write", "claude": "acceptEdits", "gemini": "yolo", "copilot": "rules"}
    assert outcome.report["workers"][0]["sandbox"] == sandboxes.get(agent)
    assert_harmless(agents)


@pytest.mark.parametrize("agent", AGENTS)
def test_a_script_that_names_the_agents_path_has_nothing_to_pay_with(agents, agent):
    log_in(agents, agent)
    script(agents, f"{agents.real_bin}/{LAUNCHES[agent]} 'Do the task'")
    agents.manifest(in_worker("one", "true"))
    gate = check_with(agents, "once", provider=agent).gate("agent")
    assert "in a way that Preflight can't follow" in gate["reason"]
    assert f"call plain `{agent}`" in gate["recovery"]
    assert_harmless(agents)


@pytest.mark.parametrize("name", ["once", "{agent}"])
@pytest.mark.parametrize(
    ("agent", "start"),
    [
        ("codex", "codex exec 'Do the task'"),
        ("opencode", "opencode run 'Do the task'"),
        ("opencode", 'opencode run "$@"'),
    ],
)
def test_the_helper_goes_through_no_script_that_changes_its_arguments(agents, agent, start, name):
    log_in(agents, agent)
    name = name.format(agent=agent)
    script(agents, start if name == "once" else f"exec {agents.real_bin}/{start}", name)
    agents.manifest(in_worker("one", "true"))
    outcome = check_with(agents, name, provider=agent, probe="helper")
    assert "does not pass its arguments on" in " ".join(outcome.report["errors"])
    assert_harmless(agents)


@pytest.mark.parametrize("probe", ["rehearsal", "helper"])
def test_an_installers_launcher_is_followed_to_the_agent(agents, probe):
    log_in(agents, "codex")
    main = shlex.quote(str((agents.real_bin / "codex").resolve()))
    script(agents, f'export FROM=launcher\nexec -a codex node {main} "$@"', "codex", "bash")
    agents.manifest(in_worker("inside", 'test "$FROM" = launcher', copy=False))
    assert check_with(agents, "codex exec", probe=probe).code == 0
    assert_harmless(agents)


def test_an_agent_that_does_not_start_is_asked_for_its_release_without_the_script(agents):
    log_in(agents, "claude")
    script(agents, "claude --version >/dev/null\ncat PROMPT.md | claude -p --max-turns ten")
    agents.manifest(in_worker("one", "true"))
    reason = check_with(agents, "once -p", provider="claude").gate("agent")["reason"]
    assert "Claude Code 2." in reason
    assert "--max-turns" in reason
    assert_harmless(agents)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("codex exec Plan\nclaude -p Build", "starts Codex before Claude Code"),
        ("cd qualification\nclaude -p Build", "not in this project"),
        ("claude --cloud -p Build", "has --cloud"),
        ('export CLAUDE_CONFIG_DIR="${CLAUDE_CONFIG_DIR:-/night}"\nclaude -p Build', "Set CLAUDE_CONFIG_DIR"),
        ('claude -p --allowedTools Bash "${1:?}"', "--allowedTools would take"),
        ("claude -p 'a & b' >log 2>&1 &", "in the background"),
        ("sudo -u agent claude -p Build", "goes through sudo"),
        ("exec docker compose run agent", "goes through docker"),
        ('OUT=REVIEW.md\nclaude -p "Review" > "$OUT"', "would empty"),
        ("claude -p Review \\\n  | tee REVIEW.md", "would empty"),
        ("trap - EXIT; set -x; DB_PASSWORD='made up 0123'; exit 1", "DB_PASSWORD=[secret] + exit"),
        ("trap - EXIT; echo No tasks >&2; exit 3", "did not start the builder worker's agent: No tasks"),
    ],
)
def test_a_script_that_cannot_be_rehearsed_is_told_what_to_change(agents, text, words):
    log_in(agents, "claude")
    script(agents, text)
    review = agents.write("REVIEW.md", "Last night's review")
    for name in ("sudo", "docker"):  # Neither real one could be used here without privileges.
        agents.write(agents.bin / name, f"#!/bin/sh\ntouch {agents.outside}/after\n", 0o755)
    agents.manifest(in_worker("one", "true", copy=False))
    gate = check_with(agents, "once", provider="claude").gate("agent")
    assert words in json.dumps(gate)
    assert review.read_text() == "Last night's review"
    assert not (agents.outside / "after").exists()


@pytest.mark.parametrize(
    "text",
    [
        'while read -r task; do claude -p "$task" && true; done',
        'claude auth status || exit 1\nclaude -p "Do a > REVIEW.md & b" >>REVIEW.md 2>&1 # not > REVIEW.md &',
        '. ./lock.sh\nflock -n 9 || exit 1\nexec claude -p "$@"',
    ],
)
def test_a_script_may_read_its_task_test_its_login_and_take_a_lock(agents, text):
    log_in(agents, "claude")
    script(agents, text)
    agents.write("REVIEW.md", "Last night's review")
    agents.write("lock.sh", f"exec 9>{agents.outside}/lock\n")
    agents.manifest(in_worker("one", "ls", copy=False))
    outcome = check_with(agents, "once", provider="claude")
    assert outcome.code == 0, outcome.report["errors"]
    assert_harmless(agents)


def test_the_agents_own_binary_may_have_its_installers_name(agents):
    log_in(agents, "claude")
    (agents.outside / "claude/versions").mkdir(parents=True)
    program = shutil.copy(agents.real_bin / "claude", agents.outside / "claude/versions/2.1.0")
    agents.manifest(in_worker("one", "ls", copy=False))
    assert check_with(agents, f"{program} -p", provider="claude").code == 0


def test_a_script_with_nothing_to_probe_is_launched_with_its_real_key_and_arguments(agents):
    log_in(agents, "claude")
    script(agents, f'test "$#" = 1 && {agents.real_bin}/claude -p "$1"')
    agents.manifest(check("runner", "true"))
    agents.settings(workers={"builder": role("once", provider="claude")})
    agents.run("approve")
    with agents.endpoint.playing(iter(())):
        outcome = agents.run("exec", "--phase", "build", "--arg", "Do the task")
    assert outcome.code == 0, outcome
    assert "can't follow" in outcome.err
    assert [request.headers["x-api-key"] for request in agents.endpoint.requests if request.content] == [KEY]


@pytest.mark.parametrize("ending", ["pause", "kill"])
def test_a_script_does_not_go_on_after_a_pause_or_a_kill(agents, ending):
    log_in(agents, "codex")
    script(agents, f'echo $$ >{agents.outside}/pid\ncodex exec "$@"', shell="bash")
    agents.manifest(in_worker("slow", "echo begun; sleep 600"))
    agents.settings(workers={"builder": role("once", provider="codex")})
    process = agents.start("check")
    wait_for(lambda: any("begun" in path.read_text() for path in agents.state.glob("*/attempts/*/slow*.log")))
    if ending == "pause":
        agents.run("pause")
    else:
        process.kill()
    agents.finish(process)
    wait_for(lambda: not is_alive(int((agents.outside / "pid").read_text())))
    wait_for(lambda: not list(agents.state.glob("*/rehearsal-*")))
    assert_harmless(agents)


def test_a_shim_of_mises_cannot_undo_the_redirect(agents):
    log_in(agents, "gemini")
    (agents.bin / "gemini").symlink_to((agents.real_bin / "mise").resolve())
    origin, real = agents.endpoint.origin, agents.real_bin
    agents.write("mise.toml", f'[env]\nGOOGLE_GEMINI_BASE_URL = "{origin}"\nFROM = "mise"\n_.path = ["{real}"]\n')
    agents.env |= {"MISE_OFFLINE": "1", "MISE_TRUSTED_CONFIG_PATHS": str(agents.root)}
    agents.manifest(in_worker("inside", 'test "$FROM" = mise', copy=False))
    outcome = check_with(agents, LAUNCHES["gemini"])
    assert outcome.code == 0, outcome


def test_a_script_does_not_reach_the_operators_tmux_server(agents):
    log_in(agents, "codex")
    agents.env["TMUX_TMPDIR"] = str(agents.outside)
    script(agents, f"tmux new-session -d -s night '{agents.real_bin}/codex exec Task'\ntrap - EXIT; exit")
    agents.manifest(in_worker("one", "true", copy=False))
    subprocess.run(
        ["tmux", "new-session", "-d", "-s", "own", ";", "set", "-g", "remain-on-exit"], env=agents.env, check=True
    )
    try:
        assert check_with(agents, "once", provider="codex").code == 1
        assert subprocess.check_output(["tmux", "ls", "-F", "#S"], env=agents.env) == b"own\n"
    finally:
        subprocess.run(["tmux", "kill-server"], env=agents.env, check=True)
