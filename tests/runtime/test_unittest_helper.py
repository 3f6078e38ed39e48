import json
import os
import shutil
from pathlib import Path

import pytest

RUNTIME = Path(__file__).parents[2] / "runtime"
TESTS = """
import unittest

class T(unittest.TestCase):
    def test_b(self): open("ran", "w").close()
    def test_a(self): open("ran", "w").close()
"""
IDS = ["test_x.T.test_a", "test_x.T.test_b"]
SKIP = "import unittest\nraise unittest.SkipTest('no database')"


def collect(scratch, *args, **options):
    done = scratch.run("unittest", *args, **options)
    document = json.loads(done.stdout)
    assert done.returncode == {"READY": 0, "BLOCKED": 1}[document["status"]]
    return document, done.stderr


def errors(scratch, *args):
    document, stderr = collect(scratch, *args)
    found = document["errors"] + [error for each in document["collections"] for error in each["errors"]]
    assert document["status"] == ("BLOCKED" if found else "READY")
    assert all(error in stderr for error in found)
    return found


def test_both_modes_collect_without_running_or_writing(scratch):
    scratch.write("test_x.py", TESTS)
    runtime = shutil.copytree(RUNTIME, scratch.root.parent / "rt", ignore=shutil.ignore_patterns("*.pyc"))
    document, _ = collect(scratch, "--named", "test_x", "--discover", ".", runtime=runtime)
    ready = {"status": "COLLECTION_READY", "identities": IDS, "errors": []}
    assert document == {
        "status": "READY",
        "tests_executed": False,
        "collections": [{"mode": "named", **ready}, {"mode": "discovery", **ready}],
        "exclusions": {},
        "errors": [],
    }
    assert os.listdir(scratch.root) == ["test_x.py"]
    assert list(runtime.rglob("*.pyc")) == []


def test_a_name_may_be_a_path_and_discovery_takes_its_flags(scratch):
    scratch.write("pkg/__init__.py")
    scratch.write("pkg/check_x.py", TESTS)
    flags = ["--discover", "pkg", "--top-level", ".", "--pattern", "check_*.py"]
    document, _ = collect(scratch, "--named", "pkg/check_x.py", *flags)
    wanted = ["pkg.check_x.T.test_a", "pkg.check_x.T.test_b"]
    assert [each["identities"] for each in document["collections"]] == [wanted, wanted]


def test_output_at_import_stays_off_stdout(scratch):
    noise = r"import os; print('one'); os.system('echo two'); os.write(1, b'\xed three')"
    scratch.write("test_x.py", noise + TESTS)
    document, stderr = collect(scratch, "--named", "test_x")
    assert document["status"] == "READY"
    assert stderr == "test_x | one\ntest_x | two\ntest_x | \ufffd three\n"


@pytest.mark.parametrize("args", [("--named", "test_x"), ("--discover", ".")])
def test_a_broken_import_shows_only_the_projects_frames(scratch, args):
    path = scratch.write("test_x.py", "import absent_dependency\n")
    [error] = errors(scratch, *args)
    assert error.splitlines()[1:] == [
        "Traceback (most recent call last):",
        f'  File "{path}", line 1, in <module>',
        "    import absent_dependency",
        "ModuleNotFoundError: No module named 'absent_dependency'",
    ]


@pytest.mark.parametrize(
    ("source", "named", "discovered"),
    [
        (TESTS + "import sys; sys.exit(0)", "SystemExit: 0", "SystemExit: 0"),
        (TESTS + "import os; os._exit(0)", "exited with code 0 before", "exited with code 0 before"),
        (TESTS + "import atexit, os; atexit.register(os._exit, 3)", "code 3 while", "code 3 while"),
        (SKIP, "SkipTest: no database", "every module skipped itself"),
        ("def broken(:", "SyntaxError", "SyntaxError"),
        ("", "no tests were collected", "no tests were collected"),
    ],
)
def test_a_module_that_gives_no_usable_tests_blocks(scratch, source, named, discovered):
    scratch.write("test_x.py", source)
    first, second = errors(scratch, "--named", "test_x", "--discover", ".")
    assert named in first
    assert discovered in second


def test_discovery_lists_a_skipped_module_beside_real_tests(scratch):
    scratch.write("test_x.py", TESTS)
    scratch.write("test_db.py", SKIP)
    document, stderr = collect(scratch, "--discover", ".")
    assert document["status"] == "READY"
    assert document["collections"][0]["identities"] == [*IDS, "unittest.loader.ModuleSkipped.test_db"]
    assert stderr == "note: test_db skipped itself on import\n"


def test_neither_discovery_nor_another_name_hides_a_broken_import(scratch):
    scratch.write("suite/sibling.py")
    scratch.write("suite/test_x.py", "import sibling" + TESTS)
    scratch.write("test_first.py", "import sys; sys.path.append('tests')" + TESTS)
    [error] = errors(scratch, "--named", "test_first", "--named", "suite.test_x", "--discover", "suite")
    assert error.startswith("suite.test_x: ")
    assert error.endswith("No module named 'sibling'")


def test_an_error_in_a_nested_loader_blocks(scratch):
    hook = "def load_tests(_, tests, __): return unittest.TestSuite([tests, load('gone')])"
    scratch.write("test_x.py", f"{TESTS}\nload = unittest.TestLoader().loadTestsFromName\n{hook}")
    [error] = errors(scratch, "--named", "test_x")
    assert error.endswith("No module named 'gone'")


def test_the_helpers_folder_is_not_importable(scratch):
    scratch.write("test_x.py", "import autocode_preflight_design" + TESTS)
    [error] = errors(scratch, "--named", "test_x")
    assert error.endswith("No module named 'autocode_preflight_design'")


def test_it_loads_under_a_safe_path(scratch):
    scratch.write("test_x.py", TESTS)
    document, _ = collect(scratch, "--named", "test_x", PYTHONSAFEPATH="1", PYTHONPATH=str(scratch.root))
    assert document["collections"][0]["identities"] == IDS


def test_a_process_left_by_an_import_does_not_hold_the_helper(scratch):
    # It lives until the helper has gone, as only then does its output lose its reader.
    wait = "import select; p = select.poll(); p.register(1, 0); p.poll()"
    scratch.write("test_x.py", f"import os\nif os.fork() == 0:\n    {wait}; os._exit(0)" + TESTS)
    assert errors(scratch, "--named", "test_x") == []


def test_a_repeated_identity_blocks(scratch):
    scratch.write("test_x.py", TESTS)
    [error] = errors(scratch, "--named", "test_x", "--named", IDS[0])
    assert error.startswith("test_x.T.test_a: collected 2 times")


def test_expected_ids_must_match_exactly(scratch):
    scratch.write("test_x.py", TESTS)
    expected = json.dumps({"named": IDS, "discovery": [IDS[0], "gone"]}, indent=1)
    scratch.write("ids.json", expected.replace("\n", "\r\n").encode("utf-8-sig"))
    assert errors(scratch, "--named", "test_x", "--discover", ".", "--expected-ids", "ids.json") == [
        "gone: in --expected-ids but not collected",
        "test_x.T.test_b: collected but not in --expected-ids",
    ]


def test_exclusions_are_audited_and_remove_nothing(scratch):
    scratch.write("test_x.py", TESTS)
    scratch.write("skip.json", json.dumps({IDS[0]: "needs a GPU", "gone": "slow"}))
    document, _ = collect(scratch, "--discover", ".", "--exclusions", "skip.json")
    assert document["collections"][0]["identities"] == IDS
    assert document["collections"][0]["errors"] == ["gone: in --exclusions but not discovered"]


@pytest.mark.parametrize(
    ("flag", "content", "message"),
    [
        ("--expected-ids", '{"discovery": [], "discovery": []}', "discovery: this key is repeated; keep one"),
        ("--expected-ids", '{"discovery":\n["a",\n]}', "line 2, column 5: remove the trailing comma"),
        ("--expected-ids", '{"discovery": [1]}', "discovery[0]: must be a nonempty string"),
        ("--expected-ids", '{"named": []}', "discovery: missing; list its identities"),
        ("--exclusions", '{"a": " "}', "a: the reason must be a nonempty string"),
        ("--exclusions", "[]", "must hold one JSON object, {...}"),
        ("--exclusions", b"\xff", "byte 0 is not UTF-8; save the file as UTF-8"),
    ],
)
def test_a_bad_file_is_named_with_the_place(scratch, flag, content, message):
    scratch.write("bad.json", content)
    assert errors(scratch, "--discover", ".", flag, "bad.json") == [f"bad.json: {message}"]


def test_hooks_surround_each_collection(scratch):
    scratch.write("hooks.py", "def up(): print('up')\ndef down(): print('down')")
    scratch.write("test_x.py", "print('load')" + TESTS)
    hooks = ["--setup", "hooks:up", "--teardown", "hooks:down"]
    document, stderr = collect(scratch, "--named", "test_x", "--discover", ".", *hooks)
    assert document["status"] == "READY"
    assert [line.split(" | ")[1] for line in stderr.splitlines()] == ["up", "load", "down"] * 2


def test_failed_hooks_block_and_teardown_follows_a_failed_setup(scratch):
    scratch.write("hooks.py", "def up(): raise OSError('no port')\nasync def down(): pass")
    scratch.write("test_x.py", TESTS)
    setup, teardown = errors(scratch, "--named", "test_x", "--setup", "hooks:up", "--teardown", "hooks:down")
    assert setup.endswith("OSError: no port")
    assert "--teardown hooks:down never ran" in teardown


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ([], "give --named NAME"),
        (["--named", "x", "--setup", "a:b"], "go together"),
        (["--named", "x", "--setup", "a"], "write MODULE:FUNCTION"),
        (["--named", "x", "--pattern", "*.py"], "need --discover"),
    ],
)
def test_bad_usage_exits_2(scratch, args, message):
    done = scratch.run("unittest", *args)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
