"""Which commands reuse a pass, for each value of `reuse`."""

import json
import socket
import sys
import time
from xml.etree import ElementTree

import pytest

import preflight_tui
from preflight_tui.live.project import OpenProject
from preflight_tui.state.pause import write_pause
from preflight_tui.state.store import Store
from tests.support.console import console
from tests.support.live import opened, settles
from tests.support.projects import EXEC, check, wait_for, wait_until_held


def approve_one_of_each(shop, *more):
    settings = {"unset": {}, "on": {"reuse": True}, "off": {"reuse": False}}
    shop.manifest(*(shop.counted(name, copy=False, **fields) for name, fields in settings.items()), *more)
    shop.check()
    assert sorted(set(shop.probes()) & set(settings)) == ["off", "on", "unset"]


def launch(shop, *flags):
    return shop.finish(shop.start(*EXEC, *flags, "--", "echo", "launched"))


def held(shop, *flags):
    process = shop.start(*EXEC, *flags, "--", "echo", "launched")
    wait_until_held(shop)
    return process


def test_each_command_runs_what_the_table_says(shop):
    approve_one_of_each(shop)
    commands = [
        (lambda: shop.check().code, ["off", "unset"]),
        (lambda: launch(shop).code, ["off", "unset"]),
        (lambda: shop.run("resume").code, ["off"]),
        (lambda: shop.check("--force").code, ["off", "on", "unset"]),
    ]
    for command, run in commands:
        assert (command(), sorted(shop.probes())) == (0, run)
    assert preflight_tui.launch("build", ["true"], project=shop.root, state_dir=shop.state, env=shop.env).wait() == 0
    assert sorted(shop.probes()) == ["off", "unset"]


def test_the_console_opens_as_a_check_and_goes_on_as_a_resume(shop):
    approve_one_of_each(shop, shop.counted("bound", copy=False))
    with opened(shop, before=OpenProject.enable_automatic_checks) as project:
        settles(project, "READY", 2)
        assert sorted(shop.probes()) == ["bound", "off", "unset"]
        project.resume()
        settles(project, "READY", 3)
        assert shop.probes() == ["off"]


def test_an_automatic_rerun_runs_only_what_an_edit_reaches(shop):
    shop.manifest(shop.counted("bound", copy=False), shop.counted("unbound", copy=False, paths=[]))
    shop.check()
    shop.probes()
    with opened(shop) as project:
        project.toggle_auto_rerun()
        shop.write("app.py")
        settles(project, "READY", 2)
    assert shop.probes() == ["bound"]


@pytest.mark.slow
def test_a_database_that_stopped_blocks_the_launch(shop):
    with socket.create_server(("127.0.0.1", 0)) as database:
        connect = f"import socket; socket.create_connection({database.getsockname()})"
        shop.manifest(check("db", sys.executable, "-c", connect))
        assert (shop.check().code, launch(shop).code) == (0, 0)
    outcome = launch(shop)
    assert (outcome.code, outcome.out) == (125, "")
    assert "ConnectionRefusedError" in outcome.err


def test_a_tool_that_was_removed_from_under_make_blocks_the_launch(shop):
    tool = shop.write(shop.outside / "tools/generate", "#!/bin/sh\n", 0o755)
    shop.env["PATH"] += f":{tool.parent}"
    shop.write("Makefile", "all:\n\tgenerate\n")
    shop.manifest(check("build", "make"))
    assert shop.check().code == 0
    tool.unlink()
    outcome = launch(shop)
    assert (outcome.code, outcome.out) == (125, "")
    assert "generate: No such file or directory" in outcome.err


@pytest.mark.slow
@pytest.mark.parametrize("flags", [("--retry", "0.01"), ("--wait",)], ids=["retry", "resume"])
def test_a_release_runs_what_its_last_attempt_reused_and_no_other(shop, flags):
    up = shop.outside / "up"
    approve_one_of_each(
        shop, shop.counted("db", f"test -e '{up}' && echo passed >> '{shop.outside}/probes'", copy=False)
    )
    shop.settings(jobs=1)
    shop.run("approve")
    process = held(shop, *flags)
    if "--retry" in flags:
        wait_for(lambda: shop.status().report["attempt"] > 4)
    up.touch()
    if "--wait" in flags:
        write_pause(Store(shop.store), paused=False)  # a resume, without the attempt that it would make itself
    assert shop.finish(process).out == "launched\n"
    probes = shop.probes()
    assert probes[:3] == ["unset", "off", "db"]
    assert set(probes[3:-4]) <= {"off", "db"}
    assert probes[-4:] == ["off", "db", "passed", "unset"]


def test_a_service_that_stopped_during_the_hold_keeps_the_launch_held(shop):
    queue, db = shop.write(shop.outside / "queue"), shop.outside / "db"
    shop.manifest(*(check(path.name, "test", "-e", str(path), copy=False) for path in (queue, db)))
    shop.run("approve")
    process = held(shop, "--retry", "0.01")
    queue.unlink()
    db.touch()
    wait_for(lambda: shop.launches()[0]["errors"] == ["queue: exit 1 in the workspace"])
    assert process.poll() is None
    queue.touch()
    assert shop.finish(process).out == "launched\n"


async def test_a_reused_result_shows_its_age_everywhere(shop, monkeypatch):
    shop.manifest(check("kept", "true", reuse=True), check("fresh", "true"))
    shop.check()
    clock = time.time
    monkeypatch.setattr(time, "time", lambda: clock() + 3 * 3600)
    outcome = shop.check()
    assert (outcome["kept"]["age_seconds"] // 3600, outcome["fresh"]["age_seconds"]) == (3, None)
    for command in ("status", "report"):
        (line,) = [line for line in shop.run(command).out.splitlines() if "reused, 3h old" in line]
        assert " kept " in line
    (age,) = ElementTree.fromstring(shop.run("report", "--format", "junit").out).iter("property")
    assert (age.get("name"), int(age.get("value")) // 3600) == ("age_seconds", 3)
    async with console(shop, watch=True) as operator:
        await operator.sees("reused, 3h old")
        await operator.press("2")
        await operator.sees("Reused, 3h old: nothing")


def test_the_schema_says_what_reuse_means(shop):
    reuse = json.loads(shop.run("schema").out)["$defs"]["Check"]["properties"]["reuse"]
    assert reuse["default"] is None
    assert "every launch run the check" in reuse["description"]
