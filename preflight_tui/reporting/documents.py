"""The report as JUnit XML for CI, and as Markdown for a ticket."""

import re
from collections.abc import Iterator
from xml.etree import ElementTree

from preflight_tui.common.status import Status
from preflight_tui.common.text import plain
from preflight_tui.reporting.debrief import debrief_entries
from preflight_tui.reporting.launches import (
    changes_sentence,
    clock_time,
    denial_summary,
    duration,
    launch_remark,
    launch_word,
    own_edits_sentence,
    result_sentence,
)
from preflight_tui.reporting.log_tail import log_tail
from preflight_tui.reporting.wording import (
    SYMBOLS,
    blocked_items,
    detail,
    launch_symbol,
    reach,
    tally,
    warnings_of,
)
from preflight_tui.state.launches import Launch
from preflight_tui.verdict.verdict import Item
from preflight_tui.verdict.view import RunView

_COUNTED_TAGS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def junit(view: RunView) -> str:
    root = ElementTree.Element("testsuites", name="preflight")
    if view.errors:
        suite = ElementTree.SubElement(root, "testsuite", name="preflight")
        case = ElementTree.SubElement(suite, "testcase", classname="preflight", name="manifest")
        ElementTree.SubElement(case, "error", message=plain(view.errors[0])).text = plain("\n".join(view.errors))
    for phase in view.phases:
        suite = ElementTree.SubElement(root, "testsuite", name=phase.phase)
        suite.extend(_test_case(item, view) for item in phase.items)
    for element in (root, *root):
        for attribute, tag in _COUNTED_TAGS.items():
            element.set(attribute, str(len(element.findall(f".//{tag}"))))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _test_case(item: Item, view: RunView) -> ElementTree.Element:
    """Only READY passes. What has no verdict is skipped if it was not asked for, and is otherwise an error."""
    took = sum(probe.duration for _, probe in item.probes)
    case = ElementTree.Element("testcase", classname=f"preflight.{item.phase}", name=item.label, time=f"{took:.3f}")
    if values := _properties(item):
        properties = ElementTree.SubElement(case, "properties")
        for name, value in values.items():
            ElementTree.SubElement(properties, "property", name=name, value=value)
    if item.status is Status.BLOCKED:
        advice = "\n".join([*item.recoveries, *map(str, item.hints)])
        ElementTree.SubElement(case, "failure", message=plain(item.reason)).text = plain(advice)
        ElementTree.SubElement(case, "system-out").text = _tail(item, view)
    elif view.paused_in or item.status not in (Status.READY, Status.PENDING):
        ElementTree.SubElement(case, "error", message=Status.PAUSED if view.paused_in else item.status)
    elif item.status is Status.PENDING:
        ElementTree.SubElement(case, "skipped", message="not run")
    return case


def _properties(item: Item) -> dict[str, str]:
    values = {"copy": "false"} if item.is_workspace_only else {}
    if item.age is not None:
        values["age_seconds"] = str(item.age)
    return values


def markdown(view: RunView) -> str:
    return "\n".join(_markdown(view)) + "\n"


def _markdown(view: RunView) -> Iterator[str]:
    yield from (f"## Preflight: {view.status}", "", tally(view), "")
    yield from (f"- {_literal(error)}" for error in view.errors)
    if view.phases:
        yield from ("| phase | name | status | note |", "|---|---|---|---|")
    for item in view.items:
        state = item.reason or "; ".join(item.changed) or detail(item)
        note = _literal(" · ".join(filter(None, (state, reach(item)))))
        yield f"| {item.phase} | {_literal(item.label)} | {SYMBOLS[item.status]} {item.status} | {note} |"
    for phase in view.phases:
        if phase.staled_by:
            yield from ("", f"**{phase.phase.capitalize()}:** {_literal(own_edits_sentence(phase.staled_by))}")
    yield from _launches(view)
    for warning in warnings_of(view.rows):
        yield from ("", f"**Warning:** {_literal(warning)}")
    for item in blocked_items(view):
        yield from ("", f"### {_literal(item.label)}", "")
        yield from (f"- {_literal(blocker.reason)}" for blocker in item.blockers)
        yield from (f"- **Recovery:** {_literal(text)}" for text in item.recoveries)
        yield from (f"- **Likely:** {_literal(str(hint))}" for hint in item.hints)
        yield from _fenced(_tail(item, view))


def _launches(view: RunView) -> Iterator[str]:
    if view.launches:
        yield from ("", "### Launches", "")
        yield from ("| id | phase | role | started | result | took | changes |", "|---|---|---|---|---|---|---|")
    for launch in view.launches:
        took = duration(launch)
        words = denial_summary(launch) or " · ".join(filter(None, (launch_word(launch), launch_remark(launch))))
        result = f"{launch_symbol(launch)} {words}"
        cells = (launch.id, launch.worker.phase, launch.worker.role, clock_time(launch.started), result, took)
        yield f"| {' | '.join(map(_literal, (*cells, changes_sentence(launch))))} |"
    for item in view.rows:
        if item.kind == "launch" and item.launch:
            yield from _about_launch(item.launch, view)


def _about_launch(launch: Launch, view: RunView) -> Iterator[str]:
    """Its debrief and, if it failed, the end of its output."""
    entries = [(label, line) for label, text in debrief_entries(launch) for line in text.splitlines()]
    if entries or launch.has_failed:
        state = result_sentence(launch) if launch.outcome else "It is running."
        yield from ("", f"**{_literal(launch.worker.role)}:** {_literal(state)}")
    if entries:
        yield from ("", *(f"- **{label}:** {_literal(line)}" for label, line in entries))
    if launch.has_failed and (log := view.log_of(launch)):
        yield from _fenced(plain(log_tail(log, 40)))


def _fenced(text: str) -> Iterator[str]:
    if text:
        fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
        yield from ("", fence, text, fence)


def _literal(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~#$])", r"\\\1", plain(text).strip()).replace("\n", "<br>")


def _tail(item: Item, view: RunView) -> str:
    found = item.most_relevant_probe
    return plain(log_tail(view.folder / found[1].log, 40)) if found else ""
