"""The lessons that are on offer, from one launch or from the history, and picking among them by name."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from preflight_tui.agents.roles import every_secret, worker_in
from preflight_tui.common.errors import UnusableError
from preflight_tui.common.record import Record
from preflight_tui.common.text import listed, shown
from preflight_tui.learning.history import History
from preflight_tui.learning.lessons import Lesson, Sighting, Teacher
from preflight_tui.learning.wording import lesson_report
from preflight_tui.manifest.definition import Definition
from preflight_tui.manifest.settings import Settings
from preflight_tui.process.redaction import long_ones
from preflight_tui.reporting.launches import denial_summary
from preflight_tui.reporting.report import SCHEMA
from preflight_tui.state.launches import Launch, current_launches, launch_named, read_launches
from preflight_tui.verdict.review import review
from preflight_tui.verdict.run import Run

_MOST_DENIED = 40
_MOST_USED = 15


class Offer(Record):
    title: str
    teacher: Teacher
    lessons: tuple[Lesson, ...]
    notes: tuple[str, ...] = ()
    launch: str | None = None
    sessions: Mapping[str, int] | None = None

    def named(self, name: str) -> list[Lesson]:
        """A lesson's name picks it whole. One of its spellings picks only that."""
        found = [lesson for lesson in self.lessons if lesson.name == name]
        if not found:
            sightings = [each for lesson in self.lessons for each in lesson.sightings if str(each.call) == name]
            found = self.teacher.lessons(sightings)
        if offered := [lesson for lesson in found if lesson.target]:
            return offered
        if found:
            raise UnusableError(f"--add: {shown(name)} is not offered. {found[0].why_not}")
        names = [f"`{lesson.name}`" for lesson in self.lessons if lesson.target]
        raise UnusableError(f"--add: nothing has the name {name!r}. On offer: {listed(names, 20) or 'nothing'}.")

    def report(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "launch": self.launch,
            "sessions": self.sessions,
            "role": self.teacher.role,
            "lessons": list(map(lesson_report, self.lessons)),
            "notes": list(self.notes),
        }


def offer_from_launch(run: Run, name: str | None, role: str | None, environment: Mapping[str, str]) -> Offer:
    launch = _launch(read_launches(run.launch_store), name)
    debrief, worker, notes = launch.debrief, launch.worker, launch.debrief_notes
    if not debrief:
        why = "It is still running, with no denial so far." if launch.is_live else "It was not a recorded agent."
        raise UnusableError(f"The launch {launch.id} has no debrief. {' '.join(notes) or why}")
    definition = _definition(run)
    own_role = worker.role if definition and worker.role in definition.settings.workers else None
    teacher = _teacher(definition, role or own_role, [run.root], environment)
    sightings = [Sighting(worker.provider, each.call, each.count, each.by, each.reason) for each in debrief.denied]
    title = f"Launch {launch.id} of {worker.role}: {denial_summary(launch) or 'no denial is recorded'}"
    return Offer(title, teacher, tuple(teacher.lessons(sightings)), notes, launch=launch.id)


def offer_from_history(run: Run, role: str | None, environment: Mapping[str, str]) -> Offer:
    definition = _definition(run)
    roles = definition.settings.workers if definition else {}
    history = History(run.project, [environment, *({**environment, **each.env} for each in roles.values() if each.env)])
    default = min(roles, key=lambda name: roles[name].phase != "build", default=None)
    roots = [checkout / run.project.prefix for checkout in history.checkouts]
    teacher = _teacher(definition, role or default, roots, environment)
    lessons = teacher.lessons(history.read(teacher.secrets))
    denied = [lesson for lesson in lessons if lesson.denials]
    used = [lesson for lesson in lessons if lesson.target and not lesson.denials]
    notes = list(history.notes())
    if left_out := denied[_MOST_DENIED:]:
        notes.append(f"{len(left_out)} more were denied less often, and are left out.")
    shortlist = (*denied[:_MOST_DENIED], *used[:_MOST_USED])
    return Offer(f"This repository has {history}", teacher, shortlist, tuple(notes), sessions=history.sessions)


def _launch(launches: Sequence[Launch], name: str | None) -> Launch:
    """With no name, it is the latest that still needs the operator for a denial, or else the latest that ran."""
    started = [launch for launch in launches if launch.started]
    if not name and started:
        denied = [launch for launch in current_launches(launches) if launch.denials]
        return max(denied or started, key=lambda launch: launch.at)
    if name and (launch := launch_named(launches, name)):
        return launch
    ids = [f"{launch.id} ({launch.worker.role})" for launch in reversed(started)]
    if not ids:
        raise UnusableError("Nothing has been launched here. `preflight learn --history` goes by earlier sessions.")
    raise UnusableError(f"No launch has the id or the role {name!r}. There are: {listed(ids)}.")


def _definition(run: Run) -> Definition | None:
    return review(run).definition if run.manifest_path() else None


def _teacher(
    definition: Definition | None, role: str | None, roots: Sequence[Path], environment: Mapping[str, str]
) -> Teacher:
    settings = definition.settings if definition else Settings()
    if role and role not in settings.workers:
        raise UnusableError(f"--role: the settings have no {role!r}. There are: {listed(settings.workers) or 'none'}.")
    agent = worker_in(definition, role, settings.workers[role]).provider if definition and role else None
    return Teacher(definition, role, agent, roots, long_ones(every_secret(environment, settings)))
