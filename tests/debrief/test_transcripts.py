"""Real transcripts, damaged in the ways that an agent can't be made to show."""

import json
import math
import os
import shlex
import sqlite3
from contextlib import closing
from itertools import product
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from preflight_tui.agents.base import load_agent
from preflight_tui.agents.debrief import Call, Debrief, Ending, Tally
from preflight_tui.launching.debrief import Following
from preflight_tui.manifest.settings import AGENTS
from tests.support.agents import agent_project
from tests.support.calls import shell_calls
from tests.support.debriefs import LAUNCHES, launch, restrict

WITH_LINES = [agent for agent in AGENTS if agent != "opencode"]


@pytest.fixture(scope="module", params=WITH_LINES)
def written(request):
    """What one agent's own launch has left: its `Transcripts`, the transcript, and that file's lines."""
    agent = request.param
    with agent_project() as project:
        restrict(project, agent)
        with project.endpoint.playing(shell_calls(agent, "git push one", "sh fail.sh", "git push two")):
            project.output(*shlex.split(LAUNCHES[agent]), "Work.")
        transcripts = load_agent(agent).transcripts(project.root, project.env)
        (transcript,) = transcripts.changed_since(0, [project.root])
        yield transcripts, transcript, transcript.path.read_bytes().splitlines(keepends=True)


def following(written, content):
    transcripts, transcript, _ = written
    transcript.path.write_bytes(content)
    followed = Following(transcripts, transcript, 0, ())
    followed.reader.read_new()
    return followed


def debrief_of(followed):
    debrief = followed.tally.debrief(str.strip)
    assert Debrief.from_data(json.loads(json.dumps(debrief.data(), allow_nan=False))) == debrief
    return debrief


def denied(followed):
    return [denial.call.subject for denial in debrief_of(followed).denied]


@pytest.mark.real_parts
def test_it_reads_the_same_however_the_writes_fall(written):
    content = b"".join(written[2])
    whole = debrief_of(following(written, content))
    assert (whole.denied_count, len(whole.failed)) == (2, 1)

    @settings(max_examples=20)
    @given(st.lists(st.integers(0, len(content)), max_size=8))
    def in_pieces(cuts):
        followed, done = following(written, b""), 0
        for cut in [*sorted(cuts), len(content)]:
            with written[1].path.open("ab") as file:
                file.write(content[done:cut])
            followed.reader.read_new()
            done = cut
        assert (debrief_of(followed), list(followed.gaps())) == (whole, [])

    in_pieces()


@pytest.mark.real_parts
def test_a_transcript_that_is_cut_short_gives_its_start_and_says_so(written):
    content = b"".join(written[2])
    followed = following(written, content[: content.index(b"git push two")])
    assert (denied(followed), "is cut short" in followed.gaps()) == (["git push one"], True)


@pytest.mark.real_parts
def test_rows_that_do_not_fit_are_passed_over(written):
    first, *rest = written[2]
    unknown = b'{"type": "new-kind", "timestamp": "2099", "data": {}, "text": "half \\ud83d"}\n\r\n'
    followed = following(written, b"".join([first, unknown, *rest]))
    assert (len(denied(followed)), list(followed.gaps())) == (2, [])
    for junk in (b"\xff\xfe not JSON\n", b"[1]\n", b"[" * 100_000 + b"\n", b'"' + b"x" * (13 << 20) + b'"\n'):
        followed = following(written, b"".join([first, junk, *rest]))
        assert (len(denied(followed)), len(list(followed.gaps()))) == (2, 1)


@pytest.mark.real_parts
def test_a_value_of_any_other_type_never_breaks_the_debrief(written):
    rows = [json.loads(line) for line in written[2] if len(line) < 4000]

    def places(value):
        keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
        for key in keys:
            yield value, key
            yield from places(value[key])

    values = [None, 0, 7, math.inf, True, "", "x", [], [3], {}, {"a": 1}]
    for (holder, key), value in product(places(rows), values):
        old, holder[key] = holder[key], value
        followed = following(written, "".join(f"{json.dumps(row)}\n" for row in rows).encode())
        holder[key] = old
        assert debrief_of(followed).denied_count or list(followed.gaps()), (key, value)


@pytest.mark.real_parts
def test_a_pipe_in_the_place_of_a_transcript_is_not_opened(written):
    transcripts, transcript, _ = written
    transcript.path.unlink()
    os.mkfifo(transcript.path)
    try:
        assert list(transcripts.changed_since(0, [transcripts.root])) == []
    finally:
        transcript.path.unlink()


@pytest.mark.real_parts
def test_results_of_a_newer_kind_are_not_taken_for_successes(written):
    content = b"".join(written[2])
    for word in (b"tool_result", b"function_call_output", b"tool.execution_complete", b'"status":"error'):
        content = content.replace(word, word + b"_v2")
    followed = following(written, content)
    assert (denied(followed), "has no result for" in "".join(followed.gaps())) == ([], True)


def test_an_opencode_database_of_another_shape_leaves_a_note(agents):
    restrict(agents, "opencode")
    database = agents.home / ".local/share/opencode/opencode.db"
    assert launch(agents, shell_calls("opencode", "git push")).code == 0
    transcripts = load_agent("opencode").transcripts(agents.root, agents.env)
    (transcript,) = transcripts.changed_since(0, [agents.root])
    with closing(sqlite3.connect(database)) as connection:
        connection.execute("ALTER TABLE part RENAME TO piece")
    followed = Following(transcripts, transcript, 0, ())
    followed.reader.read_new()
    assert "no such table" in next(followed.gaps())
    assert "Only a part could be read" in agents.run("learn", "--history").out


def test_a_flood_of_denials_is_counted_and_only_the_first_are_kept():
    tally = Tally((), lambda call, ending: None)
    for number in range(5000):
        tally.began(str(number), Call("Bash", "command", f"make {number} {'x' * number}"))
        tally.ended(str(number), Ending("no-rule", words="no " * 1000))
    debrief = tally.debrief(str.strip)
    assert (debrief.denied_count, len(debrief.denied)) == (5000, 200)
    assert len(json.dumps(debrief.data())) < 400_000


@pytest.mark.parametrize(
    ("agent", "line", "resumed"),
    [
        ("claude", "-p --continue --fork-session -- Go", "--resume=ID -p -- Go"),
        ("claude", "-p --session-id old --model m Go", "--resume=ID -p --model m Go"),
        ("codex", "exec Go -s read-only", "exec -s read-only resume ID Go"),
        ("codex", "-c a=b exec resume --last --json -- Go", "-c a=b exec --json resume ID -- Go"),
        ("codex", "exec fork old Go", "exec resume ID Go"),
        ("codex", "resume old", "resume ID"),
        ("opencode", "run --title t -c Go", "run --session=ID Go"),
        ("gemini", "-r latest -p Go", "--resume=ID -p Go"),
        ("copilot", "--name n --continue -p Go", "--resume=ID -p Go"),
    ],
)
def test_any_launch_can_be_turned_into_a_resumed_one(agent, line, resumed):
    known, arguments = load_agent(agent), line.split()
    assert known.transcripts.resuming(known.read_arguments(arguments), arguments, "ID") == resumed.split()


@pytest.mark.parametrize(
    ("agent", "line"),
    [
        ("claude", "-p --continue Go"),
        ("claude", "-p --session-id own Go"),
        ("claude", "-p --no-session-persistence Go"),
        ("codex", "Go"),
        ("codex", "exec resume --last Go"),
        ("codex", "exec review --uncommitted"),
        ("codex", "exec --thread-source own Go"),
        ("opencode", "run --title own Go"),
        ("opencode", "--prompt Go"),
        ("gemini", "--resume latest -p Go"),
        ("copilot", "--name own -p Go"),
    ],
)
def test_only_a_fresh_session_with_no_name_of_its_own_is_tagged(agent, line):
    known, arguments = load_agent(agent), line.split()
    assert known.transcripts(Path(), {}).tagged(known.read_arguments(arguments), arguments, "id") == arguments


def test_a_secret_in_a_tools_input_or_a_key_line_is_masked():
    tally = Tally((), lambda call, ending: None)
    given = {"url": "http://host/?token=hidden-1", "headers": {"Authorization": "Bearer hidden-2"}, "token": "hidden-3"}
    tally.began("a", Call("WebFetch", "tool", input=given))
    tally.ended("a", Ending("no-rule"))
    tally.began("b", Call("Bash", "command", "make"))
    tally.ended("b", Ending(has_failed=True, words="bad key ghp_hidden0123456789abcdef"))
    debrief = tally.debrief(str.strip)
    assert ("hidden" in json.dumps(debrief.data()), debrief.failed[0].key_line) == (False, "bad key [secret]")
