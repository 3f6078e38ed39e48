"""The real agents at a terminal and on a pipe, launched with no option set."""

import json
import os
import shlex
import socket
import threading
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from preflight_tui.recording.log import FULL_SCREEN_NOTE
from tests.support.calls import shell_call
from tests.support.debriefs import causes, last_debrief
from tests.support.endpoint import FAREWELL, Call
from tests.support.projects import EXEC, check, wait_for
from tests.support.terminal import terminal

KEYS = ["LOCAL_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY", "COPILOT_PROVIDER_API_KEY"]
UNATTENDED = {
    "codex": "codex exec go",
    "opencode": "opencode run go",
    "claude": "claude -p go",
    "gemini": "gemini -m gemini-2.5-pro -p go",
    "copilot": "copilot -p go",
}
INTERACTIVE = {
    "codex": ("codex --no-daemon", "Ask Codex"),
    "opencode": ("opencode", "Ask anything"),
    "claude": ("claude", "❯"),
    "gemini": ("gemini -m gemini-2.5-pro", "Type your message"),
    "copilot": ("copilot", "commands"),
}
QUESTIONS = {
    "codex": "Would you like to run",
    "opencode": "Permission required",
    "claude": "Do you want to proceed?",
    "gemini": "Allow execution",
    "copilot": "Do you want to run",
}
WAITING = "is waiting on standard input"


@pytest.fixture
def ready(agents):
    """Each agent is past its first-run questions, and its model answers every prompt with a farewell."""
    agents.settle_in()
    agents.claude_config()
    agents.gemini_config()
    agents.copilot_config()
    agents.codex_config(f'[projects."{agents.root}"]\ntrust_level = "trusted"\n')
    answers = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": [agents.env["ANTHROPIC_API_KEY"]]},
        "projects": {str(agents.root): {"hasTrustDialogAccepted": True}},
    }
    agents.write(agents.home / ".claude.json", json.dumps(answers))
    agents.write(agents.home / ".copilot/config.json", json.dumps({"trustedFolders": [str(agents.root)]}))
    agents.manifest(check("ok", "true"))
    agents.settings(pass_env=KEYS)
    agents.commit()
    assert agents.run("approve").code == 0
    agents.share_hashes()
    with agents.endpoint.playing(iter(())):
        yield agents


def leave(window, name):
    """End the agent, and return the outcome and the exit code that its launch should have."""
    if name == "gemini":
        # Its `/quit` screen reads freed memory, and may hang. So its inner process gets SIGTERM.
        window.lacks("esc to cancel")
        [process for process in window.processes() if runs_gemini(process)][-1].terminate()
        window.sees("exit=143")
        return "failed", 143
    window.lacks("interrupt")  # Copilot queues a command that is typed as its turn ends, and may never run it.
    window.fills_in("/exit")
    window.presses_until("Enter", "exit=0")
    return "succeeded", 0


def kill_agent(window):
    preflight, *others = window.processes()
    for process in others:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    wait_for(lambda: not preflight.is_running())


def runs_gemini(process):
    with suppress(psutil.Error):
        return any(word.endswith("/gemini") for word in process.cmdline())
    return False


@pytest.mark.parametrize("name", INTERACTIVE)
def test_an_interactive_agent_works_and_its_screen_is_not_stored(ready, name):
    command, prompt = INTERACTIVE[name]
    with terminal(ready, size=(100, 40)) as window:
        window.open(*EXEC, "--", *command.split())
        window.sees(prompt)
        window.fills_in("greet the zebra")
        window.tmux("resize-window", "-x", "140")
        wait_for(lambda: any(len(line) > 120 for line in window.screen.split("\n")))
        window.presses_until("Enter", FAREWELL)
        ready.write("made.txt")
        ending = leave(window, name)
        assert "record" not in window.screen
        window.type("echo $((6 * 7))")
        window.sees("echo $((6 * 7))", "42")
    launch = ready.launches()[-1]
    assert (launch["outcome"], launch["exit_code"], launch["changed_files"]) == (*ending, ["made.txt"])
    assert launch["notes"] == [FULL_SCREEN_NOTE]
    assert (launch["debrief"]["prompt"], launch["debrief"]["last_message"]) == ("greet the zebra", FAREWELL)
    stored = Path(launch["log"]).read_bytes()
    assert not any(text.encode() in stored for text in (prompt, "zebra", FAREWELL))


@pytest.mark.parametrize(
    ("name", "call"),
    [
        *((name, shell_call(name, "make publish")) for name in INTERACTIVE),
        ("codex", Call("exec", 'text(await tools.exec_command({cmd: "make publish"}))')),
    ],
)
def test_a_persons_no_is_a_denial_that_may_be_meant_and_the_session_can_be_resumed(ready, name, call):
    command, prompt = INTERACTIVE[name]
    command += " --permission-mode default" if name == "claude" else ""
    ready.write(ready.codex_home / "rules/own.rules", 'prefix_rule(["make"], decision="prompt")')
    ready.opencode_config(permission={"bash": {"make *": "ask"}})
    was_prompted, keys_are_over = threading.Event(), threading.Event()

    def script():
        """A spare Enter must not meet the question, which it would answer with yes."""
        was_prompted.set()
        keys_are_over.wait(60)
        yield call

    with terminal(ready, size=(100, 40)) as window, ready.endpoint.playing(script()):
        window.open(*EXEC, "--", *command.split())
        window.sees(prompt)
        window.fills_in("greet the zebra")
        wait_for(lambda: window.press("Enter") or was_prompted.wait(5))
        keys_are_over.set()
        window.dismisses(QUESTIONS[name])
        wait_for(lambda: ready.launches()[-1]["debrief"])
        kill_agent(window)
    debrief = last_debrief(ready)
    assert (causes(debrief), debrief["denied_count"], debrief["failed"]) == ({"make publish": "unknown"}, 1, [])
    assert "may have been refused on purpose" in ready.run("learn", "--history").out

    with terminal(ready, "t2", size=(100, 40)) as window, ready.endpoint.playing(iter(())):
        window.open(*shlex.split(debrief["resume"])[1:])
        window.sees("greet the zebra")
        kill_agent(window)


@pytest.mark.parametrize("name", UNATTENDED)
def test_an_unattended_agent_at_a_terminal_keeps_its_log(ready, name):
    with terminal(ready) as window:
        window.open(*EXEC, "--", *UNATTENDED[name].split())
        window.sees(FAREWELL, "exit=0")
    launch = ready.launches()[-1]
    assert launch["notes"] == []
    assert FAREWELL in ready.run("logs", launch["id"]).out


def begin(project, name, stdin):
    return project.start(*EXEC, "--", *UNATTENDED[name].split(), stdin=stdin)


def was_told(project, text):
    return any(text.encode() in request.content for request in project.endpoint.requests)


@pytest.mark.parametrize(("name", "early"), [("codex", ""), ("opencode", ""), ("claude", "a "), ("gemini", "a ")])
def test_an_agent_that_waits_for_an_open_pipe_is_named_and_still_gets_all_of_it(ready, name, early):
    reader, writer = os.pipe()
    with open(writer, "wb", buffering=0) as pipe:
        pipe.write(early.encode())
        process = begin(ready, name, reader)
        os.close(reader)
        notice = next(line for line in process.stderr if WAITING in line)
        assert ("</dev/null" in notice, ready.endpoint.requests) == (not early, [])
        pipe.write(b"late prompt")
    assert ready.finish(process).code == 0
    assert was_told(ready, f"{early}late prompt")


def test_nothing_is_said_where_the_agent_does_not_wait(ready):
    outcome = ready.run(*EXEC, "--", "codex", "exec", input="a whole prompt")
    assert (outcome.code, WAITING in outcome.err, was_told(ready, "a whole prompt")) == (0, False, True)
    ours, theirs = socket.socketpair()
    with ours, theirs:
        outcome = ready.finish(begin(ready, "copilot", theirs))
        assert (outcome.code, WAITING in outcome.err) == (0, False)
        ours.shutdown(socket.SHUT_WR)
        outcome = ready.finish(begin(ready, "codex", theirs))
        assert (outcome.code, WAITING in outcome.err) == (0, False)
