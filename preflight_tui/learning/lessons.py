"""What could be added for each thing that an agent was denied or has used. Nothing here writes or runs anything."""

import os
import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Literal

from preflight_tui.agents.base import load_agent
from preflight_tui.agents.debrief import LONGEST_SUBJECT, Call, Refuser
from preflight_tui.agents.grants import GIT_IS_DENIED
from preflight_tui.agents.typed_lines import lets_any_code_run, working_commands
from preflight_tui.common.record import Record
from preflight_tui.learning.spellings import name_of, patterns_for, without_hiding
from preflight_tui.manifest.definition import Definition
from preflight_tui.process.redaction import MASK, Redactor

Target = Literal["needs.commands", "needs.tools", "edits", "check"]
"""Where a lesson is added: under that key of the role, or as a check."""

_Barred = Sequence[Sequence[Sequence[str]]]
"""For each line that a rule or a hook refused, the words of its commands."""

_MOST_DENIED_SPELLINGS = 10
_MOST_USED_SPELLINGS = 2
_CHANGING_GIT = r"\bgit\b[^|;&]* (?:add|commit|push|pull|merge|rebase|reset|checkout|switch|stash|tag|clean)\b"
_GIT_PROBE = "git add --dry-run ."
"""It takes Git's lock as a commit does. The agent's own line would commit the operator's work at every launch."""


class Sighting(Record):
    """One call, however often an agent has made it."""

    agent: str
    call: Call
    count: int
    refused_by: Refuser | None = None
    reason: str = ""


class Lesson(Record):
    """The spellings of one command, or the calls of one tool."""

    name: str
    sightings: tuple[Sighting, ...]
    """Those that were refused come first."""
    target: Target | None = None
    entries: tuple[str, ...] = ()
    """What it would add there. For a check, that is one line of shell."""
    folder: str = "."
    """Where that check would start."""
    why_not: str = ""
    """If it has no target, why it is not offered."""

    @property
    def refused_by(self) -> Refuser | None:
        return self.sightings[0].refused_by

    @property
    def denials(self) -> int:
        return sum(each.count for each in self.sightings if each.refused_by)

    @property
    def uses(self) -> int:
        return sum(each.count for each in self.sightings if not each.refused_by)

    @property
    def spellings(self) -> list[str]:
        return list(dict.fromkeys(str(each.call) for each in self.sightings))

    @property
    def lets_any_code_run(self) -> bool:
        return self.target == "needs.commands" and any(map(lets_any_code_run, self.entries))


class Teacher(Record):
    """Turns sightings into lessons for one role."""

    definition: Definition | None
    """It is None before `init`."""
    role: str | None
    agent: str | None
    roots: Sequence[Path]
    """The project's folder here, and then in each other checkout that the sightings may come from."""
    secrets: Collection[str]

    def lessons(self, sightings: Sequence[Sighting]) -> list[Lesson]:
        """Those with the most denials come first, and then those with the most uses."""
        redactor = Redactor(self.secrets)
        barred = [working_commands(each.call.subject) for each in sightings if each.refused_by in ("rule", "hook")]
        groups: dict[tuple[str, Target | None, str, str], list[Sighting]] = defaultdict(list)
        for sighting in sorted(sightings, key=lambda each: (not each.refused_by, -each.count)):
            own = sighting.but(call=self._portable(sighting.call, redactor))
            target, why_not = self._target_of(own, barred)
            # A check runs only one of its spellings, so they must all have met the same refusal.
            groups[_name_of(own.call, target), target, why_not, own.reason if target == "check" else ""].append(own)
        lessons = (
            self._offering(Lesson(name, tuple(group), target, why_not=why_not), barred)
            for (name, target, why_not, _), group in groups.items()
        )
        return sorted(lessons, key=lambda lesson: (-lesson.denials, -lesson.uses))

    def _portable(self, call: Call, redactor: Redactor) -> Call:
        """The call without this checkout's path at its start, so that what is learned holds in every worktree."""
        subject = redactor.text(call.subject)
        start = re.match(r"""cd +(/[^\s'"`$;&]*|'/[^']*'|"/[^"`$\\]*") *&& *""", subject)
        if call.kind == "command" and start and (folder := self._in_project(start[1].strip("'\""))):
            rest = subject[start.end() :]
            return call.but(subject=rest if folder == "." else f"cd {shlex.quote(folder)} && {rest}", folder="")
        return call.but(subject=subject)

    def _in_project(self, path: str) -> str | None:
        whole = Path(os.path.normpath(self.roots[0] / path))
        root = max(filter(whole.is_relative_to, self.roots), key=lambda root: len(root.parts), default=None)
        return str(whole.relative_to(root)) if root else None

    def _target_of(self, sighting: Sighting, barred: _Barred) -> tuple[Target | None, str]:
        """Or else why it has none."""
        call = sighting.call
        if sighting.refused_by in ("rule", "hook"):
            return None, "It was meant to be refused."
        if call.kind == "command" and any([words] in barred for words in working_commands(call.subject)):
            return None, "It has a command that was meant to be refused."
        if MASK in call.subject + call.tool:
            return None, "It holds a secret."
        if not (call.subject + call.tool).isprintable() or len(call.subject) > LONGEST_SUBJECT:
            return None, "It is not one short line. If the task needs it, put it in a script."
        if call.kind == "command" and call.subject.strip():
            is_about_the_sandbox = sighting.refused_by == "sandbox" or call.leaves_sandbox
            return _as_a_check(sighting) if is_about_the_sandbox else ("needs.commands", "")
        if call.kind == "edit":
            path, own_names = self._in_project(call.subject), load_agent(sighting.agent).own_names
            if path and {".git", *own_names}.isdisjoint(Path(path).parts):
                return "edits", ""
            return None, "The file is outside the project, or is one that the agent protects."
        if call.kind == "tool" and ("/" in call.tool or self.agent in (None, sighting.agent)):
            return "needs.tools", ""
        return None, "No need can name such a call. Allow it in the agent's own settings."

    def _offering(self, lesson: Lesson, barred: _Barred) -> Lesson:
        """With its entries, less those that are already there."""
        first = lesson.sightings[0].call
        if first.kind == "command" and len(lesson.spellings) == 1:
            lesson = lesson.but(name=first.subject)
        match lesson.target:
            case None:
                return lesson
            case "needs.commands":
                entries = _needed_lines(lesson, self._present(lesson), barred)
            case "needs.tools":
                entries = [first.tool]
            case "edits":
                entries = ["."]
            case "check" if _lacks_only_git(lesson.sightings[0]):
                entries = [_GIT_PROBE]
            case "check":
                entries = [without_hiding(first.subject)]
                lesson = lesson.but(folder=self._in_project(first.folder) or ".")
        if lesson.target == "check" and self.definition and self.definition.manifest.version == 1:
            return lesson.but(target=None, why_not="It takes a worker check, and so version 2 of the manifest.")
        if new := tuple(entry for entry in entries if entry not in self._present(lesson)):
            return lesson.but(entries=new)
        return lesson.but(target=None, why_not="It is already there. If it blocks, `preflight fix` takes it further.")

    def _present(self, lesson: Lesson) -> Sequence[str]:
        if not (self.definition and self.role):
            return ()
        role = self.definition.settings.workers[self.role]
        if lesson.target == "check":
            checks = (each for each in self.definition.manifest.checks if each.phase == role.phase and each.learned)
            return [check.argv[-1] for check in checks if check.argv and check.cwd == lesson.folder]
        if lesson.target == "edits":
            return role.edits
        return role.needs.commands if lesson.target == "needs.commands" else role.needs.tools


def _name_of(call: Call, target: Target | None) -> str:
    if call.kind != "command":
        return "edits" if target == "edits" else call.tool
    return name_of(call.subject) if target else call.subject


def _as_a_check(sighting: Sighting) -> tuple[Target | None, str]:
    line = sighting.call.subject
    if _lacks_only_git(sighting):
        return "check", ""
    if re.search(_CHANGING_GIT, line):
        return None, "As a check, it would change the repository at every launch. Write one for what it lacks."
    if re.search(r"\{(?:python|workspace|runtime)\}", line):
        return None, "A check would take its braces for a placeholder. If the task needs it, put it in a script."
    return "check", ""


def _lacks_only_git(sighting: Sighting) -> bool:
    """Whether it lacks leave to write to Git's folders. If it only asked to leave the sandbox, its words must tell."""
    if sighting.refused_by == "sandbox":
        return bool(re.search(GIT_IS_DENIED, sighting.reason))
    return set(name_of(sighting.call.subject).split(" && ")) <= {"git add", "git commit"}


def _needed_lines(lesson: Lesson, present: Sequence[str], barred: _Barred) -> list[str]:
    """A pattern also covers what was learned before. It is left out if it would fit a barred command."""
    denied = [each.call.subject for each in lesson.sightings if each.refused_by][:_MOST_DENIED_SPELLINGS]
    used = [each.call.subject for each in lesson.sightings if not each.refused_by][:_MOST_USED_SPELLINGS]
    earlier = [line for line in present if name_of(line) == name_of(lesson.spellings[0])]
    refused = [" ".join([*words, ""]) for commands in barred for words in commands]
    patterns = (
        pattern
        for pattern in patterns_for([*lesson.spellings, *earlier])
        if not any(line.startswith(pattern.removesuffix("*")) for line in refused)
    )
    return list(dict.fromkeys([*patterns, *denied, *used]))
