from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from preflight_tui.agents.debrief import Call
from preflight_tui.agents.wildcards import lets_any_code_run
from preflight_tui.common.shell import words_in
from preflight_tui.learning.lessons import Sighting, Teacher, explanation
from preflight_tui.learning.spellings import name_of, without_filters
from preflight_tui.workspace.environment import secrets_in_words

TEACHER = Teacher(None, "builder", "claude", [Path("/shop")], ["made-up-key-0123"])


def lessons(*lines, by="no-rule", others=()):
    sightings = [Sighting("claude", Call("Bash", "command", line), 1, by) for line in lines]
    return TEACHER.lessons([*sightings, *others])


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("npm test -- --watch=false", "npm test"),
        ("cd web && npm run lint 2>&1 | tail -20", "npm run lint"),
        ("ls && CI=1 timeout 60 uv run pytest tests/a.py", "CI=1 timeout 60 uv run pytest"),
        ("python3 -m pytest -q", "python3 -m pytest"),
        ("git commit -m 'a; b'", "git commit"),
        ("cat notes", "cat notes"),
        ("node bench.js --quick", "node bench.js"),
        ("bash -c 'make all'", "bash"),
    ],
)
def test_the_name_that_spellings_share(line, name):
    assert name_of(line) == name


@pytest.mark.parametrize(
    ("lines", "entries"),
    [
        (["npm test"], ["npm test"]),
        (["npm test", "npm test 2>&1 | tail"], ["npm test", "npm test 2>&1 | tail"]),
        (["pytest -q a.py", "pytest -q b.py"], ["pytest -q *", "pytest -q a.py", "pytest -q b.py"]),
        (["cd /shop && make", "cd '/shop/my web' && make"], ["make", "cd 'my web' && make"]),
        (["cd /shopping && make"], ["cd /shopping && make"]),
    ],
)
def test_a_group_is_as_narrow_as_it_can_be(lines, entries):
    assert [list(lesson.entries) for lesson in lessons(*lines)] == [entries]


def test_no_pattern_fits_what_was_meant_to_be_refused():
    barred = Sighting("claude", Call("Bash", "command", "git push --force"), 1, "rule")
    offered, refused = lessons("git push origin", "git push --tags", others=[barred])
    assert (offered.entries, refused.target) == (("git push origin", "git push --tags"), None)


@pytest.mark.parametrize(
    "line",
    [
        "bash -c *",
        "python *",
        ".venv/bin/python3.12 -u *",
        "CI=1 timeout 9 *",
        "uv run *",
        "npx *",
        "git *",
        "*",
        "a; node *.js",
    ],
)
def test_what_lets_any_code_run(line):
    assert lets_any_code_run(line)


@pytest.mark.parametrize(
    "line", ["bash -c 'make'", "python -m pytest *", "python a.py *", "npm test *", "uv run ruff *"]
)
def test_what_does_not(line):
    assert not lets_any_code_run(line)


@pytest.mark.parametrize(
    "line", ["make made-up-key-0123", "make [secret]", "cat <<END\nx\nEND", "make " + "x" * 1000, " "]
)
def test_what_is_never_offered(line):
    assert [lesson.target for lesson in lessons(line)] == [None]


def test_a_check_has_no_filter_that_would_hide_its_failure():
    assert [each.entries for each in lessons("make test 2>&1 | tail -5 | head", by="sandbox")] == [("make test",)]
    assert without_filters("grep 'a | tail' notes") == "grep 'a | tail' notes"


@pytest.mark.parametrize(
    ("line", "secrets"),
    [
        ("API_TOKEN=abcd1234 npm test", {"abcd1234"}),
        ("deploy --password 'two words' --author me", {"two words"}),
        (
            "curl -H 'X-Api-Key: abcd1234' 'https://me:pass1234@host/?token=efgh5678'",
            {"abcd1234", "pass1234", "efgh5678"},
        ),
        ("gh auth login ghp_0123456789abcdefghij", {"ghp_0123456789abcdefghij"}),
        ("TOKEN=$GH_TOKEN git fetch --no-auth --all", set()),
    ],
)
def test_a_secret_that_no_variable_has(line, secrets):
    assert secrets_in_words(words_in(line)) == secrets


@given(st.lists(st.lists(st.sampled_from([*"ab -=*/'\"\\|&;()<>$#\n", "cd ", "env ", "npx ", "uv run "])).map("".join)))
def test_any_text_gives_lessons_on_one_line_each(lines):
    for lesson in lessons(*lines):
        assert all(text.isprintable() for text in (*lesson.entries, *explanation(lesson, "builder")))
