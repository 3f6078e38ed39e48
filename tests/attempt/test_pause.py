from tests.support.projects import MANIFEST, is_alive, release, wait_for


def test_a_pause_from_another_process_ends_probes_and_lasts_until_resume(shop):
    shop.manifest(shop.counted("quick"), shop.held("slow", "copy"), shop.counted("last"))
    running = shop.start("check", "--json", "--jobs", "1")
    probe = shop.pid_of("slow")
    assert shop.run("pause").code == 0
    outcome = shop.finish(running)
    assert (outcome.code, outcome.report["status"]) == (3, "PAUSED")
    assert [entry["status"] for entry in outcome.report["checks"]] == ["READY", "PAUSED", "PAUSED"]
    assert not is_alive(probe)
    assert shop.copies() == []

    shop.probes()
    release(shop)
    assert (shop.check("--force").code, shop.status().report["status"], shop.probes()) == (3, "PAUSED", [])
    resumed = shop.run("resume", "--json")
    assert (resumed.code, resumed["slow"]["ran_because"]) == (0, ["paused last time"])
    assert sorted(shop.probes()) == ["last", "last", "slow", "slow"]


def test_a_pause_also_stops_an_executor_that_waits(shop):
    shop.manifest(shop.held("a"))
    first = shop.start("check")
    shop.pid_of("a")
    second = shop.start("check")
    wait_for(lambda: "Waiting" in second.stderr.readline())
    shop.run("pause")
    assert (shop.finish(first).code, shop.finish(second).code, shop.probes()) == (3, 3, ["a"])


def test_resume_checks_only_attempted_phases_and_reuses_what_holds(shop):
    shop.manifest(
        shop.counted("ready", phase="planning"),
        shop.counted("mended", f"test -e '{shop.outside}/up'"),
        shop.counted("unasked", "false", phase="validate"),
    )
    shop.check("--phase", "planning", "--phase", "build")
    assert shop.run("resume").code == 1
    shop.probes()
    (shop.outside / "up").touch()
    assert (shop.run("resume").code, shop.probes()) == (0, ["mended", "mended"])
    assert (shop.run("resume").code, shop.probes()) == (0, [])


def test_a_damaged_pause_record_holds_until_resume(shop):
    shop.manifest(shop.counted("a"))
    shop.check()
    (shop.store / "pause.json").write_text("{")
    assert shop.check().code == 3
    assert shop.run("resume").code == 0


def test_an_unusable_manifest_can_be_paused_but_not_resumed(shop):
    shop.write(MANIFEST, "{")
    assert (shop.run("pause").code, shop.run("resume").code) == (0, 2)
    shop.manifest(shop.counted("a"))
    assert shop.check().code == 3


def test_resume_runs_a_check_that_is_never_reused(shop):
    service = shop.write("../outside/up")
    shop.manifest(shop.counted("service", f"test -e '{service}'", reuse=False))
    assert shop.check().code == 0
    service.unlink()
    assert shop.run("resume").code == 1
