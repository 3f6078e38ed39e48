"""The overview as plain lines, and what a checkout says of its worktrees."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from preflight_tui.common.status import PHASES, Status
from preflight_tui.common.text import shown
from preflight_tui.reporting.condition import Condition
from preflight_tui.reporting.overview import Summary, counts
from preflight_tui.reporting.text import marked
from preflight_tui.state.launches import Launch


def overview(summaries: Sequence[Summary]) -> Iterator[str]:
    """A line for each project, with its launches and its concerns under it."""
    names = [f"{each.tree_mark} {each.condition.symbol} {each.name}".lstrip() for each in summaries]
    name_width = max(map(len, names), default=0)
    branch_width = max((len(shown(each.branch)) for each in summaries), default=0)
    for name, summary in zip(names, summaries, strict=True):
        phases = "  ".join(
            f"{phase} {marked(status, f'{status:7}')}"
            for phase, status in zip(PHASES, summary.phases, strict=False)
            if status
        )
        title = marked(summary.condition.status, f"{name:{name_width}}")
        yield f"{title}  {shown(summary.branch):{branch_width}}  {phases}".rstrip()
        indent = {"├": "│   ", "└": "    "}.get(summary.tree_mark, "  ")
        if summary.condition.needs_attention or summary.condition is Condition.GONE:
            yield indent + marked(Status.PENDING, shown(str(summary.project.root)))
        if summary.launches:
            yield indent + ", ".join(f"{each.label} {each.when}".rstrip() for each in summary.launches)
        for concern in summary.concerns:
            output = marked(Status.PENDING, f" · {concern.last_output}") if concern.last_output else ""
            yield indent + marked(concern.condition.status, concern.first_line) + output
    yield ""
    yield " · ".join(marked(condition.status, words) for condition, words in counts(summaries))
    if any(summary.condition is Condition.GONE for summary in summaries):
        yield "Run `preflight clean --all` to forget the projects that have gone."


def held_elsewhere(heading: str, held: Sequence[tuple[Path, Launch]]) -> Iterator[str]:
    if held:
        yield ""
        yield marked(Status.PAUSED, heading)
        for root, launch in held:
            reason = f": {shown(launch.blockers[0].reason)}" if launch.blockers else ""
            yield f"  {shown(launch.worker.role)} in {shown(str(root))}{reason}"
        yield "Run `preflight status --all` to see every worktree."
