"""Reading transcripts. Each is a real agent's own, with its rows repeated until it has the size."""

import re
import shlex
import shutil
import sqlite3
import sys
import time
import uuid
from contextlib import closing, contextmanager

from benchmarks.growth import MEASURE
from benchmarks.measure import ratio, timed
from preflight_tui.agents.base import load_agent
from preflight_tui.launching.debrief import Following
from preflight_tui.manifest.settings import AGENTS
from tests.support.agents import Agents, agent_project
from tests.support.calls import shell_calls
from tests.support.debriefs import LAUNCHES, restrict
from tests.support.projects import PREFLIGHT

LINES = ["sh ok.sh", "seq 300", "sh long.sh", "git push", "sh ok.sh", "sh fail.sh", "sh long.sh", "sh ok.sh"]
PLAIN_PASS = "import json, sys\nfor line in open(sys.argv[1], 'rb'): json.loads(line)"
PLAIN_QUERY = """\
import json, sqlite3, sys
for (data,) in sqlite3.connect(sys.argv[1]).execute("SELECT data FROM part"): json.loads(data)
"""
READ = """\
import os, sys
from pathlib import Path
from preflight_tui.agents.base import load_agent
from preflight_tui.launching.debrief import Following
transcripts = load_agent(sys.argv[1]).transcripts(Path.cwd(), os.environ)
(transcript,) = transcripts.changed_since(0, [Path.cwd()])
followed = Following(transcripts, transcript, 0, ["made-up-key-0123"])
followed.reader.read_new()
followed.write_lines(Path(os.devnull))
assert followed.tally.debrief(str.strip).denied_count > 1000 and not list(followed.gaps())
"""


@contextmanager
def session(agent):
    """A project with one real session, its `Transcripts` and its transcript."""
    with agent_project(Agents) as project:
        restrict(project, agent)
        project.write("long.sh", "seq 1 1500\n")
        with project.endpoint.playing(shell_calls(agent, *LINES)):
            project.output(*shlex.split(LAUNCHES[agent]), "Work.")
        transcripts = load_agent(agent).transcripts(project.root, project.env)
        (transcript,) = transcripts.changed_since(0, [project.root])
        yield project, transcripts, transcript


def growing_file(path):
    """Returns what adds the session's calls so many times more. The long rows of its start would flatter us."""
    lines = path.read_bytes().splitlines(keepends=True)
    first = next(place for place, line in enumerate(lines) if b'"sh ok.sh' in line and b"call-started" not in line)
    rows = b"".join(line for line in lines[first:] if len(line) < 20_000)

    def grow(times):
        with path.open("ab") as file:
            for _ in range(times):
                file.write(re.sub(rb"call_[0-9a-f]{8}", b"call_" + uuid.uuid4().hex[:8].encode(), rows))

    return grow


def growing_database(path):
    with closing(sqlite3.connect(path)) as database:
        parts = database.execute("SELECT * FROM part").fetchall()

    def grow(times):
        rows = ((uuid.uuid4().hex, *rest) for _ in range(times) for _, *rest in parts)
        with closing(sqlite3.connect(path)) as database, database:
            database.executemany(f"INSERT INTO part VALUES ({', '.join('?' * len(parts[0]))})", rows)

    return grow


def long_transcript():
    for agent in AGENTS:
        with session(agent) as (project, transcripts, transcript):
            title, is_database = load_agent(agent).title, agent == "opencode"
            short = transcript.but(path=transcript.path.with_suffix(".short"))
            if is_database:
                with closing(sqlite3.connect(transcript.path)) as database:
                    database.execute("VACUUM INTO ?", [str(short.path)])
                    database.execute("PRAGMA journal_mode = DELETE")
            else:
                shutil.copy(transcript.path, short.path)
            growing = growing_database if is_database else growing_file
            grow, grow_short = growing(transcript.path), growing(short.path)
            while transcript.path.stat().st_size < 200_000_000:
                grow(50)
            reading = [sys.executable, "-c", READ, agent]
            plain = timed(project, sys.executable, "-c", PLAIN_QUERY if is_database else PLAIN_PASS, transcript.path)
            yield (
                f"200 MB of {title}'s transcript, against `json.loads`",
                ratio(timed(project, *reading), plain, 3),
                "2×",
            )
            measured = project.output(sys.executable, "-IS", "-c", MEASURE, *reading)
            yield "Its peak memory", f"{int(measured.split()[1]) / 1000:.0f} MB", "80 MB"
            turns = _one_more_turn(transcripts, transcript, grow), _one_more_turn(transcripts, short, grow_short)
            yield "Following one more turn there, against the same in a short transcript", ratio(*turns), "1×"


def _one_more_turn(transcripts, transcript, grow):
    followed = Following(transcripts, transcript, 0, ())

    def run():
        grow(1)
        began = time.perf_counter()
        followed.reader.read_new()
        return time.perf_counter() - began

    return run


def history():
    with session("claude") as (few, _, first), session("claude") as (many, _, second):
        for transcript, count in ((first, 100), (second, 1000)):
            content = transcript.path.read_bytes()
            for number in range(1, count):
                own = content.replace(b"sh long.sh", b"sh long.sh %d" % number)
                transcript.path.with_stem(str(uuid.uuid4())).write_bytes(own)
        assert many.run("learn", "--history", "--json").report["sessions"] == {"claude": 1000}
        times = (timed(project, PREFLIGHT, "learn", "--history") for project in (many, few))
        yield "`learn --history` with 1,000 sessions, against 100", ratio(*times, count=7), "10×"


ALL = (long_transcript, history)
