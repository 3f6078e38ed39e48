"""The console in a terminal that closes, or that sends odd input."""

import signal
from contextlib import contextmanager, suppress

import psutil
import pytest

from tests.support.projects import is_alive, shell, wait_for
from tests.support.terminal import terminal

pytestmark = pytest.mark.real_parts

# It changes the terminal's modes, and neither ends by itself nor reads the terminal.
STUBBORN_EDITOR = "#!/bin/sh\ntrap '' HUP TERM\nstty raw -echo\necho editing\nexec sleep 600\n"


@pytest.fixture
def window(project):
    project.env |= {"SHELL": "/bin/sh", "EDITOR": str(project.write("editor", STUBBORN_EDITOR, 0o755))}
    project.manifest(shell("a", "echo no luck; false"))
    project.check()
    with terminal(project) as window:
        yield window


def open_console(window, *arguments):
    window.open(*arguments)
    window.sees("no luck")


def hand_over(window, key):
    window.press(key)
    if key == "s":
        window.sees("Exit it to go back")
        window.type("sh -c 'echo sleep''ing; exec sleep 600'")
    window.sees("sleeping" if key == "s" else "editing")


@contextmanager
def all_end(processes):
    try:
        yield
        wait_for(lambda: not any(is_alive(process.pid) for process in processes), 30)
    finally:
        for process in processes:
            with suppress(psutil.Error):
                process.kill()


@pytest.mark.parametrize("key", ["s", "e"])
def test_closing_the_terminal_during_the_shell_or_the_editor_leaves_no_process(window, key):
    open_console(window)
    hand_over(window, key)
    with all_end(window.processes()):
        window.close()


@pytest.mark.parametrize(("key", "number"), [("s", signal.SIGTERM), ("e", signal.SIGTERM), ("s", signal.SIGHUP)])
def test_a_signal_during_the_shell_or_the_editor_ends_both_and_restores_the_terminal(project, window, key, number):
    window.type(f"stty -g >{project.outside}/before")
    open_console(window)
    hand_over(window, key)
    processes = window.processes()
    with all_end(processes):
        processes[0].send_signal(number)
    window.sees(f"exit={128 + number}")
    window.type(f"stty -g | cmp - {project.outside}/before; echo same=$?")
    window.sees("same=0")


def test_the_keyboards_signals_during_the_editor_leave_the_console_open(project, window):
    project.write("editor", "#!/bin/sh\ntrap 'echo quit' QUIT\necho editing\nwhile :; do read line; done\n")
    open_console(window)
    hand_over(window, "e")
    window.press("C-\\")
    window.sees("quit")
    window.press("C-c")
    window.verdict_is("BLOCKED")
    wait_for(lambda: [project.status().report[key] for key in ("attempt", "status")] == [2, "BLOCKED"])
    window.quit()
    window.sees("exit=1")


@pytest.mark.parametrize("arguments", [(), ("watch",)])
@pytest.mark.parametrize("sends_sighup", [True, False])
def test_closing_the_terminal_ends_the_console_and_watch_mode(window, arguments, sends_sighup):
    if not sends_sighup:  # the system signals the console only once this shell has gone
        window.type("trap : HUP")
    open_console(window, *arguments)
    with all_end(window.processes()):
        window.close()


def test_closing_the_terminal_before_the_first_frame_leaves_no_process(window):
    window.type("trap '' HUP")
    window.open()
    with all_end(wait_for(window.processes)):
        window.close()


@pytest.mark.parametrize("data", [b"\xe9", b"\xff\xfe\x80", b"\xf0\x9f"])
def test_input_that_is_not_utf_8_costs_no_other_key(window, data):
    open_console(window)
    window.send(data + b"?")
    window.sees("Search the whole log")
    window.send(b"q")
    window.sees("no luck")


@pytest.mark.parametrize("is_palette_open", [False, True])
def test_enter_twice_in_the_palette_runs_its_command_once(project, window, is_palette_open):
    project.write("editor", f"#!/bin/sh\necho once >>{project.outside}/edits\n")
    open_console(window)
    if is_palette_open:
        window.send(b"\x10")
        window.sees("Search for commands")
        window.send(b"edit settings")
        window.lacks("Auto re-run")
        window.sees("Edit the settings")
        window.send(b"\r\r")
        wait_for((project.outside / "edits").exists)
    else:
        window.send(b"\x10\r\r")
    leave(window)
    if is_palette_open:
        assert (project.outside / "edits").read_text() == "once\n"


def leave(window):
    """Quit from whatever is open, and find that the console had not crashed."""

    def has_left():
        if window.tmux("display", "-p", "#{alternate_on}") == "1\n":  # or else the shell would get the key
            window.press("C-c")
        return not window.processes()

    wait_for(has_left)
    assert "Traceback" not in window.tmux("capture-pane", "-p", "-S", "-")
