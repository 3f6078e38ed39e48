from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from preflight_tui.agents.debrief import Call
from preflight_tui.agents.typed_lines import lets_any_code_run
from preflight_tui.learning.lessons import Sighting, Teacher
from preflight_tui.learning.spellings import name_of, without_hiding
from preflight_tui.learning.wording import explanation
from preflight_tui.workspace.typed_secrets import secrets_in_text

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
        ("git -C /shop add notes", "git -C /shop add"),
        ("npm test && git reset --hard", "npm test && git reset"),
        ("npm test > out.txt", "npm test > out.txt"),
        ("npm test >/dev/null 2>&1", "npm test"),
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
        (
            ["git add . && git commit -m a", "git add . && git commit -m b"],
            ["git commit -m *", "git add . && git commit -m a", "git add . && git commit -m b"],
        ),
        (["cd /shopping && make"], ["cd /shopping && make"]),
    ],
)
def test_a_group_is_as_narrow_as_it_can_be(lines, entries):
    assert [list(lesson.entries) for lesson in lessons(*lines)] == [entries]


def sighting(line, by, reason=""):
    return Sighting("claude", Call("Bash", "command", line), 1, by, reason)


def test_no_line_is_offered_that_has_a_command_that_was_meant_to_be_refused():
    assert [each.target for each in lessons("make && git push", others=[sighting("git push", "rule")])] == [None, None]


def test_each_refusal_of_the_sandbox_gets_its_own_check():
    sightings = [sighting(f"mkdir /{name}", "sandbox", f"/{name}: Read-only file system") for name in "ab"]
    assert [each.entries for each in TEACHER.lessons(sightings)] == [("mkdir /a",), ("mkdir /b",)]


@pytest.mark.parametrize(
    ("reason", "entries"),
    [("'.git/index.lock': Read-only file system", ("git add --dry-run .",)), ("/cache: Read-only file system", ())],
)
def test_no_check_commits(reason, entries):
    assert [each.entries for each in TEACHER.lessons([sighting("git commit -am a", "sandbox", reason)])] == [entries]


@pytest.mark.parametrize("line", ["git push --force", "git commit -m a && git push origin main"])
def test_no_pattern_fits_what_was_meant_to_be_refused(line):
    barred = sighting(line, "rule")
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
        "git -C /shop *",
        "node --import tsx *",
        "bash -euo pipefail *",
        "npx tsx *",
        "sudo apt-get *",
        "docker compose exec web *",
        "*",
        "a; node *.js",
    ],
)
def test_what_lets_any_code_run(line):
    assert lets_any_code_run(line)


@pytest.mark.parametrize(
    "line",
    ["bash -c 'make'", "python -m pytest *", "python a.py *", "npm test *", "uv run ruff *", "git -C /shop add *"],
)
def test_what_does_not(line):
    assert not lets_any_code_run(line)


@pytest.mark.parametrize(
    "line", ["make made-up-key-0123", "make [secret]", "cat <<END\nx\nEND", "make " + "x" * 1000, " "]
)
def test_what_is_never_offered(line):
    assert [lesson.target for lesson in lessons(line)] == [None]


@pytest.mark.parametrize("end", [" 2>&1 | tail -5 | head", '; echo "exit=$?"', " || true"])
def test_a_check_has_nothing_at_its_end_that_would_hide_its_failure(end):
    assert [each.entries for each in lessons(f"make test{end}", by="sandbox")] == [("make test",)]
    assert without_hiding("grep 'a | tail' notes") == "grep 'a | tail' notes"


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
        ("""bash -c 'curl -H "Authorization: Bearer abcd1234" host'""", {"abcd1234"}),
        ("curl --header='Authorization:Bearer abcd1234' -u me:efgh5678", {"abcd1234", "efgh5678"}),
        ("""curl -d '{"password":"abcd1234"}' -d "{\\"token\\": \\"efgh5678\\"}" """, {"abcd1234", "efgh5678"}),
        ("API_KEY='two words' mysql -uroot -pabcd1234 shop", {"two words", "abcd1234"}),
        ("docker login -p abcd1234; git clone https://0123456789abcdef@host", {"abcd1234", "0123456789abcdef"}),
        ("git commit -m 'auth: refresh' && npm run test:auth:unit && mkdir -p login && docker run -u 1000:1000", set()),
        ("TOKEN=$GH_TOKEN git fetch --no-auth --all", set()),
    ],
)
def test_a_secret_that_no_variable_has(line, secrets):
    assert secrets_in_text(line) == secrets


@given(st.lists(st.lists(st.sampled_from([*"ab -=*/'\"\\|&;()<>$#\n", "cd ", "env ", "npx ", "uv run "])).map("".join)))
def test_any_text_gives_lessons_on_one_line_each(lines):
    for lesson in lessons(*lines):
        assert all(text.isprintable() for text in (*lesson.entries, *explanation(lesson, "builder")))


def test_a_line_with_a_placeholder_is_no_check():
    assert [each.target for each in lessons("python -c 'print(f\"{python}\")'", by="sandbox")] == [None]


def test_a_long_row_of_echoes_does_not_take_exponential_time():
    line = f"make{' ; echo a' * 100} && b"
    assert without_hiding(line) == line
