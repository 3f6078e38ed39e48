"""`make test-quick` takes every test that has no mark, and such a test can't get at a real part."""

import re
import sys

import pytest

from tests.support.agents import agent_project
from tests.support.projects import ROOT, find_chromium, real_part

SAMPLE = """\
import shutil, subprocess, pytest

def test_plain():
    assert subprocess.call(["git", "--version"]) == 0
    assert shutil.which("codex") is None

def test_careless():
    subprocess.call(["some-tool"])

@pytest.mark.slow
def test_slow(): pass

@pytest.mark.real_parts
def test_marked(): pass

def test_with_the_fixture(agents): pass
"""


@pytest.mark.slow
def test_marked_tests_are_left_out_and_one_that_lacks_its_mark_fails(project):
    for name in ("codex", "some-tool"):
        project.write(f"bin/{name}", f"#!/bin/sh\ntouch '{project.root}/ran'\n", 0o755)
    sample = project.write("test_sample.py", SAMPLE)
    options = ["-c", ROOT / "pyproject.toml", "-p", "tests.conftest", "-p", "no:cacheprovider", "--quick"]
    env = {"PATH": f"{project.root}/bin:{project.env['PATH']}"}
    outcome = project.call(sys.executable, "-m", "pytest", *options, sample, cwd=ROOT, env=env)
    assert "2 passed, 3 deselected, 1 error" in outcome.out, outcome
    assert "the test called for some-tool: mark the test with" in outcome.out
    assert not (project.root / "ran").exists()


@pytest.mark.parametrize(
    "reach",
    [
        lambda project: agent_project().__enter__(),
        lambda project: real_part("node_modules/.bin/codex"),
        lambda project: find_chromium(whole=False),
        lambda project: project.write_etc("profile", ""),
    ],
    ids=["agents", "node_modules", "browser", "namespace"],
)
def test_a_real_part_is_refused_without_the_mark(project, reach):
    with pytest.raises(AssertionError, match="is a real part: mark the test"):
        reach(project)


def test_no_test_has_its_own_way_to_the_installed_parts():
    way = re.compile(r"(ROOT|parents\[\d\]|\.parent\.parent)\W+(node_modules|\.venv)")
    assert [path.name for path in (ROOT / "tests").rglob("*.py") if way.search(path.read_text())] == []
