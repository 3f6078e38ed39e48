"""Adding the lessons that the operator has picked to their files, and approving that."""

import re
from collections.abc import Collection, Mapping, Sequence
from itertools import count
from typing import Any

from preflight_tui.authoring.splicing import with_checks, with_settings
from preflight_tui.common.errors import UnusableError
from preflight_tui.common.record import Record
from preflight_tui.common.status import Phase
from preflight_tui.fixing.applying import Rewrite, write_and_approve
from preflight_tui.fixing.candidates import require_nothing_waiting
from preflight_tui.learning.lessons import Lesson, Target, Teacher
from preflight_tui.learning.spellings import name_of
from preflight_tui.manifest.definition import Definition
from preflight_tui.manifest.difference import Change, changes
from preflight_tui.manifest.manifest import Check
from preflight_tui.manifest.parsing import read_text
from preflight_tui.manifest.settings import COMMAND, Role
from preflight_tui.verdict.review import review
from preflight_tui.verdict.run import Run

_CHECK_SECONDS = 600
_RECOVERY = (
    "An agent ran this, and its sandbox stopped it. Run `preflight fix`. "
    "If it now fails for another reason, narrow this check or remove it."
)


class Amendment(Record):
    """What the picked lessons would change. Making one writes nothing."""

    before: Definition
    after: Definition
    rewrites: Mapping[str, Rewrite]

    @property
    def changes(self) -> tuple[Change, ...]:
        return changes(self.before, self.after)

    def write(self, run: Run) -> None:
        write_and_approve(run, self.before, self.after, self.rewrites)


def require_writable(run: Run, teacher: Teacher) -> None:
    if not teacher.definition:
        raise UnusableError("Nothing can be added before there is a manifest. Run `preflight init`, then approve it.")
    require_nothing_waiting(review(run), "nothing can be added")
    if not teacher.role or teacher.agent == COMMAND:
        path = teacher.definition.settings_path
        raise UnusableError(f"There is no agent's role to add to. Write one in {path}, or name one with --role.")


def amendment(run: Run, teacher: Teacher, picked: Sequence[Lesson]) -> Amendment:
    require_writable(run, teacher)
    assert teacher.definition and teacher.role
    before, old = teacher.definition, teacher.definition.settings.workers[teacher.role]
    settings = before.settings.but(workers=before.settings.workers | {teacher.role: _with_lessons(old, picked)})
    taken = {check.id for check in before.manifest.checks} | {step.id for step in settings.setup}
    checks = {(lesson.entries, lesson.folder): lesson for lesson in picked if lesson.target == "check"}
    drafts = [_draft(lesson, old.phase, taken) for lesson in checks.values()]
    manifest = before.manifest.but(checks=[*before.manifest.checks, *map(Check.from_data, drafts)])

    rewrites = {}
    if settings != before.settings:
        text = read_text(run.root / (name := before.settings_path), name)
        rewrites["settings"] = _rewrite(name, text, with_settings(text, name, before.settings, settings))
    if drafts:
        text = read_text(run.root / (name := before.manifest_path), name)
        rewrites["manifest"] = _rewrite(name, text, with_checks(text, name, drafts, manifest))
    return Amendment(before, before.but(manifest=manifest, settings=settings), rewrites)


def _with_lessons(role: Role, picked: Sequence[Lesson]) -> Role:
    def extended(present: Sequence[str], target: Target) -> list[str]:
        added = dict.fromkeys(entry for lesson in picked if lesson.target == target for entry in lesson.entries)
        return [*present, *(entry for entry in added if entry not in present)]

    commands, tools = extended(role.needs.commands, "needs.commands"), extended(role.needs.tools, "needs.tools")
    return role.but(needs=role.needs.but(commands=commands, tools=tools), edits=extended(role.edits, "edits"))


def _draft(lesson: Lesson, phase: Phase, taken: set[str]) -> dict[str, Any]:
    """Its id is added to `taken`. The agent works in the workspace, so that is where the command must hold."""
    (line,) = lesson.entries
    name = _free_id("-".join(["learned", *re.findall(r"[A-Za-z0-9]+", name_of(line))])[:40], taken)
    taken.add(name)
    return {
        "id": name,
        "phase": phase,
        "execution": "worker",
        "learned": True,
        "argv": ["bash", "-eo", "pipefail", "-c", line],
        **({"cwd": lesson.folder} if lesson.folder != "." else {}),
        "copy": False,
        "timeout_seconds": _CHECK_SECONDS,
        "recovery": _RECOVERY,
    }


def _free_id(wanted: str, taken: Collection[str]) -> str:
    names = (wanted if number == 1 else f"{wanted}-{number}" for number in count(1))
    return next(name for name in names if name not in taken)


def _rewrite(name: str, old: str, new: str | None) -> Rewrite:
    if new is None:
        raise UnusableError(f"{name} can't be edited safely, perhaps because of a YAML anchor. Add the entry yourself.")
    return Rewrite(name, old, new)
