"""How a lesson is put in words and in JSON. The console and the command line share it."""

from collections.abc import Iterator
from typing import Any

from preflight_tui.common.text import counted, listed, quoted, shown
from preflight_tui.learning.lessons import Lesson
from preflight_tui.reporting.debrief import REFUSERS

_LONGEST_NAME = 200


def shown_name(lesson: Lesson) -> str:
    return shown(lesson.name[:_LONGEST_NAME])


def headline(lesson: Lesson) -> str:
    """What follows the lesson's name."""
    parts = [f"used {counted(lesson.uses, 'time')}"] if lesson.uses else []
    if by := lesson.refused_by:
        parts.insert(0, f"denied {counted(lesson.denials, 'time')}: {REFUSERS[by]}")
    return " · ".join(parts)


def explanation(lesson: Lesson, role: str | None) -> Iterator[str]:
    if lesson.target != "needs.commands" and lesson.spellings != [lesson.name]:
        yield f"As: {listed([spelling[:_LONGEST_NAME] for spelling in lesson.spellings], 3)}"
    if lesson.refused_by not in (None, "rule", "hook") and (reason := lesson.sightings[0].reason):
        yield f"It was told {quoted(reason)}"
    entries = ", ".join(f"`{shown(entry)}`" for entry in lesson.entries)
    if lesson.target == "check":
        yield f"Adds a check that runs {entries} in the agent's sandbox, at every launch."
    elif lesson.target:
        yield f"Adds {entries} to {lesson.target} of {role or 'a role'}."
    else:
        yield f"Not offered. {lesson.why_not}"


def warnings(lesson: Lesson) -> Iterator[str]:
    if lesson.lets_any_code_run:
        yield "A rule for this lets any code run."
    elif lesson.target == "needs.commands" and any("*" in entry for entry in lesson.entries):
        yield "A rule for this has a wildcard, so it fits other arguments too."
    if lesson.target and lesson.refused_by == "unknown":
        yield "It may have been refused on purpose."


def check_question(lesson: Lesson) -> str:
    """A learned check takes a confirmation of its own."""
    return f"The check really runs `{shown(lesson.entries[0])}` at every launch and every check, with all its effects."


def lesson_report(lesson: Lesson) -> dict[str, Any]:
    return {
        "name": lesson.name,
        "tool": lesson.sightings[0].call.tool,
        "spellings": lesson.spellings,
        "denied": lesson.denials,
        "used": lesson.uses,
        "by": lesson.refused_by,
        "reason": lesson.sightings[0].reason or None,
        "offered": bool(lesson.target),
        "why_not": lesson.why_not or None,
        "adds_to": lesson.target,
        "adds": list(lesson.entries),
        "lets_any_code_run": lesson.lets_any_code_run,
    }
