import json

from tests.support.projects import MANIFEST, check, release, shell
from tests.support.reports import log_of, statuses


def test_every_blocker_is_reported(shop):
    shop.write(".gitignore", "local\n")
    shop.write("local")
    shop.manifest(
        check("fails", "false", phase="planning"),
        check("absent", "no-such-program"),
        check("local", "test", "-e", "local"),
        check("unclean", "test", "!", "-e", "local"),
        shell("killed", "kill -9 $$"),
        check("fine", "true", phase="validate"),
    )
    outcome = shop.check()
    assert {entry["id"]: entry["reason"] for entry in outcome.report["checks"]} == {
        "fails": "exit 1 in the workspace and the source copy",
        "absent": "could not start no-such-program (not found) in the workspace and the source copy",
        "local": "exit 1 in the source copy",
        "unclean": "exit 1 in the workspace",
        "killed": "exit 137 in the workspace and the source copy",
        "fine": None,
    }
    assert statuses(outcome["unclean"]) == ["BLOCKED", "READY"]
    assert [phase["status"] for phase in outcome.report["phases"].values()] == ["BLOCKED", "BLOCKED", "READY"]
    assert shop.copies() == []


def test_only_the_three_placeholders_are_replaced(shop):
    shop.manifest(check("a", "echo", "{workspace}/x", "{other}", "{}", "$HOME"))
    entry = shop.check()["a"]
    assert log_of(entry) == f"{shop.root}/x {{other}} {{}} $HOME\n"
    assert log_of(entry, "copy").startswith(f"{shop.root}/.preflight/")


def test_a_version_1_manifest_runs_and_is_reused(shop):
    old = {"id": "a", "phase": "build", "argv": ["true"], "recovery": "x", "reuse": True}
    shop.write(MANIFEST, json.dumps({"version": 1, "checks": [old]}))
    assert shop.check()["a"]["execution"] == "runner"
    assert shop.check()["a"]["reused"]


def test_only_exits_by_its_selection_and_leaves_the_phase_incomplete(shop):
    shop.manifest(shop.counted("a"), shop.counted("b", "false"))
    outcome = shop.check("--only", "a")
    assert (outcome.code, shop.probes()) == (0, ["a", "a"])
    assert (outcome["b"]["reason"], outcome.report["phases"]["build"]["status"]) == ("not run", "PENDING")
    assert shop.status().code == 3
    assert shop.check("--only", "b").code == 1
    assert shop.check("--only", "a").code == 0
    assert shop.status().code == 1
    assert shop.check("--only", "a", "--phase", "validate").code == 2


def test_execution_runner_leaves_worker_checks_not_run(shop):
    shop.manifest(check("a", "true"), check("w", "true", execution="worker"))
    outcome = shop.check("--execution", "runner")
    assert (outcome.code, outcome["w"]["reason"]) == (0, "not run")
    assert outcome.report["phases"]["build"]["status"] == "PENDING"
    assert "the build phase has none" in shop.check()["w"]["reason"]


def test_execution_runner_does_not_clear_a_faulty_worker(shop):
    shop.manifest(check("a", "true"))
    shop.settings(workers={"builder": {"phase": "build", "command": ["codex", "exec", "--cd", "elsewhere"]}})
    assert shop.check().code == 1
    assert shop.check("--execution", "runner").code == 0
    assert shop.status().code == 1


def test_a_check_protects_only_its_own_phase(shop):
    shop.manifest(shop.counted("a"), shop.counted("b", "false", phase="validate"))
    assert (shop.check("--phase", "build").code, shop.probes()) == (0, ["a", "a"])
    assert shop.check("--phase", "planning").code == 0
    assert shop.status().code == 0


def test_a_check_of_one_phase_counts_only_that_phase(shop):
    shop.manifest(check("bad", "false"), *(check(name, "true", phase="validate") for name in "ab"))
    assert shop.run("check").out.endswith("BLOCKED  2 ready · 1 blocked\n")
    assert shop.run("check", "--phase", "validate").out.endswith("READY  2 ready\n")


def test_checks_run_side_by_side_up_to_jobs(shop):
    shop.manifest(*(shop.held(name) for name in "abc"))
    shop.settings(jobs=2)
    running = shop.start("check")
    shop.pid_of("a"), shop.pid_of("b")
    assert [entry["status"] for entry in shop.status().report["checks"]] == ["RUNNING", "RUNNING", "PENDING"]
    assert shop.copies() == []
    release(shop)
    assert shop.finish(running).code == 0


def test_one_job_keeps_manifest_order(shop):
    shop.manifest(shop.counted("z", phase="validate"), shop.counted("a"), shop.counted("m", phase="planning"))
    shop.check("--jobs", "1")
    assert shop.probes() == list("zamzam")


def test_an_exclusive_check_runs_alone(shop):
    shop.manifest(shop.counted("before"), shop.held("alone"), shop.counted("after"))
    shop.settings(exclusive=["alone"])
    running = shop.start("check")
    shop.pid_of("alone")
    assert [statuses(entry) for entry in shop.status().report["checks"]] == [["READY"], ["RUNNING"], []]
    release(shop)
    assert shop.finish(running).code == 0


def test_a_second_executor_says_who_it_waits_for_then_reuses(shop):
    shop.manifest(shop.held("a", reuse=True))
    first = shop.start("check")
    shop.pid_of("a")
    second = shop.start("check", "--json")
    assert second.stderr.readline() == f"Waiting for preflight check (process {first.pid}).\n"
    release(shop)
    assert shop.finish(first).code == 0
    assert shop.finish(second)["a"]["reused"]
    assert shop.probes() == ["a", "a"]
