"""What `preflight try` prints: what is wrong first, and then the command's output or what the agent is given."""

from collections.abc import Iterator
from textwrap import wrap
from typing import Any

from preflight_tui.agents.base import Job
from preflight_tui.common.text import coloured, plain, shown
from preflight_tui.reporting.inventory import LABEL_WIDTH, Line, inventory_lines
from preflight_tui.reporting.log_tail import log_tail
from preflight_tui.reporting.report import report
from preflight_tui.reporting.text import BOLD, DIM, RESET, marked, reasons, styled, warning_lines, way_forward
from preflight_tui.reporting.wording import SYMBOLS, blocked_items, how_to_resume, warnings_of
from preflight_tui.verdict.verdict import Item
from preflight_tui.verdict.view import RunView

_MOST_LINES = 200


def tryout_lines(view: RunView, width: int) -> Iterator[str]:
    items, blocked = list(view.items), blocked_items(view)
    workers = "".join(f"  {facts}" for worker_id, facts in view.facts.items() if worker_id)
    yield marked(view.status, f"{SYMBOLS[view.status]} {view.status}") + styled(workers, DIM)
    if view.paused_in:
        yield f"The run is paused. {how_to_resume(view)}"
    for item in items:
        if item.check and item.probes:
            yield from _command_lines(item, view)
    for item in blocked:
        if not item.probes or not item.check:
            yield from (*reasons(item, view), *way_forward(item, view))
    for warning in warnings_of(items):
        yield from warning_lines(plain(warning))
    inventories = [result.inventory for item in items for result in item.results if result.inventory]
    if inventories and not any(item.check for item in items):
        yield ""
        for line in inventory_lines(inventories[0]):
            yield from _wrapped(line, width)


def _command_lines(item: Item, view: RunView) -> Iterator[str]:
    typed = Job(item.probes[0][1].argv, view.root, timeout=0).line
    yield ""
    yield marked(item.status, f"{SYMBOLS[item.status]} {shown(typed)}")
    yield from (f"  {blocker.reason}" for blocker in item.blockers)
    if output := _output(view):
        yield from (f"  {styled('│', DIM)} {coloured(line)}{RESET}" for line in output.split("\n"))
    yield from way_forward(item, view)


def _wrapped(line: Line, width: int) -> Iterator[str]:
    """What does not fit goes on beside the label. After a name with a mark, the rest is dimmed."""
    room = max(width - LABEL_WIDTH, 40)
    if line.status:
        name = f"{marked(line.status, SYMBOLS[line.status])} {line.text}"
        asides = wrap(line.aside, room - 2, initial_indent=" " * (len(line.text) + 2), break_on_hyphens=False)
        dimmed = [f"  {styled(part.strip(), DIM)}" for part in asides]
        first, rest = name + "".join(dimmed[:1]), dimmed[1:]
    else:
        first, *rest = wrap(line.text, room, break_on_hyphens=False) or [""]
    yield styled(line.label.ljust(LABEL_WIDTH), BOLD) + first
    yield from (" " * LABEL_WIDTH + part for part in rest)


def tryout_report(view: RunView) -> dict[str, Any]:
    """The usual report. Nothing is stored, so it has the command's output in the place of any path to a log."""
    whole = report(view)
    for entry in (*whole["gates"], *whole["checks"]):
        for probe in entry["probes"]:
            probe["log"] = None
    for phase in whole["phases"].values():
        phase["receipt"] = None
    return whole | {"output": _output(view)}


def _output(view: RunView) -> str:
    probes = (probe for item in view.items if item.check for _, probe in item.probes if probe.has_run)
    return next((log_tail(view.folder / probe.log, _MOST_LINES) for probe in probes), "")
