"""Telling the operator."""

import os

import pytest

from tests.support.projects import EXEC, SETTINGS, is_alive, shell, wait_for


@pytest.mark.parametrize(("settings", "kinds"), [({}, ["succeeded"]), ({"record": False}, [])])
def test_a_launch_that_was_never_held_sends_only_its_recorded_end(night, settings, kinds):
    night.up.touch()
    night.approve(**settings)
    assert (night.run().code, night.kinds) == (0, kinds)


@pytest.mark.slow
def test_one_that_works_in_the_background_is_delivered(project, night):
    script = f'event=$(cat); (sleep 1.5; printf "%s\\n" "$event" | {{ {night.keep_event}; }}) &'
    night.approve(notify=["sh", "-c", script])
    outcome = night.run()
    assert (night.kinds, "notifier" in outcome.err) == (["refused"], False)


def test_only_the_approved_command_runs_whatever_is_on_disk(project, night):
    planted = project.outside / "planted"
    night.approve()
    project.settings(notify=["touch", str(planted)])
    assert night.run().code == 125
    project.write(SETTINGS, "notify: curl -u me:not-in-the-environment localhost")
    assert night.run().code == 125
    unapproved, unusable = night.events
    assert "a change to the settings is not approved: notify" in unapproved["text"]
    assert (unusable["event"], unusable["launch"]) == ("refused", None)
    assert "preflight validate" in unusable["text"] and "not-in-the-environment" not in unusable["text"]
    assert not planted.exists()


def test_nothing_runs_before_the_first_approval(project, night):
    project.manifest(night.check)
    project.settings(notify=["sh", "-c", night.keep_event])
    assert (night.run().code, night.events) == (125, [])


def test_it_gets_the_operators_secrets_outside_the_project_and_the_event_has_none(project, night):
    seen = project.outside / "seen"
    project.write("bin/cat", f"#!/bin/sh\ntouch '{project.outside}/planted'\n", 0o755)
    script = f"{night.keep_event}; echo $PWD $ALERT_TOKEN > '{seen}'; echo cannot reach $HOOK; exit 6"
    night.approve(shell("db", "false", recovery="Log in with hunter2-secret."), notify=["sh", "-c", script])
    path = os.pathsep.join([str(project.root / "bin"), project.env["PATH"]])
    outcome = night.run(env={"ALERT_TOKEN": "hunter2-secret", "HOOK": "http://localhost/abc", "PATH": path})
    assert seen.read_text().split() == [str(project.state), "hunter2-secret"]
    assert "Recovery: Log in with [secret]." in night.event(1)["text"]
    assert "exit 6: cannot reach [secret]" in outcome.err
    assert not (project.outside / "planted").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [["./tell.sh"], ["sh", "tell.sh"], ["sh", "-c", "true; '{workspace}/tell.sh' --loud"], ["sh", "-c", '"$LINK"']],
    ids=["program", "argument", "shell line", "link in a variable"],
)
def test_a_project_file_runs_only_while_it_is_pinned_and_intact(project, night, command):
    script = project.write("tell.sh", f"#!/bin/sh\n{night.keep_event}\n", 0o755)
    project.env["LINK"] = str(project.outside / "link")
    os.symlink(script, project.env["LINK"])
    assert "The notifier will not run: tell.sh is not pinned" in night.approve(notify=command).out
    assert "tell.sh is not pinned. Run `preflight pin tell.sh`" in night.run().err
    night.approve(notify=command, inputs=["tell.sh"])
    assert "notifier" not in night.run().err
    script.write_text(f"{script.read_text()}# edited\n")
    assert "tell.sh has changed since it was pinned" in night.run().err
    assert night.kinds == ["refused"]


@pytest.mark.parametrize(
    ("command", "told"),
    [
        (["no-such-notifier"], "could not start no-such-notifier (not found)"),
        (["sh", "-c", "yes | head -c 200000000; echo the end; exit 3"], "it ended with exit 3: the end"),
        (["sh", "-c", "cd {workspace} && make tell"], "it names the folder"),
    ],
    ids=["missing", "floods and fails", "names the project"],
)
def test_a_failure_is_shown_and_changes_nothing(project, night, command, told):
    night.approve(notify=command)
    process = night.start("--retry", "0.05")
    [warning] = wait_for(lambda: night.report["launches"][0]["warnings"])
    assert warning.startswith(f"The notifier failed on `held`: {told}")
    night.up.touch()
    outcome = project.finish(process)
    assert (outcome.code, outcome.out) == (0, "launched\n")
    assert warning in outcome.err and len(outcome.err) < 3000
    assert len(night.report["launches"][0]["warnings"]) == 3
    assert warning in project.run("status").out


@pytest.mark.slow
def test_one_that_hangs_is_ended_and_the_launch_does_not_start_on_an_old_verdict(project, night):
    pid = project.outside / "pid"
    hang = f"grep -q released && mkdir '{pid}.once' || exit 0; trap '' TERM; sleep 600 & echo $! > '{pid}'"
    night.approve(night.check | {"reuse": False}, notify=["sh", "-c", hang])
    process = night.start("--retry", "0.05")
    assert night.report["held"]
    night.up.touch()
    child = int(wait_for(lambda: pid.exists() and pid.read_text()))
    night.up.unlink()
    night.after_probes(3)
    assert (process.poll(), is_alive(child)) == (None, False)
    night.up.touch()
    outcome = project.finish(process)
    assert (outcome.code, outcome.out) == (0, "launched\n")
    assert "The notifier failed on `released`: it did not end within 10s." in outcome.err


def test_it_does_not_read_the_agents_input(project, night):
    night.approve(shell("db", f"! mkdir '{night.up}'", copy=False))
    outcome = project.run(*EXEC, "--retry", "0.01", "--", "cat", input="the prompt")
    assert (outcome.out, night.kinds) == ("the prompt", ["held", "released", "succeeded"])


@pytest.mark.parametrize(
    ("flags", "script", "code", "told"),
    [
        (["--record"], "touch new", 0, "succeeded.\nIt exited 0 after"),
        (["--record"], "exit 7", 7, "failed.\nIt exited 7 after"),
        (["--record"], "kill $$", -15, "failed.\nIt was killed by SIGTERM"),
        (["--timeout", "0.2"], "sleep 600", 124, "failed.\nIt timed out"),
    ],
    ids=["exit 0", "exit 7", "signal", "timeout"],
)
def test_a_recorded_end_is_told_and_keeps_its_status_when_the_notifier_fails(project, night, flags, script, code, told):
    night.up.touch()
    night.approve(notify=["sh", "-c", f"{night.keep_event}; echo noise; exit 1"])
    outcome = project.run(*EXEC, *flags, "--report", night.report_path, "--", "sh", "-c", script)
    [event], [launch] = night.events, night.report["launches"]
    assert (outcome.code, outcome.out, event["event"]) == (code, "", told.partition(".")[0])
    assert told in event["text"] and f"preflight logs {launch['id']}" in event["text"]
    assert launch["warnings"] == [f"The notifier failed on `{event['event']}`: it ended with exit 1: noise"]
