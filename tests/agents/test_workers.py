"""Reading a command line, and what blocks before any probe."""

import os

import pytest

from tests.support.agents import install_wrapper
from tests.support.projects import check
from tests.support.workers import check_with, in_worker, prober, worker


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("codex exec -s read-only", "codex exec --sandbox=read-only 'Fix it' --json -o out.txt"),
        ("codex exec -s read-only", "codex -sread-only exec -"),
        ("codex exec", "codex exec -- --yolo"),
        ("codex exec", "codex exec 'Resume the work; use --yolo'"),
        ("codex exec", "codex exec --output-schema --yolo"),
        ("opencode run -m a/b", "opencode run --format json --model=a/b --title night Fix it"),
    ],
)
def test_the_prompt_and_the_output_make_no_other_worker(one, other):
    assert worker(one).id == worker(other).id
    assert worker(one).but(rehearsed=None) == worker(other).but(rehearsed=None)


@pytest.mark.parametrize(
    ("line", "refused"),
    [
        ("codex exec Fix --trust", "--trust"),
        ("codex exec --remote=ws://127.0.0.1:1", "--remote"),
        ("codex cloud exec", "cloud"),
        ("opencode run --attach http://127.0.0.1:1", "--attach"),
        ("opencode run --command review", "--command"),
        ("opencode run --auto=false", "--auto=false"),
        ("opencode run --auto false", "--auto false"),
        ("opencode serve", "serve"),
    ],
)
def test_what_may_change_permissions_is_refused(line, refused):
    assert worker(line).refused == (refused,)


@pytest.mark.parametrize("name", ["codex", "opencode"])
def test_the_native_binary_is_bound_through_any_shim(agents, name):
    def natives():
        paths = [path for path in prober(agents, name).files() if path.endswith((name, f"{name}.exe"))]
        return {path for path in paths if os.path.isfile(path) and os.path.getsize(path) > 10**7}

    direct = natives()
    install_wrapper(agents, name)
    assert direct
    assert direct <= natives()


def test_a_worker_check_with_no_worker_blocks(agents):
    agents.manifest(in_worker("ok", "true"))
    entry = agents.check()["ok"]
    assert (entry["status"], entry["probes"]) == ("BLOCKED", [])
    assert "workers:" in " ".join(entry["next_steps"])


def test_a_command_provider_is_admitted_only_without_worker_checks(agents):
    agents.manifest(check("runner", "true"))
    assert check_with(agents, "sh agent.sh").code == 0
    agents.manifest(check("runner", "true"), in_worker("ok", "true"))
    outcome = check_with(agents, "sh agent.sh")
    assert (outcome.code, outcome["runner"]["status"], outcome["ok"]["probes"]) == (1, "READY", [])
    assert "execution: runner" in outcome.gate("worker")["recovery"]


def test_a_missing_agent_blocks_and_names_the_way_without_one(agents):
    agents.manifest(in_worker("ok", "true"))
    entry = check_with(agents, "tools/codex exec").gate("agent")
    assert "not found" in entry["reason"]
    assert "--execution runner" in entry["recovery"]


@pytest.mark.parametrize("line", ["codex exec -C sub", "opencode run --dir sub", "opencode sub"])
def test_a_directory_flag_that_points_elsewhere_blocks_even_runner_checks(agents, line):
    agents.write("sub/file")
    agents.manifest(check("runner", "true"))
    outcome = check_with(agents, line)
    assert outcome.code == 1
    assert "preflight -C sub" in outcome.out


def test_a_directory_flag_may_name_the_project(agents):
    (link := agents.outside / "link").symlink_to(agents.root)
    agents.settle_in()
    agents.manifest(in_worker("ok", "true"))
    assert check_with(agents, f"codex exec --cd {link}").code == 0
