import hashlib
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.agents import install_wrapper
from tests.support.projects import EXEC, MANIFEST, PREFLIGHT, check, shell, wait_for
from tests.support.workers import NETWORK, in_worker, role


def refused(project, *arguments, **options):
    """The outcome and the report of a launch that must not start."""
    path = project.outside / "report.json"
    outcome = project.run(*EXEC, "--report", path, *arguments, **options)
    report = json.loads(path.read_text())
    assert (outcome.code, outcome.out, report["launched"]) == (125, "", False), outcome
    return outcome, report


def test_the_command_has_its_streams_and_status(agents, codex):
    arguments = ("--arg", "--", "--arg", "--json and\nmore")
    outcome = agents.run(*EXEC, *arguments, input="the prompt\n", env={"AGENT_EXIT": "7"})
    assert (outcome.code, outcome.out) == (7, "agent out\n")
    assert outcome.err.endswith("agent err\n")
    [launch] = codex.launches
    assert launch["argv"] == ["exec", "-s", "workspace-write", "--", "--json and\nmore"]
    assert (launch["stdin"], launch["cwd"]) == ("the prompt\n", str(agents.root))
    [record] = agents.launches()
    assert (record["role"], record["status"], record["pid"]) == ("builder", "ended", launch["pid"])


def test_the_command_inherits_descriptors_and_ordinary_signals_but_no_lock(agents):
    agents.manifest(check("ok", "true"))
    agents.run("approve")
    reader, writer = os.pipe()
    script = f"echo own >/dev/fd/{writer}; preflight check --force >/dev/null 2>&1 && kill -PIPE $$"
    command = [PREFLIGHT, *EXEC, "--report", f"/dev/fd/{writer}", "--", "sh", "-c", script]
    with open(reader) as pipe:
        process = subprocess.run(command, cwd=agents.root, env=agents.env, pass_fds=[writer], check=False)
        os.close(writer)
        text = pipe.read()
    assert process.returncode == -signal.SIGPIPE
    assert json.loads(text.removesuffix("own\n"))["launched"]


def test_each_launch_has_a_hand_off_of_its_own(agents, codex):
    report = agents.outside / "report.json"
    for _ in range(2):
        assert agents.run(*EXEC, "--arg", "Read {handoff}.", "--report", report).code == 0
    first, second = (Path(launch["env"]["PREFLIGHT_HANDOFF"]) for launch in codex.launches)
    assert first != second and first.exists()
    assert second.is_relative_to(agents.root / ".preflight")
    assert codex.launches[1]["argv"][-1] == f"Read {second}."
    handoff, report = json.loads(second.read_text()), json.loads(report.read_text())
    receipt = Path(report["phases"]["build"]["receipt"]).read_bytes()
    assert (report["launched"], report["cause"], handoff["phase"], handoff["role"]) == (True, None, "build", "builder")
    assert (handoff["receipt_sha256"], handoff["design"]) == (hashlib.sha256(receipt).hexdigest(), [])
    assert ".preflight" not in agents.git("status", "--short")


def test_blocked(agents, codex):
    (agents.root / "ready").unlink()
    outcome, report = refused(agents)
    assert (report["cause"], report["checks"][0]["status"], codex.launches) == ("blocked", "BLOCKED", [])
    assert "Mend ready." in outcome.err
    agents.write("ready")
    assert "Start it again" in repr(agents.run("resume"))
    assert codex.launches == []


def test_a_bare_prompt_is_pointed_to_its_flag(project):
    outcome = project.run(*EXEC, "Add the cart page")
    assert outcome.code == 125
    assert "Give a prompt with --arg" in outcome.err


def test_an_unapproved_launch_is_not_shown_with_later_results(agents):
    agents.manifest(in_worker("can-write", "mkdir made && rmdir made"))
    agents.settings(workers={"builder": {"phase": "build", "command": ["codex", "exec", "-s", "read-only"]}})
    agents.settle_in()
    assert refused(agents)[1]["cause"] == "unapproved"
    assert agents.run("check").code == 1
    agents.settings(workers={"builder": {"phase": "build", "command": ["codex", "exec", "-s", "workspace-write"]}})
    outcome = agents.run("check", "--approve")
    assert (outcome.code, outcome.out.count("can-write")) == (0, 1), outcome


def test_paused(agents, codex):
    agents.run("pause")
    assert (refused(agents)[1]["cause"], codex.calls) == ("paused", [])


def test_it_approves_neither_a_first_use_nor_a_change(agents):
    codex = install_wrapper(agents, "codex")
    agents.manifest(in_worker("ok", "false"))
    assert refused(agents, "--", "codex", "exec")[1]["cause"] == "unapproved"
    agents.run("approve")
    agents.manifest(in_worker("ok", "true"))
    assert refused(agents, "--", "codex", "exec")[1]["cause"] == "unapproved"
    assert codex.calls == []


def test_a_worktree_has_its_main_checkouts_approval_and_pause(agents, codex):
    agents.commit()
    tree = agents.worktree("tree")
    approved = (tree.root / MANIFEST).read_text()
    tree.manifest(in_worker("ready", "true"))
    assert (refused(tree)[1]["cause"], codex.calls) == ("unapproved", [])
    tree.write(MANIFEST, approved)
    assert tree.run(*EXEC).code == 0
    agents.run("pause")
    assert refused(tree)[1]["cause"] == "paused"
    assert [launch["cwd"] for launch in codex.launches] == [str(tree.root)]


def test_it_is_admitted_for_its_own_command_and_not_the_roles(agents, codex):
    assert agents.check().code == 0
    assert refused(agents, "--", "codex", "exec", "-s", "read-only")[1]["cause"] == "blocked"
    assert "--add-new" in refused(agents, "--arg", "--add-new")[0].err
    assert "preflight -C" in refused(agents, "--arg=-C", "--arg", "..")[0].err
    assert codex.launches == []
    assert agents.status().report["phases"]["build"]["status"] == "READY"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "several roles"),
        (("--role", "planner"), "planning phase"),
        (("--role", "nobody"), "no worker nobody"),
        (("--role", "../x", "--", "true"), "may hold only"),
        (("--role", "one", "--", "no-such-agent"), "no-such-agent"),
        (("--role", "one", "--", "./notes.txt"), "is not an executable file"),
    ],
)
def test_an_order_that_cannot_be_carried_out_is_invalid(agents, arguments, message):
    agents.write("notes.txt")
    agents.manifest(check("ok", "true"))
    agents.settings(workers={"one": role("true"), "two": role("true"), "planner": role("true", phase="planning")})
    agents.run("approve")
    outcome, report = refused(agents, *arguments)
    assert report["cause"] == "invalid"
    assert message in outcome.err


def test_a_broken_manifest_is_invalid_even_with_wait(agents, codex):
    agents.write(MANIFEST, "{")
    assert (refused(agents, "--wait")[1]["cause"], codex.calls) == ("invalid", [])


def test_a_report_that_cannot_be_written_launches_nothing(agents, codex):
    outcome = agents.run(*EXEC, "--report", agents.outside)
    assert (outcome.code, codex.launches) == (125, [])
    assert str(agents.outside) in outcome.err


def test_a_signal_while_probing_launches_nothing(agents):
    started, launched = agents.outside / "started", agents.outside / "launched"
    agents.manifest(shell("slow", f"touch {started}; sleep 300"))
    agents.run("approve")
    process = agents.start(*EXEC, "--", "touch", launched)
    wait_for(started.exists)
    process.terminate()
    assert (agents.finish(process).code, launched.exists()) == (128 + signal.SIGTERM, False)


def test_eight_at_once_get_their_own_verdicts_and_share_what_is_reusable(agents):
    codex, count = install_wrapper(agents, "codex"), agents.outside / "count"
    agents.settings(probe="helper")
    agents.manifest(shell("shared", f"echo >>{count}", reuse=True), in_worker("write", "test -w .", reuse=True))
    agents.run("approve")
    modes = ["workspace-write", "read-only"] * 4
    processes = [
        agents.start(*EXEC, "--role", f"builder-{number}", "--", "codex", "exec", "-s", mode, f"task {number}")
        for number, mode in enumerate(modes)
    ]
    assert [agents.finish(process).code for process in processes] == [0, 125] * 4
    assert sorted(launch["argv"][-1] for launch in codex.launches) == ["task 0", "task 2", "task 4", "task 6"]
    assert count.read_text() == "\n\n", "once in each context"


def test_a_launchs_record_hides_keys_and_still_serves_a_later_check(agents):
    install_wrapper(agents, "codex")
    agents.manifest(in_worker("ok", "true"))
    agents.settings(probe="helper")
    agents.run("approve")
    env = {"USE_AUTH": "true", "SHOP_TOKEN": "shop-5e1d77"}
    command = f"codex exec -s workspace-write {NETWORK} -c shell_environment_policy.set.SHOP=shop-5e1d77"
    assert agents.run(*EXEC, "--", *command.split(), env=env).code == 0
    assert not [path for path in agents.state.rglob("*.*") if path.is_file() and b"shop-5e1d77" in path.read_bytes()]
    assert agents.check(env=env)["ok"]["status"] == "READY"
