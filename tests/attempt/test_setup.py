"""When a setup step runs, and what becomes of it."""

import shutil

import pytest

from tests.support.projects import contents, is_alive, release, shell, until_released
from tests.support.reports import log_of
from tests.support.setup_steps import configure, entry, runs, step


def test_a_step_runs_once_before_the_checks_and_keeps_its_log(shop):
    configure(shop, step(shop, script="echo fetched; mkdir deps"), checks=[shell("a", f"test -d {shop.root}/deps")])
    first, second = shop.check(), shop.check("--force")
    assert (first.code, second.code, runs(shop)) == (0, 0, ["packages"])
    assert (entry(first)["ran_because"], entry(first)["reused"]) == (["deps is missing"], False)
    assert (entry(second)["summary"], log_of(entry(second))) == ("done", "fetched\n")
    assert shop.run("logs", "packages").out == "fetched\n"


@pytest.mark.parametrize("why", ["deps is missing", "its paths changed: lock"])
def test_status_shows_a_step_that_is_due_and_writes_nothing(shop, why):
    configure(shop, step(shop))
    assert shop.check().code == 0
    shutil.rmtree(shop.root / "deps") if "missing" in why else shop.write("lock", "2")
    before = contents(shop.state), contents(shop.root)
    status = shop.status()
    assert (status.report["status"], entry(status)["status"]) == ("STALE", "STALE")
    assert entry(status)["changed_since"] == [why]
    assert (contents(shop.state), contents(shop.root)) == before
    assert entry(shop.check())["ran_because"] == [why]
    assert runs(shop) == ["packages"] * 2


def test_only_its_own_paths_and_its_command_make_it_run_again(shop):
    configure(shop, step(shop, paths=["lock", "*.req"]))
    shop.write("a.req")
    shop.check()
    shop.write("other")
    assert (shop.check().code, runs(shop)) == (0, ["packages"])
    shop.write("sub/b.req")
    assert entry(shop.check())["ran_because"] == ["its paths changed: sub/b.req"]
    configure(shop, step(shop, script="true", paths=["lock", "*.req"]))
    assert entry(shop.check())["ran_because"] == ["its command changed"]


def test_what_is_already_there_is_adopted_and_clean_does_not_adopt_it_again(shop):
    configure(shop, step(shop))
    shop.write("deps/by-hand")
    assert (entry(shop.check())["summary"], runs(shop)) == ("adopted", [])
    shop.write("lock", "2")
    shop.run("clean")
    assert (shop.check().code, runs(shop)) == (0, ["packages"])


def test_steps_run_in_order_and_one_is_not_adopted_for_what_an_earlier_one_made(shop):
    configure(shop, step(shop, "first", f"mkdir -p deps; test -e {shop.outside}/mended"), step(shop, "second"))
    failed = shop.check()
    assert [each["status"] for each in failed.report["setup"]] == ["BLOCKED", "PENDING"]
    (shop.outside / "mended").touch()
    assert (shop.check().code, runs(shop)) == (0, ["first", "first", "second"])


def test_a_step_runs_again_if_an_earlier_one_removes_what_it_made(shop):
    second = step(shop, "second", "touch deps/client", creates="deps/client", paths=[])
    configure(shop, step(shop, "first", "rm -rf deps; mkdir deps"), second)
    shop.check()
    shop.write("lock", "2")
    assert (shop.check().code, runs(shop)) == (0, ["first", "second"] * 2)


def test_a_failure_blocks_with_its_log_and_is_never_adopted(shop):
    failing = step(shop, script="mkdir -p deps; echo $GH_TOKEN/$NPM_TOKEN; echo NPM_TOKEN is unset; exit 7")
    configure(shop, failing, checks=[shop.counted("a")], pass_env=["GH_TOKEN"])
    outcome = shop.check(env={"GH_TOKEN": "passed-secret", "NPM_TOKEN": "withheld-secret"})
    assert outcome.report["errors"] == ["setup step packages: exit 7 in the workspace"]
    assert "pass_env: [NPM_TOKEN]" in entry(outcome)["hints"][0]
    assert not any(b"-secret" in data for _, data in contents(shop.state).values())
    assert (outcome["a"]["status"], shop.probes()) == ("PENDING", [])
    shop.run("clean")
    assert "NPM_TOKEN is unset" in shop.run("check").out.partition("\n✗ setup packages\n")[2]
    assert "### setup packages" in shop.run("report").out
    assert 'name="setup packages"' in shop.run("report", "--format", "junit").out
    configure(shop, failing | {"id": "renamed"})
    assert entry(shop.check())["status"] == "BLOCKED"


@pytest.mark.parametrize("mishap", ["move", "damage"])
def test_a_failed_step_is_not_adopted_after_a_move_or_the_loss_of_its_record(shop, mishap):
    configure(shop, step(shop, script="mkdir -p deps; false"))
    shop.check()
    if mishap == "move":
        shop = shop.at(shop.root.rename(shop.root.with_name("moved")))
    else:
        next(shop.store.glob("setup/*.steps.json")).write_text("{")
    assert (entry(shop.check())["status"], runs(shop)) == ("BLOCKED", ["packages"] * 2)


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"script": "true"}, "it ended with exit 0, but did not make deps"),
        ({"script": "mkdir deps; echo 2 > lock"}, "while it ran, source changed: lock"),
        ({"script": "sleep 60", "timeout_seconds": 0.1}, "timed out after 0.1s"),
        ({"argv": ["no-such-installer"]}, "could not start no-such-installer"),
        ({"cwd": "web"}, "its cwd web is not a folder inside the project"),
        ({"cwd": "away"}, "its cwd away is not a folder inside the project"),
        ({"paths": ["lock", "lokc"]}, "its paths entry 'lokc' matches no source file"),
    ],
)
def test_a_block_has_its_reason_and_a_way_forward(shop, fields, reason):
    (shop.root / "away").symlink_to(shop.outside)
    configure(shop, step(shop, **fields))
    outcome = shop.check()
    assert outcome.report["status"] == shop.status().report["status"] == "BLOCKED"
    assert reason in entry(outcome)["reason"]
    assert entry(outcome)["recovery"]


@pytest.mark.parametrize(
    ("fields", "fault"),
    [
        ({"id": "packages"}, "the id 'packages' is repeated. Give each step its own."),
        ({"id": "a"}, "setup[1].id: a check has the id 'a' too. Give the step another."),
        ({"id": "inputs"}, "one of Preflight's gates. Give the step another id."),
        ({"cwd": "../up"}, "setup[1].cwd: '../up' must be"),
        ({"creates": "/opt/deps"}, "setup[1].creates: '/opt/deps' must be"),
        ({"paths": ["lokc"]}, "setup[1].paths: 'lokc' matches no source file. Correct or remove it."),
    ],
)
def test_validate_names_bad_input(shop, fields, fault):
    configure(shop, step(shop), step(shop, "other") | fields)
    outcome = shop.run("validate")
    assert (outcome.code, fault in outcome.err) == (2, True), outcome


def test_cwd_moves_only_the_command_even_in_a_project_below_the_top(shop):
    inner = shop.at(shop.root / "inner")
    inner.write("web/lock")
    configure(inner, step(inner, cwd="web", creates="web/deps", paths=["/web/lock"]))
    assert inner.check().code == 0
    assert (inner.root / "web/deps").is_dir()


def test_nothing_runs_unapproved_or_with_a_changed_input(shop):
    configure(shop, step(shop))
    shop.write("install.sh")
    shop.run("pin", "install.sh")
    assert shop.check().report["status"] == "BLOCKED"
    shop.run("approve")
    shop.write("install.sh", "edited")
    assert "input install.sh changed" in shop.check().report["errors"][0]
    assert runs(shop) == []


def test_a_step_may_install_a_runtime_file_and_leaves_no_process(shop):
    configure(shop, step(shop, script=f"mkdir deps; touch deps/tool; sleep 60 & echo $! > {shop.outside}/left.pid"))
    shop.manifest(shell("a", "true"), runtime_files=["deps/tool"])
    assert shop.check("--approve").code == 0
    assert not is_alive(shop.pid_of("left"))


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["PAUSED", "INTERRUPTED"])
def test_a_step_that_is_cut_short_is_ended_and_runs_again(shop, ending):
    wait = until_released(shop, f"echo $$ > {shop.outside}/step.pid")
    configure(shop, step(shop, script=f"mkdir -p deps; {wait}"))
    executor = shop.start("check")
    pid = shop.pid_of("step")
    assert entry(shop.status())["status"] == "RUNNING"
    waiting = shop.run("exec", "--phase", "build", "--wait-timeout", "0.1", "--", "true")
    assert "still holds the attempt lock" in waiting.err
    shop.run("pause") if ending == "PAUSED" else executor.kill()
    shop.finish(executor)
    assert entry(shop.status())["status"] == ending
    release(shop)
    resumed = shop.run("resume", "--json")
    assert (resumed.code, entry(resumed)["ran_because"]) == (0, ["it has not finished here"])
    assert not is_alive(pid)
