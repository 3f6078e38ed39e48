import json
import os
import shutil
import subprocess

import pytest

from tests.support.projects import MANIFEST, SETTINGS, check, contents, release, shell

BRACKETS = "[/x] [k=v, w={'b[1]'}]"
HOSTILE = f"{BRACKETS}\x1b]52;c;aGk=\x07\x1bc end"


def test_the_json_report_has_one_shape(shop):
    shop.manifest(check("a", "false"))
    for outcome in (shop.check(), shop.status(), shop.run("resume", "--json")):
        report, entry = outcome.report, outcome["a"]
        assert outcome.code == 1
        top = {"schema": 1, "status": "BLOCKED", "errors": [], "workers": [], "design": [], "launches": []}
        assert report.items() >= top.items()
        assert os.path.isfile(report["phases"]["build"]["receipt"])
        fields = {"phase": "build", "execution": "runner", "reused": False, "recovery": "Mend a.", "hints": []}
        assert entry.items() >= fields.items()
        probe = entry["probes"][1]
        assert probe.items() >= {"context": "copy", "role": None, "exit_code": 1, "timed_out": False}.items()
        assert isinstance(probe["duration_seconds"], float)
        assert os.path.isabs(probe["log"])


def test_plain_output_shows_reason_tail_path_and_recovery(shop):
    shop.manifest(shell("a", "echo oh $((6 * 7)); exit 7"))
    outcome = shop.run()
    assert outcome.code == 1
    for text in ("exit 7", "oh 42", shop.status()["a"]["probes"][0]["log"], "Mend a."):
        assert text in outcome.out


def test_brackets_are_shown_and_sequences_are_not(shop):
    shop.write("noise", HOSTILE)
    shop.manifest(shell("a", "cat noise; false", recovery=f"Do {HOSTILE}"))
    checked, logs = shop.run("check"), shop.run("logs", "a")
    assert f"Do {BRACKETS} end" in checked.out
    assert f"│ {BRACKETS} end" in checked.out
    assert logs.out == f"{BRACKETS} end\n" * 2
    shop.manifest(check("a", "echo", HOSTILE))
    others = [shop.run("report", "--format", form) for form in ("markdown", "json", "junit")]
    for outcome in (checked, logs, *others, shop.run("status"), shop.run("approve")):
        assert not {"\x1b", "\x07"} & set(outcome.out + outcome.err)


def test_the_project_is_found_upward_or_named_on_either_side(shop):
    shop.manifest(shop.counted("a"))
    deep = shop.write("src/deep/x").parent
    assert shop.check(cwd=deep).report["project"] == str(shop.root)
    assert shop.run("-C", shop.root, "status", cwd=shop.outside).code == 0
    assert shop.run("status", "-C", shop.root, "--task-preflight", MANIFEST, cwd=shop.outside).code == 0


@pytest.mark.parametrize("command", ["check", "status", "resume"])
def test_an_invalid_manifest_is_one_json_document_and_changes_nothing(shop, command):
    shop.manifest(check("a", "true"))
    shop.check()
    shop.run("pause")
    before = contents(shop.state)
    shop.write(MANIFEST, "{")
    outcome = shop.run(command, "--json")
    assert (outcome.code, outcome.report["status"]) == (2, "BLOCKED")
    assert outcome.report["errors"][0].startswith(f"{MANIFEST}: line 1")
    assert contents(shop.state) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["check", "--task-preflight", "nope.json"], "nope.json: does not exist"),
        (["check", "--task-preflight", "qualification"], "is not a regular file"),
        (["check", "-C", "nope"], "is not a folder"),
        (["check", "-C", "loop"], "is not a folder"),
        (["check", "--task-preflight", "loop/a.json"], "can't be read"),
        (["pin", "loop/a"], "loop/a"),
        (["status", "--all", "--state-dir", "loop"], "symbolic links"),
        (["check", "-C", "../outside"], "git init"),
        (["check", "-C", "empty"], "preflight init"),
        (["pause", "-C", "empty"], "no run or manifest"),
        (["check", "--only", "b"], "no check 'b'"),
        (["check", "--jobs", "0"], "above 0"),
        (["check", "--phase", "test"], "invalid choice"),
        (["check", "--forc"], "unrecognized"),
        (["logs", "b"], "There are: a"),
        (["approve", "--only", "plan"], "preflight approve"),
    ],
)
def test_bad_input_is_explained_and_stores_nothing(shop, arguments, message):
    shop.manifest(check("a", "true"))
    (shop.root / "empty").mkdir()
    (shop.root / "loop").symlink_to("loop")
    outcome = shop.run(*arguments)
    assert (outcome.code, outcome.out) == (2, "")
    assert message in outcome.err
    assert not shop.state.exists()


def test_a_missing_git_is_named(shop):
    assert "Git is not installed" in shop.run("check", env={"PATH": str(shop.home)}).err


def test_looking_writes_nothing(shop):
    shop.manifest(shop.counted("a"))
    assert (shop.run("validate").code, shop.status().code, shop.run("logs", "a").code) == (0, 3, 3)
    assert not shop.state.exists()
    shop.check()
    shop.write("new.py")
    before = contents(shop.root.parent)
    assert [shop.run(*command).code for command in (["status"], ["validate"], ["report"], ["logs", "a"])] == [
        3,
        0,
        0,
        0,
    ]
    assert contents(shop.root.parent) == before


def test_validate_reports_both_files(shop):
    shop.manifest(check("a", "true", phase="test"))
    shop.settings(jobs=0)
    outcome = shop.run("validate")
    assert outcome.code == 2
    assert [line.split(":")[0] for line in outcome.err.splitlines()] == [MANIFEST, SETTINGS]


def test_logs_follows_a_check_to_its_end(shop):
    shop.manifest(shop.held("a"))
    shop.start("check")
    shop.pid_of("a")
    following = shop.start("logs", "a", "-f")
    assert following.stdout.readline() == "held\n"
    release(shop)
    outcome = shop.finish(following)
    assert outcome.code == 0
    assert "a in the source copy" in outcome.err


def test_clean_keeps_the_approval_and_the_pause(shop):
    shop.manifest(check("a", "true"))
    shop.check()
    shop.run("pause")
    shop.write(".preflight/copy-left.tmp/x")
    assert shop.run("clean").code == 0
    assert (shop.copies(), [*shop.store.rglob("*.log"), *shop.store.glob("receipts/*")]) == ([], [])
    assert shop.check().code == 3
    resumed = shop.run("resume", "--json")
    assert (resumed.code, resumed["a"]["reused"]) == (0, False)

    shutil.rmtree(shop.state)
    shop.write(".preflight/copy-left.tmp/x")
    assert (shop.run("clean").code, shop.copies(), shop.state.exists()) == (0, [], False)


def test_schemas_are_json(shop):
    assert "checks" in json.loads(shop.run("schema").out)["required"]
    assert "workers" in json.loads(shop.run("schema", "settings").out)["properties"]


@pytest.mark.parametrize(("stream", "code"), [("stdout", 141), ("stderr", 0)])
def test_a_reader_that_has_gone_causes_no_crash(shop, stream, code):
    shop.manifest(check("a", "true"))
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as gone:
        streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, stream: gone}
        ended = shop.check(**streams)
    assert ended.code == code


@pytest.mark.slow
def test_no_headless_command_imports_textual(project):
    project.manifest(check("a", "false"))
    commands = [
        "",
        "status",
        "pause",
        "resume",
        "approve",
        "logs a",
        "validate",
        "report",
        "exec --phase build -- true",
    ]
    for command in commands:
        imports = project.run(*command.split(), env={"PYTHONPROFILEIMPORTTIME": "1"}).err
        assert "preflight_tui.cli" in imports
        assert " textual" not in imports, command


def test_a_launch_under_the_approved_files_loads_no_parser(project):
    project.manifest(check("a", "true"))
    project.settings(plan="plan.yaml")
    project.write("plan.yaml", "acceptance_criteria: []")
    profile = {"PYTHONPROFILEIMPORTTIME": "1"}
    first = project.run("approve", env=profile)
    launch = project.run("exec", "--phase", "build", "--", "true", env=profile)
    assert launch.code == 0
    for parser in (" pydantic", " yaml"):
        assert parser in first.err
        assert parser not in launch.err
