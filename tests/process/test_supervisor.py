import json
import os
import subprocess
import sys
from contextlib import closing
from xml.etree import ElementTree

import pytest

from preflight_tui.process.command import Command, Exit, StartError
from preflight_tui.process.marked_tree import MarkedTree
from preflight_tui.process.supervisor import Supervisor
from tests.support.projects import PREFLIGHT, check, is_alive, release, shell, wait_for
from tests.support.reports import log_of

SETSID = f"'{sys.executable}' -Sc 'import os, sys; os.setsid(); os.execvp(sys.argv[1], sys.argv[1:])'"
STUBBORN = "trap '' TERM; echo $$; while :; do sleep 1; done"


@pytest.fixture
def run(tmp_path):
    with (tmp_path / "lock").open("w") as lock, closing(Supervisor(lock.fileno(), bool)) as supervisor:

        def run(script, timeout=100):
            output = bytearray()
            command = Command(["sh", "-c", script], tmp_path, {"PATH": os.environ["PATH"]}, timeout)
            return supervisor.run(command, output.extend), output.decode()

        yield run


@pytest.mark.parametrize(
    "launcher", ["", "env -i", SETSID], ids=["in its group", "without the marker", "in a session of its own"]
)
def test_a_child_that_holds_the_output_is_ended_and_not_waited_for(run, launcher):
    script = f"mkfifo up; {launcher} /bin/sh -c 'echo $$ > up; exec /bin/sleep 900' & cat up"
    ending, output = run(script)
    assert ending == Exit(0)
    assert not is_alive(int(output))


def test_a_daemon_is_found_even_in_the_middle_of_exec():
    restless, marker = 'exec /bin/sh -c "$0" "$0"', f"MARK_{os.getpid()}"
    with subprocess.Popen(["/bin/sh", "-c", restless, restless], env={marker: "1"}, start_new_session=True) as daemon:
        try:
            looks = [[member.pid for member in MarkedTree(marker).members()] for _ in range(40)]
        finally:
            daemon.kill()
    assert looks.count([daemon.pid]) == len(looks)


def test_a_descendant_with_no_marker_or_group_is_ended_at_a_pause(shop):
    escape = f"env -i {SETSID} /bin/sh -c 'echo $$ > {shop.outside}/a.pid; exec /bin/sleep 900'"
    shop.manifest(shell("a", f"{escape} & wait"))
    running = shop.start("check")
    child = shop.pid_of("a")
    shop.run("pause")
    assert shop.finish(running).code == 3
    assert not is_alive(child)


def test_one_probes_end_spares_anothers_processes(shop):
    shop.manifest(shop.held("slow"), shell("quick", f"until [ -s '{shop.outside}/slow.pid' ]; do sleep 0.02; done"))
    running = shop.start("check")
    slow = shop.pid_of("slow")
    wait_for(lambda: [probe["status"] for probe in shop.status()["quick"]["probes"]] == ["READY"])
    assert is_alive(slow)
    assert log_of(shop.status()["slow"]) == "held\n"
    release(shop)
    assert shop.finish(running).code == 0


@pytest.mark.slow
def test_a_probe_that_ignores_sigterm_is_killed_at_its_deadline(shop):
    shop.manifest(shell("a", f"case $PWD in */.preflight/*) exit;; esac; {STUBBORN}", timeout_seconds=2))
    entry = shop.check()["a"]
    assert entry["reason"] == "timed out after 2s in the workspace"
    assert (entry["probes"][0]["timed_out"], entry["probes"][0]["exit_code"]) == (True, None)
    assert not is_alive(int(log_of(entry).split()[0]))


def test_a_probe_that_exits_0_when_asked_to_end_has_still_timed_out(run):
    assert run("trap 'exit 0' TERM; sleep 900 & wait", timeout=0.2)[0] == Exit(timed_out=True)


def test_a_probe_gets_none_of_our_input(shop):
    shop.manifest(check("a", "cat"))
    reader, writer = os.pipe()
    with open(reader, "rb", 0) as keys, open(writer, "wb", 0) as typist:
        typist.write(b"q")
        shop.output(PREFLIGHT, "check", stdin=keys)
        assert keys.read(1) == b"q"


def test_bad_bytes_and_a_split_character_leave_the_reports_valid(shop):
    script = r"printf '\355 \342\202'; env true; printf '\254\n'"
    shop.manifest(shell("good", script), shell("bad", f"{script}; printf '\\0\\1'; false"))
    junit = shop.outside / "junit.xml"
    outcome = shop.check("--junit", junit)
    assert outcome["good"]["status"] == "READY"
    assert shop.run("logs", "good", "--context", "copy").out == "\ufffd €\n"
    assert ElementTree.parse(junit).findtext(".//system-out").strip() == "\ufffd €"
    assert json.loads(shop.run("report", "--format", "json").out)["status"] == "BLOCKED"


@pytest.mark.slow
def test_without_a_subreaper_the_session_the_marker_and_descent_find_the_processes(tmp_path):
    marker = f"MARK_{os.getpid()}"
    daemon = "/bin/sh -c 'trap \"\" TERM; echo $$; exec /bin/sleep 300'"
    script = f"(env -i {daemon} &); ({SETSID} {daemon} &); env -i {SETSID} {daemon} & wait"
    tree, environment = MarkedTree(marker, is_before_start=True), {marker: "1", "PATH": os.defpath}
    with (
        subprocess.Popen(["cat"], stdin=subprocess.PIPE) as stranger,
        subprocess.Popen(
            ["sh", "-c", script], env=environment, stdout=subprocess.PIPE, start_new_session=True
        ) as probe,
    ):
        daemons = [int(probe.stdout.readline()) for _ in range(3)]
        assert tree.end(probe.pid) is None
        assert not any(map(is_alive, daemons))
        assert stranger.poll() is None


def test_a_process_in_another_session_has_time_to_clean_up(run, tmp_path):
    (tmp_path / "daemon").write_text("trap 'sleep 0.1 && echo tidied; exit' TERM; sleep 300 & echo > up; wait")
    assert run(f"mkfifo up; {SETSID} sh daemon & read line < up") == (Exit(0), "tidied\n")


def test_a_command_has_only_the_standard_descriptors(run):
    listing = "import os; print([n for n in range(64) if os.path.exists(f'/dev/fd/{n}')])"
    assert run(f"'{sys.executable}' -Sc \"{listing}\"") == (Exit(0), "[0, 1, 2]\n")


def test_an_error_in_the_sink_ends_the_processes_and_later_commands_still_run(tmp_path):
    def refuse(chunk):
        raise LookupError(int(chunk))

    def command(*argv):
        return Command(argv, tmp_path, {"PATH": os.defpath}, 100)

    with (tmp_path / "lock").open("w") as lock, closing(Supervisor(lock.fileno(), bool)) as supervisor:
        with pytest.raises(LookupError) as raised:
            supervisor.run(command("sh", "-c", "echo $$; exec sleep 300"), refuse)
        assert not is_alive(raised.value.args[0])
        for program in ("no-such-program", "", "a\0b"):
            with pytest.raises(StartError, match="could not start"):
                supervisor.run(command(program), refuse)
        assert supervisor.run(command("sh", "-c", "exit 7"), refuse) == Exit(7)
