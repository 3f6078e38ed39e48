"""A recorded launch, through the real command. Its streams and signals are compared with those of a plain one."""

import json
import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import preflight_tui
from preflight_tui.process.log import HEAD_BYTES, TAIL_BYTES
from preflight_tui.state.launches import log_name, read_launches
from preflight_tui.state.retention import prune_launch_logs
from preflight_tui.state.store import Store
from tests.support.projects import EXEC, MANIFEST, check, is_alive, release, wait_for
from tests.support.terminal import terminal

RECORD = (*EXEC, "--record", "--")
SECRET = "made-up-token-0123"


@pytest.fixture
def project(project):
    project.write("kept.txt")
    project.manifest(check("ok", "true"))
    project.settings(pass_env=["SHOP_TOKEN"])
    project.commit()
    project.env |= {"SHOP_TOKEN": SECRET, "OUT": str(project.outside)}
    assert project.run("approve").code == 0
    return project


def begin(project, script, *flags, **options):
    return project.start(*EXEC, *flags, "--", "sh", "-c", script, **{"stderr": subprocess.DEVNULL} | options)


def until(name):
    return f'while [ ! -e "$OUT/{name}" ]; do sleep 0.02; done'


def test_it_keeps_the_output_the_status_and_the_changes(project):
    script = """cat; printf %.8s "$SHOP_TOKEN"; echo err >&2; sleep 0.1; echo "${SHOP_TOKEN#????????}"
        echo x > kept.txt; git -c user.name=a -c user.email=a@example.invalid commit -qam work
        touch "$(printf 'new\\377')"; exit 7"""
    before, report = project.git("rev-parse", "HEAD").strip(), project.root / "report.json"
    outcome = project.run(*EXEC, "--report", report, "--record", "--", "sh", "-c", script, input="prompt\n")
    assert (outcome.code, outcome.out) == (7, f"prompt\n{SECRET}\n")
    assert outcome.err.endswith("\nerr\n")
    status = project.status().report
    [launch] = status["launches"]
    assert (launch["status"], launch["exit_code"], launch["timed_out"]) == ("ended", 7, False)
    assert launch["started"] < launch["ended"]
    assert launch["changed_files"] == ["kept.txt", "new\udcff"]
    assert (launch["head_before"], launch["head_after"]) == (before, project.git("rev-parse", "HEAD").strip())
    assert sorted(Path(launch["log"]).read_text().split()) == ["[secret]", "err", "prompt"]
    assert json.loads(report.read_text())["launches"][0]["exit_code"] == 7
    assert "[secret]" in project.run("logs", launch["id"]).out
    text, markdown = project.run("status").out, project.run("report").out
    assert "✗ launch build" in text and "It exited 7" in text
    assert f"| {launch['id']} | build | build |" in markdown and "✗ failed · exit 7" in markdown

    assert (status["phases"]["build"]["status"], status["phases"]["build"]["staled_by"]) == ("STALE", launch["id"])
    assert "STALE only because its own agent" in text and "STALE only because its own agent" in markdown
    project.write("kept.txt", "the operator's edit")
    assert project.status().report["phases"]["build"]["staled_by"] is None


def test_a_passed_variable_is_masked_although_the_command_assigns_it(project):
    project.settings(pass_env=["DSN"])
    project.run("approve")
    assert project.run(*RECORD, "env", f"DSN={SECRET}", "printenv", "DSN").out == f"{SECRET}\n"
    assert Path(project.launches()[-1]["log"]).read_text() == "[secret]\n"


def test_another_agents_edits_are_not_taken_for_its_own(project):
    idle = begin(project, f"echo ready; {until('released')}", "--record")
    idle.stdout.readline()
    editing = project.run(*EXEC, "--role", "editor", "--record", "--", "touch", "new")
    assert "may be those of build" in editing.err
    release(project)
    idle.wait()
    report = project.status().report
    assert "may be those of editor" in report["launches"][0]["notes"][0]
    assert report["phases"]["build"]["staled_by"] is None


def turn_off(project):
    project.settings(record=False)
    assert project.run("approve").code == 0


def test_only_a_success_that_was_seen_gets_a_tick(project):
    turn_off(project)
    assert project.run(*EXEC, "--", "true").code == 0
    launch = project.launches()[-1]
    assert [launch[name] for name in ("ended", "exit_code", "timed_out", "changed_files", "log")] == [None] * 5
    assert "· build  ended    launch · status unknown" in project.run("status").out
    assert project.run("logs", launch["id"]).code == 3
    project.settings()
    project.run("approve")
    assert project.run(*EXEC, "--", "true").code == 0
    assert "✓ build  succeeded" in project.run("status").out


@pytest.mark.slow
def test_one_agents_success_hides_neither_a_failure_nor_an_unknown_end(project):
    turn_off(project)
    failing = begin(project, f"echo begun; {until('released')}; exit 7", "--record")
    assert failing.stdout.readline() == "begun\n"
    assert project.run(*RECORD, "true").code == 0
    release(project)
    assert failing.wait() == 7
    assert "1 failed" in project.run("status", "--all").out
    assert project.run(*RECORD, "true").code == 0
    assert "1 finished" in project.run("status", "--all").out
    assert project.run("exec", "--phase", "validate", "--", "false").code == 1
    assert "1 idle" in project.run("status", "--all").out


@pytest.mark.parametrize(
    ("script", "around"),
    [
        ("for i in $(seq 300); do echo out$i; echo err$i >&2; done", "{} 2>&1 | grep -e ^out -e ^err"),
        ("for n in 0 1 2; do test -e /dev/fd/$n; echo $? >&3; done", "{} 3>&1 <&- >&- 2>&-"),
        ("exec yes", '{{ {} 2>/dev/null; echo $? >"$OUT/code"; }} | head -1; cat "$OUT/code"'),
        ("echo a; sleep 0.1; echo b; echo lived >&3", "{} 3>&1 >/dev/full 2>/dev/null"),
        ("kill -HUP $$; echo lived", "trap '' HUP; {} 2>/dev/null"),
        (f"exec >&-; {until('seen')}", '{} 2>/dev/null | {{ cat; touch "$OUT/seen"; }}; rm "$OUT/seen"; echo ended'),
        (f"({until('gone')}; echo late) & exit 3", '{{ {}; echo $?; touch "$OUT/gone"; }} | cat; rm "$OUT/gone"'),
    ],
    ids=["order", "closed", "reader leaves", "full disk", "nohup", "closes its output", "leaves a child"],
)
def test_streams_behave_as_without_it(project, script, around):
    def output(flag):
        line = around.format(f'preflight exec --phase build {flag} -- sh -c "$0"')
        options = {"cwd": project.root, "env": project.env, "text": True, "timeout": 60}
        return subprocess.check_output(["sh", "-c", line, script], **options)

    turn_off(project)
    assert output("--record") == output("") != ""


def test_each_signal_arrives_once_and_death_by_one_is_passed_on(project):
    code = """if True:
        import os, signal
        wanted = {signal.SIGINT, signal.SIGTERM, signal.SIGUSR1}
        signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
        print("ready", flush=True)
        while (number := signal.sigwait(wanted)) != signal.SIGUSR1:
            print(number.name, flush=True)
        os.kill(os.getpid(), signal.SIGKILL)"""
    process = begin(project, f"exec {sys.executable} -c '{code}'", "--record", start_new_session=True)
    assert process.stdout.readline() == "ready\n"
    os.killpg(process.pid, signal.SIGINT)
    assert process.stdout.readline() == "SIGINT\n"
    # As `pkill -f preflight` would, this reaches the copier too.
    for each in (psutil.Process(process.pid), *psutil.Process(process.pid).children()):
        if "--record" in each.cmdline():
            each.terminate()
    assert process.stdout.readline() == "SIGTERM\n"
    process.send_signal(signal.SIGUSR1)
    assert (process.stdout.read(), process.wait()) == ("", -signal.SIGKILL)
    launch = project.launches()[-1]
    assert (launch["exit_code"], launch["signal"]) == (137, "SIGKILL")


@pytest.mark.slow
def test_a_timeout_ends_the_whole_tree_though_nobody_reads(project):
    daemon = f'{sys.executable} -c "import os, time; os.setsid(); time.sleep(900)"'
    script = f'trap "" TERM; (env -i {daemon} & echo $! > "$OUT/daemon"); exec yes'
    assert begin(project, script, "--timeout", "2").wait(60) == 124
    launch = project.launches()[-1]
    assert (launch["timed_out"], launch["exit_code"], launch["outcome"]) == (True, 124, "timed out")
    assert not is_alive(launch["pid"]) and not is_alive(int((project.outside / "daemon").read_text()))


@pytest.mark.slow
def test_the_last_words_of_preflight_are_not_taken_for_a_later_edit(project):
    with (project.root / "agent.log").open("w") as log:
        assert begin(project, "echo work; exec sleep 600", "--timeout", "1", stdout=log, stderr=log).wait(60) == 124
    assert (project.root / "agent.log").read_text().endswith("work\nThe launch timed out after 1s, and was ended.\n")
    report = project.status().report
    assert report["phases"]["build"]["staled_by"] == report["launches"][0]["id"]


@pytest.mark.slow
def test_a_stalled_reader_does_not_hold_up_the_notification(project, night):
    night.approve(check("ok", "true"))
    begin(project, "exec yes", "--timeout", "0.5", stderr=subprocess.STDOUT)
    assert "It timed out" in night.event(1)["text"]


@pytest.mark.slow
def test_a_flood_reaches_its_stream_whole_and_its_log_keeps_both_ends(project):
    size = HEAD_BYTES + 2 * TAIL_BYTES
    process = begin(project, f"echo first; head -c {size} /dev/zero; echo last", "--record")
    assert int(subprocess.check_output(["wc", "-c"], stdin=process.stdout)) == size + len("first\nlast\n")
    assert process.wait() == 0
    log = Path(project.launches()[-1]["log"])
    with log.open("rb") as file:
        assert file.readline() == b"first\n"
        file.seek(HEAD_BYTES)
        assert file.read() == b"\n[%d bytes left out]\n" % (TAIL_BYTES + 11) + bytes(TAIL_BYTES - 5) + b"last\n"
    log.unlink()


def test_logs_prints_a_line_that_spans_several_reads(project):
    project.run(*RECORD, sys.executable, "-c", "print('a' + 'é\\x1b[1m' * 500_000); print('end', end='')")
    assert project.run("logs", "build").out == f"a{'é' * 500_000}\nend\n"
    assert f"{project.launches()[-1]['id']} (build)" in project.run("logs", "mistyped").err


@pytest.mark.real_parts
def test_a_disk_that_fills_costs_the_agent_nothing_and_the_result_is_kept(project):
    script = """mount -t tmpfs -o size=1m small "$PREFLIGHT_STATE_DIR" && preflight approve >&2 || exit
        preflight exec --phase build --record -- sh -c 'yes | head -c 5000000; exit 7' | wc -c
        preflight status --json"""
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script]
    ended = project.call(*command)
    count, _, report = ended.out.partition("\n")
    assert count == "5000000", ended.err
    [launch] = json.loads(report)["launches"]
    assert (launch["exit_code"], launch["notes"]) == (7, ["Its log is incomplete: No space left on device."])


def test_a_worktree_that_is_deleted_under_its_agent_keeps_the_result_and_stays_deleted(project, night):
    night.approve(check("ok", "true"))
    project.commit()
    folder = project.root.with_name("cart")
    worktree = project.worktree(folder)
    process = begin(worktree, f"echo first; {until('released')}; echo second; exit 3", "--record", "--report", "out/r")
    assert process.stdout.readline() == "first\n"
    project.git("worktree", "remove", "--force", str(folder))
    release(project)
    assert (process.stdout.read(), process.wait(), folder.exists()) == ("second\n", 3, False)
    text = night.event(1)["text"]
    assert "It exited 3" in text and Path(text.rpartition("Its output is in ")[2]).read_text() == "first\nsecond\n"
    [launch] = read_launches(Store.of(folder, project.state))
    assert launch.recording.notes == ("What it changed is unknown: its folder was deleted or moved.",)


def test_an_agent_that_breaks_the_manifest_is_still_reported(project):
    project.run(*RECORD, "sh", "-c", f"echo [ >> {MANIFEST}; exit 7")
    status = project.status()
    [launch] = status.report["launches"]
    assert (status.code, launch["exit_code"], launch["changed_files"]) == (2, 7, [MANIFEST])
    assert "✗ failed · exit 7" in project.run("report").out


def test_the_python_api_starts_its_own_child_whatever_the_settings_say(project):
    project.settings(record=True)
    project.run("approve")
    places = {"project": project.root, "state_dir": project.state, "env": project.env}
    assert preflight_tui.launch("build", ["sh", "-c", "exit 7"], **places).wait() == 7
    launch = project.launches()[-1]
    assert (launch["outcome"], launch["log"]) == ("unknown", None)


def test_a_child_that_floods_does_not_hold_the_recorder(project):
    process = begin(project, 'yes & echo $! > "$OUT/child"', "--record", stdout=subprocess.DEVNULL)
    try:
        assert process.wait(60) == 0
    finally:
        os.kill(int((project.outside / "child").read_text()), signal.SIGKILL)


def test_a_log_that_cannot_grow_costs_the_agent_nothing(project):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    process = begin(project, "yes | head -c 5000000", "--record", preexec_fn=limit)
    assert (len(process.stdout.read()), process.wait()) == (5_000_000, 0)
    assert project.launches()[-1]["notes"] == ["Its log is incomplete: File too large."]


def test_a_killed_recorder_leaves_the_agent_its_streams_and_shows_no_success(project):
    process = begin(project, f"echo first; {until('released')}; echo second", "--record")
    assert process.stdout.readline() == "first\n"
    launch = wait_for(lambda: (found := project.launches()[-1])["log"] and found)
    following = project.start("logs", "-f", "build")
    assert following.stdout.readline() == "first\n"
    process.kill()
    process.wait()
    project.run("clean")
    assert project.launches()[-1]["status"] == "running"
    release(project)
    assert process.stdout.read() == "second\n"
    assert "unknown status" in project.finish(following).err
    launch = project.launches()[-1]
    assert (launch["status"], launch["exit_code"], launch["outcome"]) == ("ended", None, "lost")
    assert Path(launch["log"]).read_text() == "first\nsecond\n"
    project.run("clean")
    assert list(project.state.glob("*/launches/*")) == []


@pytest.mark.parametrize("record", [True, False])
def test_killing_a_launch_that_asked_for_no_parent_kills_its_agent(project, record):
    project.settings(record=record)
    project.run("approve")
    process = begin(project, "echo $$; exec sleep 900")
    agent = int(process.stdout.readline())
    assert (agent != process.pid) == record
    process.kill()
    wait_for(lambda: not is_alive(agent))


def test_the_oldest_logs_make_room(project):
    for _ in range(2):
        project.run(*RECORD, "echo", "12345")
    store = Store.of(project.root, project.state)
    prune_launch_logs(store, room=10)
    old, new = project.launches()
    assert (old["log"], old["exit_code"], new["log"]) == (None, 0, str(store.folder / log_name(new["id"])))


AT_A_TERMINAL = """\
import curses, os, signal
signal.signal(signal.SIGINT, lambda *_: os.write(1, b"interrupted\\n"))
signal.signal(signal.SIGWINCH, lambda *_: os.write(1, b"width %d\\n" % os.get_terminal_size(1).columns))
print("terminals", *map(os.isatty, (0, 1, 2)), os.get_terminal_size(1).columns)
while (line := input()) != "draw":
    print("read", line)
print("key", curses.wrapper(lambda screen: screen.addstr("press one") or screen.getkey()))
raise SystemExit(5)
"""


@pytest.mark.real_parts
def test_a_terminal_stays_a_terminal_and_the_console_shows_the_launch(project):
    agent = project.write(project.outside / "agent.py", AT_A_TERMINAL)
    with terminal(project) as window, terminal(project, "t2") as console:
        window.type(f"preflight {' '.join(RECORD)} {sys.executable} {agent}")
        window.sees("terminals True True True 150")
        console.open("watch")
        console.sees("▸ launch build", "terminals True")
        window.tmux("resize-window", "-x", "100")
        window.sees("width 100")
        window.press("C-c")
        window.sees("interrupted")
        window.press("C-z")
        window.sees("Stopped")
        window.type("fg; echo exit=$?")
        window.type("hello")
        window.sees("\nread hello")
        console.sees("read hello")
        assert window.screen.count("interrupted") == 1
        window.type("draw")
        window.sees("press one")
        window.press("k")
        window.sees("key k", "exit=5")
        console.sees("✗ launch build", "It exited 5", "1 failed launch", "is not stored")
