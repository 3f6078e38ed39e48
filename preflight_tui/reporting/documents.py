"""The report as JUnit XML for CI, and as Markdown for a ticket."""

import re
from collections.abc import Iterator
from xml.etree import ElementTree

from preflight_tui.common.status import Status
from preflight_tui.common.text import plain
from preflight_tui.observe.verdict import Item
from preflight_tui.observe.view import RunView
from preflight_tui.reporting.wording import SYMBOLS, blocked_items, detail, log_tail, reach, tally, warnings_of


def junit(view: RunView) -> str:
    """Only READY passes. What has no verdict is skipped if it was not asked for, and is otherwise an error."""
    root = ElementTree.Element("testsuites", name="preflight")
    if view.errors:
        suite = ElementTree.SubElement(root, "testsuite", name="preflight")
        case = ElementTree.SubElement(suite, "testcase", classname="preflight", name="manifest")
        ElementTree.SubElement(case, "error", message=plain(view.errors[0])).text = plain("\n".join(view.errors))
    for phase in view.phases:
        suite = ElementTree.SubElement(root, "testsuite", name=phase.phase)
        for item in phase.items:
            duration = f"{sum(probe.duration for _, probe in item.probes):.3f}"
            case = ElementTree.SubElement(
                suite, "testcase", classname=f"preflight.{phase.phase}", name=item.label, time=duration
            )
            if item.is_workspace_only:
                properties = ElementTree.SubElement(case, "properties")
                ElementTree.SubElement(properties, "property", name="copy", value="false")
            if item.status is Status.BLOCKED:
                advice = "\n".join([*item.recoveries, *map(str, item.hints)])
                ElementTree.SubElement(case, "failure", message=plain(item.reason)).text = plain(advice)
                ElementTree.SubElement(case, "system-out").text = _tail(item, view)
            elif view.paused_in or item.status not in (Status.READY, Status.PENDING):
                ElementTree.SubElement(case, "error", message=Status.PAUSED if view.paused_in else item.status)
            elif item.status is Status.PENDING:
                ElementTree.SubElement(case, "skipped", message="not run")
    for element in (root, *root):
        for attribute, tag in {
            "tests": "testcase",
            "failures": "failure",
            "errors": "error",
            "skipped": "skipped",
        }.items():
            element.set(attribute, str(len(element.findall(f".//{tag}"))))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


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
    for warning in warnings_of(view.rows):
        yield from ("", f"**Warning:** {_literal(warning)}")
    for item in blocked_items(view):
        yield from ("", f"### {_literal(item.label)}", "")
        yield from (f"- {_literal(blocker.reason)}" for blocker in item.blockers)
        yield from (f"- **Recovery:** {_literal(text)}" for text in item.recoveries)
        yield from (f"- **Likely:** {_literal(str(hint))}" for hint in item.hints)
        if tail := _tail(item, view):
            fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", tail)))
            yield from ("", fence, tail, fence)


def _literal(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~#$])", r"\\\1", plain(text).strip()).replace("\n", "<br>")


def _tail(item: Item, view: RunView) -> str:
    found = item.telling_probe
    return plain(log_tail(view.folder / found[1].log, 40)) if found else ""
