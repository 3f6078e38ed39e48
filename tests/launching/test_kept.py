"""What is stored of a launch outlasts refusals and moves, tells when it is damaged, and holds no secret."""

import json
import sys
from pathlib import Path

import pytest

from preflight_tui.state import retention
from preflight_tui.state.launches import log_name, read_launches, write_launch
from preflight_tui.state.store import Store
from tests.support.projects import EXEC, PREFLIGHT, check, shell, wait_for
from tests.support.terminal import terminal

FAIL = (*EXEC, "--", "sh", "-c", "echo gave up; exit 7")
SECRET = "ghp_made0up0token"


@pytest.fixture
def project(project):
    project.manifest(check("ok", "true"))
    project.settings(pass_env=["SHOP_TOKEN"])
    project.commit()
    assert project.run("approve").code == 0
    return project


def test_neither_refusals_nor_other_roles_push_out_a_failure(project):
    project.run(*FAIL)
    project.run(*EXEC, "--role", "other", "--", "true")
    store = Store.of(project.root, project.state)
    failed, succeeded = read_launches(store)

    def add_many(prefix, launch):
        for number in range(retention.KEPT + 2):
            write_launch(store, launch.but(id=f"{prefix}{number}", at=succeeded.at + number / 1e6))
        retention.prune_launches(store, project.outside)
        return {each.id for each in read_launches(store)}

    refusal = failed.but(state="refused", cause="blocked", started=None, recording=None)
    kept = add_many("refused", refusal.but(at=succeeded.at))
    assert {failed.id, succeeded.id} < kept and len(kept) == retention.KEPT + 2
    assert "1 failed" in project.run("status", "--all").out
    assert project.run("logs", "build").out == "gave up\n"
    kept = add_many("ran", succeeded)
    assert (failed.id in kept, succeeded.id in kept) == (True, False)
    project.write(store.folder / log_name("ran51"), "newer\n")
    retention.prune_launch_logs(store, room=10)
    assert [path.name for path in store.folder.glob("launches/*.log")] == [f"{failed.id}.log"]


def move(project, worktree):
    project.git("worktree", "move", str(worktree.root), str(worktree.root.with_name("moved")))
    return project.beside("moved")


@pytest.mark.slow
def test_a_launch_follows_its_worktree(project):
    worktree = project.worktree("cart")
    worktree.run(*FAIL)
    moved = move(project, worktree)
    assert "Forgot" not in project.run("clean", "--all").out
    for _ in ("before it is written to", "and after"):
        overview = project.run("status", "--all").out
        assert "✗ moved" in overview and "gave up" in overview and "gone" not in overview
        [launch] = moved.launches()
        assert (launch["exit_code"], Path(launch["log"]).read_text()) == (7, "gave up\n")
        assert moved.run("logs", "build").out == "gave up\n"
        assert moved.check().code == 0
    moved.run("clean")
    project.run("clean", "--all")
    assert list(project.state.rglob("*.log")) == []


@pytest.mark.slow
def test_a_running_launch_follows_it_too_and_a_newcomers_stays(project):
    worktree, go = project.worktree("cart"), project.outside / "go"
    script = f"echo first; until [ -e '{go}' ]; do sleep 0.02; done; echo second; touch new; exit 7"
    process = worktree.start(*EXEC, "--", "sh", "-c", script)
    assert process.stdout.readline() == "first\n"
    moved = move(project, worktree)
    newcomer = project.worktree("cart", "again")
    newcomer.run(*EXEC, "--role", "newcomer", "--", "true")
    assert moved.check().code == 0
    go.touch()
    assert project.finish(process).code == 7
    [launch] = moved.launches()
    assert (launch["exit_code"], launch["changed_files"], launch["notes"]) == (7, ["new"], [])
    assert Path(launch["log"]).read_text() == "first\nsecond\n"
    assert [each["role"] for each in newcomer.launches()] == ["newcomer"]


def test_a_record_that_is_cut_short_is_damaged_until_it_is_cleaned(project):
    project.run(*FAIL)
    [record] = project.state.glob("*/launches/*.json")
    record.write_bytes(record.read_bytes()[:100])
    sentence = f"The record of launch {record.stem} is damaged"
    overview = project.run("status", "--all").out
    assert "1 damaged" in overview and sentence in overview
    assert sentence in project.run("status").out
    assert project.status().report["damaged_launches"] == [record.stem]
    assert project.run("logs", record.stem).out == "gave up\n"
    project.run("clean")
    assert "1 idle" in project.run("status", "--all").out
    assert list(record.parent.iterdir()) == []


@pytest.mark.slow
def test_every_changed_file_is_counted(project):
    project.run(*EXEC, "--", "sh", "-c", "mkdir many && cd many && seq 10020 | xargs touch")
    told = project.run("logs", "build").err
    assert "It changed 10020 files" in told and "and 10015 more" in told
    [launch] = project.launches()
    assert (launch["changed_count"], len(launch["changed_files"])) == (10_020, 10_000)


def test_a_secret_is_shown_neither_through_colour_nor_as_a_files_name(project, night):
    leak = 'env | grep --color=always ghp_; touch "$SHOP_TOKEN.$0"; exit 1'
    night.approve(check("ok", "true"), shell("leaks", leak, phase="validate"), pass_env=["SHOP_TOKEN"])
    env = {"SHOP_TOKEN": SECRET}
    project.run(*EXEC, "--", "sh", "-c", leak, "txt", env=env)
    stale = project.run("status")  # this process has never seen the secret
    assert "source changed: [secret].txt" in stale.out and "It changed 1 file: [secret].txt" in stale.out
    checked = project.run("check", env=env)
    assert "while probes ran: [secret].sh" in checked.out
    commands = ["logs build", "logs leaks", "status", "status --json", "status --all", "report"]
    shown = [stale, checked, *(project.run(*each.split()) for each in [*commands, "report --format junit"])]
    assert "SHOP_TOKEN=[secret]" in shown[2].out and "SHOP_TOKEN=[secret]" in shown[3].out
    assert "0token" not in repr(shown) + json.dumps(night.event(1))


@pytest.mark.real_parts
def test_the_log_goes_on_when_the_terminal_closes(project):
    go = project.outside / "go"
    script = f"trap '' HUP; echo begun; until [ -e '{go}' ]; do sleep 0.02; done; seq 30000; echo last; exit 7"
    with terminal(project) as window:
        window.open(*EXEC, "--", "sh", project.write(project.outside / "agent", script))
        window.sees("begun")
        recorder = window.processes()[0]
        terminal_device = Path(recorder.terminal())
    wait_for(lambda: not terminal_device.exists())
    go.touch()
    launch = wait_for(lambda: (found := project.launches()[0])["outcome"] and found)
    assert (launch["exit_code"], Path(launch["log"]).read_text().split()[-2:]) == (7, ["30000", "last"])
    assert launch["notes"] == ["Some of its output reached only its log: its terminal was closed."]


@pytest.mark.slow
def test_the_memory_of_those_who_read_a_log_does_not_grow_with_a_line(project):
    def peak_megabytes(*arguments):
        measure = (
            "import resource, subprocess, sys; subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL); "
            "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10)"
        )
        command = [sys.executable, "-Sc", measure, PREFLIGHT, *arguments]
        return int(project.output(*command))

    project.run(*FAIL)
    commands = [("logs", "build"), ("status",)]
    usual = [peak_megabytes(*command) for command in commands]
    log = Path(project.launches()[0]["log"])
    log.write_bytes(b"x" * (60 << 20))
    growth = [peak_megabytes(*command) - before for command, before in zip(commands, usual, strict=True)]
    log.unlink()
    assert max(growth) < 15, growth
