"""Which row to select."""

from preflight_tui.common.status import Status
from preflight_tui.verdict.verdict import Item
from preflight_tui.verdict.view import RunView


def most_relevant(view: RunView, selected: Item | None) -> Item:
    """The row that is running, else the first that blocks, else a recorded launch, else one that is not READY."""
    rows = [item for item in view.rows if item.kind != "launch"]
    current = [item for item in rows if selected and item.key == selected.key]
    running = [item for item in (*current, *rows) if _has_running_probe(item)]
    blocked = [item for item in rows if item.blockers]
    failed = [item for item in view.rows if item.has_failed]
    if view.is_running:
        return (running or blocked or current or failed or rows)[0]
    recorded = [item for item in view.rows if item.kind == "launch" and item.launch and item.launch.recording]
    followed = [item for item in recorded if selected and item.key == selected.key]
    live = [item for item in recorded if item.launch and item.launch.is_live]
    unready = [item for item in (*current, *rows) if item.status is not Status.READY]
    return (blocked or failed or followed or live or unready or [item for item in (*current, *rows) if item.check])[0]


def same_row(view: RunView, selected: Item | None) -> Item:
    """The selected row in a new view, or the most relevant one if it has gone."""
    same = (item for item in view.rows if selected and item.key == selected.key)
    return next(same, None) or most_relevant(view, selected)


def row_of_launch(view: RunView, launch_id: str | None) -> Item | None:
    """A launch's own row comes before those of its results."""
    return next((item for item in view.rows if item.launch and item.launch.id == launch_id), None)


def neighbour(view: RunView, selected: Item, by: int) -> Item:
    rows = view.rows
    return rows[min(max(_position(rows, selected) + by, 0), len(rows) - 1)]


def next_blocked(view: RunView, selected: Item) -> Item | None:
    rows = view.rows
    start = _position(rows, selected) + 1
    return next((item for item in (*rows[start:], *rows[:start]) if item.blockers or item.has_failed), None)


def _has_running_probe(item: Item) -> bool:
    return any(probe.status is Status.RUNNING for _, probe in item.probes)


def _position(rows: list[Item], selected: Item) -> int:
    return [item.key for item in rows].index(selected.key)
