"""The Details tab: exactly what ran, where and why, and what the contract found."""

import shlex
from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from textual.content import Content

from preflight_tui.agents.inventory import Inventory
from preflight_tui.agents.wrappers import secrets_in
from preflight_tui.common.status import PLACES, Table
from preflight_tui.common.text import plain, shown
from preflight_tui.console.styling import MUTED, colour, hanging, text
from preflight_tui.manifest.difference import Change
from preflight_tui.manifest.manifest import Check
from preflight_tui.manifest.settings import COMMAND
from preflight_tui.process.redaction import Redactor
from preflight_tui.reporting.debrief import debrief_entries
from preflight_tui.reporting.diff import diff_lines
from preflight_tui.reporting.inventory import LABEL_WIDTH, inventory_lines
from preflight_tui.reporting.launches import clock_time, head_move
from preflight_tui.reporting.wording import SYMBOLS, age, helper_notice
from preflight_tui.state.launches import Launch
from preflight_tui.verdict.verdict import Item
from preflight_tui.verdict.view import RunView

_MOST_FILES = 200


def details(item: Item, view: RunView, width: int) -> Content:
    sections = (
        Content.assemble(text(title, "bold $text-primary"), "\n", body if isinstance(body, Content) else text(body))
        for title, body in _sections(item, view, width)
        if body
    )
    return Content("\n\n").join(sections)


def _sections(item: Item, view: RunView, width: int) -> Iterator[tuple[str, Content | str]]:
    for result in item.results:
        if result.inventory:
            yield f"What {result.role} is given", inventory_list(result.inventory, width)
    drawn: list[Table] = []
    for result in item.results:
        for place, found in ((None, result.table), *((probe.context, probe.table) for probe in result.probes)):
            if found and found not in drawn:
                drawn.append(found)
                title = " · ".join(filter(None, ("Contract" if item.check else "Cases", result.role, place)))
                yield title, table(found, width)
    if view.review and item.kind == "gate" and item.name in ("approval", "plan"):
        yield "Not approved", difference(view.review.changes_behind(item.name))
        yield "Manifest", view.review.definition.manifest_path
    if len(item.blockers) > 1:
        yield "Blocked by", "\n".join(f"• {blocker.reason}" for blocker in item.blockers)
    if item.kind == "launch" and item.launch:
        yield from _launch(item.launch, view)
    if item.check and item.check.tool:
        yield "Call", shown(str(item.check.tool))
        yield "Deadline", f"{item.check.timeout_seconds:g}s"
    elif item.check:
        argv = next((probe.argv for _, probe in item.probes), item.check.argv)
        yield "Command", shlex.join(argv)
        yield "Deadline", f"{item.check.timeout_seconds:g}s for each probe"
        yield from _options(item.check)
    if item.step:
        yield "Command", shlex.join(next((probe.argv for _, probe in item.probes), item.step.argv))
        yield "Deadline", f"{item.step.timeout_seconds:g}s"
        if item.step.creates:
            yield "Creates", shown(item.step.creates)
        yield "Runs again after a change to", _file_list(item.step.paths)
    yield "Runs in", "\n".join(_places(item, view))
    yield "Not proven", helper_notice([item], view)
    origins = sorted({str(result.reused_from) for result in item.results if result.reused_from})
    if origins:
        origin = ", ".join(filter(None, [*origins, age(item)]))
        yield "Reused", f"From attempt {origin}: nothing that it depends on had changed."
    yield "Ran because", "\n".join(item.ran_because)
    yield "Changed since", "\n".join(item.changed)
    yield "Withheld from its environment", ", ".join(view.withheld(item))
    yield "Logs", "\n".join(str(view.folder / probe.log) for _, probe in item.probes)
    if view.review and item.kind == "gate":
        manifest = view.review.definition.manifest
        if item.name == "inputs":
            yield "Files", _file_list([pin.path for pin in manifest.inputs])
        elif item.name == "runtime-files":
            yield "Files", _file_list(manifest.runtime_files)


def _launch(launch: Launch, view: RunView) -> Iterator[tuple[str, str]]:
    yield from debrief_entries(launch)
    yield "Launch", launch.id
    yield "Started", clock_time(launch.started)
    if recording := launch.recording:
        yield "Ended", clock_time(recording.ended)
        yield "HEAD", head_move(launch) or (recording.head_before or "")[:7]
        yield "Files changed", _file_list(recording.changed_files or (), recording.unlisted_files)
        yield "Log", str(view.log_of(launch) or "It was not kept, or was removed to save room.")


def _options(check: Check) -> Iterator[tuple[str, str]]:
    if check.cwd != ".":
        yield "Starts in", shown(check.cwd)
    yield "Variables", "\n".join(shown(f"{name}={shlex.quote(value)}") for name, value in check.env.items())
    if not check.copy:
        yield "Source copy", "None: it is probed in the workspace only."
    if check.paths is not None:
        yield "Source that binds it", _file_list(check.paths) or "None"


def _file_list(paths: Sequence[str], unlisted: int = 0) -> str:
    lines = [shown(path) for path in paths[:_MOST_FILES]]
    if len(paths) > _MOST_FILES:
        lines.append(f"and {len(paths) + unlisted - _MOST_FILES} more")
    return "\n".join(lines)


def _places(item: Item, view: RunView) -> Iterator[str]:
    if item.check and item.check.execution == "runner":
        yield "The runner, outside any sandbox"
    if item.step:
        yield f"{shown(item.step.cwd) if item.step.cwd else 'The workspace'}, outside any sandbox"
    for worker in item.workers:
        redactor = Redactor(secrets_in(worker.wrapper, worker.program))
        yield f"{worker.role}: {shlex.join(map(redactor.text, worker.words))}"
        if (facts := view.facts.get(worker.id)) and facts.provider != COMMAND:
            sandbox = f"sandbox {facts.sandbox}" if facts.has_os_sandbox else "no OS sandbox"
            yield f"{sandbox}, model {facts.model or 'default'}, by {facts.method}"
    for result, probe in item.probes:
        if probe.was_sandboxed is False and (facts := view.facts.get(result.worker)) and facts.has_os_sandbox:
            yield f"In {PLACES[probe.context]}, a rule of the agent's let it out of the sandbox."


def inventory_list(inventory: Inventory, width: int) -> Content:
    """A long line wraps beside its label."""
    rows = []
    for line in inventory_lines(inventory):
        mark = text(f"{SYMBOLS[line.status]} ", f"bold {colour(line.status)}") if line.status else ""
        body = Content.assemble(mark, text(line.text), text(f"  {line.aside}" if line.aside else "", MUTED))
        rows += hanging(text(line.label.ljust(LABEL_WIDTH), "bold"), body, width)
    return Content("\n").join(rows)


def table(data: Table, width: int) -> Content:
    """A wrong cell has a mark as well as a colour. Wide cells wrap within their column."""
    rows = [
        [text(name, f"bold underline {MUTED}") for name in data.columns],
        *(
            [
                text(f"✗ {cell}", "bold $text-error") if i in row.wrong else text(cell)
                for i, cell in enumerate(row.cells)
            ]
            for row in data.rows
        ),
    ]
    widths = [max(cell_len(plain(row[i].plain)) for row in rows) for i in range(len(data.columns))]
    limit = max(widths)
    while sum(min(each, limit) + 1 for each in widths) > width + 1 and limit > 6:
        limit -= 1
    widths = [max(min(each, limit), 1) for each in widths]
    gap = Content(" " * min(max((width - sum(widths)) // max(len(widths) - 1, 1), 1), 3))
    lines = []
    for row in rows:
        cells = [cell.wrap(each) for cell, each in zip(row, widths, strict=True)]
        for level in range(max(map(len, cells))):
            parts = (cell[level] if level < len(cell) else Content() for cell in cells)
            lines.append(
                gap.join(part + " " * (each - part.cell_length) for part, each in zip(parts, widths, strict=True))
            )
    return Content("\n").join(lines)


def difference(changes: Sequence[Change]) -> Content:
    styles = {"": "bold", " ": "", "-": "$text-error", "+": "$text-success"}
    lines = (text(shown(f"{sign} {line}" if sign else line), styles[sign]) for sign, line in diff_lines(changes))
    return Content("\n").join(lines)
