"""The sessions that the agents have stored for one repository and its worktrees."""

import os
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path

from preflight_tui.agents.base import load_agent
from preflight_tui.agents.debrief import Call, Ending, Tally
from preflight_tui.agents.transcripts import Transcript, Transcripts
from preflight_tui.agents.typed_lines import only_looks_around
from preflight_tui.common.text import counted
from preflight_tui.learning.lessons import Sighting
from preflight_tui.manifest.settings import AGENTS
from preflight_tui.workspace.project import Project


class History:
    """Making one finds the sessions, and reads only their first rows."""

    def __init__(self, project: Project, environments: Sequence[Mapping[str, str]]) -> None:
        """Each of the environments may give an agent another home."""
        self.checkouts = project.repository.all_checkouts()
        is_ours = cache(partial(_is_in, self.checkouts))
        self._sessions: dict[Transcript, tuple[str, Transcripts]] = {}
        for agent in AGENTS:
            kind = load_agent(agent).transcripts
            for transcripts in (kind(project.root, environment) for environment in environments if kind):
                found = (each for each in transcripts.changed_since(0, self.checkouts) if is_ours(each.folder))
                self._sessions |= dict.fromkeys(found, (agent, transcripts))
        self._sightings: dict[object, Sighting] = {}
        self._counts: Counter[object] = Counter()
        self._damaged = 0

    @property
    def sessions(self) -> Counter[str]:
        """How many each agent has."""
        return Counter(agent for agent, _ in self._sessions.values())

    def __str__(self) -> str:
        each = (f"{counted(count, 'session')} of {load_agent(agent).title}" for agent, count in self.sessions.items())
        return ", ".join(each) or "no session of any agent"

    def read(self, secrets: Collection[str]) -> list[Sighting]:
        """All that was refused, and the commands and MCP tools that were used. Call this once."""
        for transcript, (agent, transcripts) in self._sessions.items():
            tally = Tally(secrets, partial(self._see, agent))
            transcripts.reader(transcript, 0, tally).read_new()
            self._damaged += bool(tally.gaps)
        sightings = (each.but(count=self._counts[key]) for key, each in self._sightings.items())
        return [each for each in sightings if each.refused_by or not only_looks_around(str(each.call))]

    def notes(self) -> Iterator[str]:
        if self._damaged:
            yield f"Only a part could be read of {counted(self._damaged, 'session')}, so a denial may be missing."

    def _see(self, agent: str, call: Call, ending: Ending) -> None:
        is_mcp = call.kind == "tool" and "/" in call.tool
        if ending.refused_by or is_mcp or call.kind == "command":
            key = agent, call.tool, call.subject, ending.refused_by
            self._counts[key] += 1
            if key not in self._sightings:
                own = call if ending.refused_by else call.but(input={}, leaves_sandbox=False)
                self._sightings[key] = Sighting(agent, own, 1, ending.refused_by, ending.words)


def _is_in(checkouts: Collection[Path], folder: str) -> bool:
    """A folder below a checkout may belong to a repository of its own."""
    for place in (Path(folder), *Path(folder).parents):
        if place in checkouts:
            return True
        if os.path.lexists(place / ".git"):
            break
    return False
