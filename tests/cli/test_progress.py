"""What the commands without a console say while they work, and about why."""

import pytest

from tests.support.projects import ROOT, check, release, shell, until_released

pytestmark = pytest.mark.slow


def test_it_says_what_is_still_running(project):
    project.manifest(shell("quick", "true"), shell("slow", until_released(project), timeout_seconds=200))
    process = project.start("check", "--json")
    reminders = (line for line in process.stderr if "still running" in line and "quick" not in line)
    line = next(reminders)
    release(project)
    assert line.startswith("… still running: slow ") and line.endswith("s/200s\n")
    assert project.finish(process).report["status"] == "READY"


def test_why_a_check_ran_is_brief_and_a_finished_step_gives_no_reason(project):
    project.write(".gitignore", "made\n")
    project.manifest(shell("a", "true"))
    project.settings(setup=[{"id": "make", "argv": ["mkdir", "made"], "creates": "made"}])
    first = project.run("check")
    assert "made is missing" in first.err and "is missing" not in first.out

    for number in range(9):
        project.write(f"module_{number}.txt")
    project.commit()
    second = project.run("check")
    assert "a in the workspace: source changed (+2 more)\n" in second.err
    assert "module_0.txt" in project.status()["a"]["ran_because"][0]


def test_the_collection_helpers_result_stays_in_the_log_alone(project):
    project.write("test_a.py", "import absent\n")
    project.manifest(check("a", "{python}", f"{ROOT}/runtime/autocode_preflight_unittest.py", "--discover", "."))
    report = project.run("check").out
    assert "No module named 'absent'" in report and "tests_executed" not in report
    assert "tests_executed" in project.run("logs", "a").out
