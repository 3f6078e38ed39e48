"""How statuses and items are put in words, for the console and plain output alike."""

import time
from collections import Counter
from collections.abc import Iterable, Sequence

from preflight_tui.common.status import Status
from preflight_tui.common.text import counted, listed, seconds
from preflight_tui.reporting.launches import duration, launch_remark, launch_word, roughly
from preflight_tui.state.launches import Launch
from preflight_tui.state.results import Probe
from preflight_tui.verdict.verdict import Item
from preflight_tui.verdict.view import RunView, launch_status
from preflight_tui.workspace.environment import secrets_among

SYMBOLS = {
    Status.READY: "✓",
    Status.BLOCKED: "✗",
    Status.RUNNING: "◐",
    Status.PAUSED: "‖",
    Status.INTERRUPTED: "!",
    Status.STALE: "~",
    Status.PENDING: "·",
}
WARNING_SYMBOL = "▲"
NO_CHECKS = "no checks"
_LONGEST_REASON = 40
_LAUNCH_SYMBOLS = {"running": "▸", "held": "‖"}


def symbol_of(item: Item) -> str:
    return launch_symbol(item.launch) if item.kind == "launch" and item.launch else SYMBOLS[item.status]


def launch_symbol(launch: Launch) -> str:
    return _LAUNCH_SYMBOLS.get(launch.state, SYMBOLS[launch_status(launch)])


def state_word(item: Item) -> str:
    return launch_word(item.launch) if item.kind == "launch" and item.launch else item.status.lower()


def detail(item: Item) -> str:
    """A few words to follow the item's name and state."""
    if item.kind == "launch" and item.launch:
        return launch_remark(item.launch) or duration(item.launch)
    if item.stopped_by and item.status is Status.PENDING:
        return f"see the {item.stopped_by} gate"
    if summary := next((result.summary for result in item.results if result.summary), ""):
        return summary
    if item.is_reused:
        return ", ".join(filter(None, ("reused", age(item))))
    probes = [probe for _, probe in item.probes]
    for probe in probes:
        if probe.status is Status.RUNNING and probe.timeout:
            return running_time(probe)
    if item.status is Status.RUNNING:
        if item.blockers:
            return "failing"
        return "" if item.is_workspace_only else "copy next"
    took = seconds(sum(probe.duration for probe in probes)) if probes and item.status is not Status.PENDING else ""
    return f"{took}, partly reused, {age(item)}" if age(item) else took


def short_detail(item: Item) -> str:
    """As `detail`, for a narrow row. It leaves out what the row's state already says, and any aside."""
    launch = item.launch if item.kind == "launch" else None
    if launch and launch.cause == "blocked" and launch.state not in ("running", "ended"):
        return ""
    if item.need or (item.kind == "gate" and item.name in ("approval", "plan")):
        return ""
    if item.kind == "gate" and item.name == "design" and item.results and item.results[0].summary:
        return counted(len(item.results[0].design), "case")
    return detail(item)


def running_time(probe: Probe) -> str:
    """How long a probe has run, and how long it may."""
    elapsed = f"{max(time.time() - probe.started, 0):.0f}s"
    return f"{elapsed}/{probe.timeout:g}s" if probe.timeout else elapsed


def age(item: Item) -> str:
    """How old its reused result is, if it has one."""
    elapsed = item.age
    return "" if elapsed is None else f"{roughly(elapsed)} old"


def reach(item: Item) -> str:
    """Words for a check that proves less than the others, since it is not probed in the source copy."""
    return "workspace only" if item.is_workspace_only else ""


def tally(view: RunView, phases: Sequence[str] | None = None) -> str:
    """The checks and needs by status, any gate that blocks, and the launches that failed or were denied."""
    own = [phase for phase in view.phases if phases is None or phase.phase in phases]
    rows = [item for phase in own for item in phase.items]
    items = {item.name + item.kind: item for item in rows if item.check or item.need or item.status is Status.BLOCKED}
    counts = Counter(item.status for item in items.values())
    parts = [f"{counts[status]} {status.lower()}" for status in SYMBOLS if counts[status]]
    launches = [item.launch for phase in own for item in phase.launches if item.launch and item.needs_attention]
    for word, count in Counter("failed" if launch.has_failed else "denied" for launch in launches).items():
        parts.append(f"{count} {word} {'launch' if count == 1 else 'launches'}")
    return " · ".join(parts)


def how_to_resume(view: RunView) -> str:
    is_here = view.paused_in in (None, view.root)
    return "Run `preflight resume`" + ("." if is_here else f" in the main checkout, {view.paused_in}.")


def blocked_items(view: RunView, phases: Sequence[str] | None = None) -> list[Item]:
    """A gate that blocks several phases in the same way is told once."""
    found: dict[tuple[str, str, str], Item] = {}
    for item in view.items:
        if item.blockers and (phases is None or item.phase in phases):
            found.setdefault((item.kind, item.name, item.reason), item)
    return list(found.values())


def warnings_of(items: Iterable[Item]) -> list[str]:
    """Every check of a worker has that worker's warnings, and each is told once."""
    return list(dict.fromkeys(warning for item in items for warning in item.warnings))


def in_brief(reasons: Sequence[str]) -> str:
    """Why something ran, in a few words: the first reason, without its list of files if that is long."""
    if not reasons:
        return ""
    first = reasons[0] if len(reasons[0]) <= _LONGEST_REASON else reasons[0].partition(": ")[0]
    return first + (f" (+{len(reasons) - 1} more)" if reasons[1:] else "")


def withheld_notice(item: Item, view: RunView) -> str:
    """The secrets that a failed command went without."""
    has_failed = any(probe.status is Status.BLOCKED and probe.has_run for _, probe in item.probes)
    names = secrets_among(view.withheld(item)) if item.command and has_failed else []
    return f"{listed(names, 20)} (`pass_env` lets a name through)" if names else ""


def helper_notice(items: Iterable[Item], view: RunView) -> str:
    """What is unproven, if any of the items was probed through an agent's helper."""
    probed = (view.facts.get(result.worker) for item in items for result in item.results if result.probes)
    roles = dict.fromkeys(facts.role for facts in probed if facts and facts.method == "helper")
    if not roles:
        return ""
    return (
        f"Probed through the agent's helper ({listed(roles)}), which leaves its hooks, its credential, its editing and "
        "some of its rules unproven. To probe the real launch, take `probe: helper` out of the settings."
    )
