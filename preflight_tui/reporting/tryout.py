"""What `preflight try` prints: what is wrong first, and then the command's output or what the agent is given."""

from collections.abc import Iterator
from typing import Any

from preflight_tui.common.text import coloured, plain
from preflight_tui.reporting.inventory import inventory_lines
from preflight_tui.reporting.log_tail import log_tail
from preflight_tui.reporting.report import report
from preflight_tui.reporting.text import BOLD, DIM, RESET, marked, reasons, styled, warning_lines, way_forward
from preflight_tui.reporting.wording import SYMBOLS, blocked_items, how_to_resume, warnings_of
from preflight_tui.verdict.view import RunView

_MOST_LINES = 200


def tryout_lines(view: RunView) -> Iterator[str]:
    items = list(view.items)
    workers = [
        str(view.facts[worker.id]) for phase in view.phases for worker in phase.workers if worker.id in view.facts
    ]
    yield marked(view.status, f"{SYMBOLS[view.status]} {view.status}") + styled(
        "".join(f"  {each}" for each in workers), DIM
    )
    if view.paused_in:
        yield f"The run is paused. {how_to_resume(view)}"
    if output := _output(view):
        yield ""
        yield from (f"  {styled('│', DIM)} {coloured(line)}{RESET}" for line in output.split("\n"))
    for item in blocked_items(view):
        yield from reasons(item, view)
        yield from way_forward(item, view)
    for warning in warnings_of(items):
        yield from warning_lines(plain(warning))
    inventories = [result.inventory for item in items for result in item.results if result.inventory]
    if inventories and not any(item.check for item in items):
        yield ""
        for line in inventory_lines(inventories[0]):
            mark = f"{marked(line.status, SYMBOLS[line.status])} " if line.status else ""
            aside = styled(f"  {line.aside}", DIM) if line.aside else ""
            yield f"{styled(line.label.ljust(13), BOLD)} {mark}{line.text}{aside}"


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
