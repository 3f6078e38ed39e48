"""Lines for a person at a terminal or reading a CI log: a verdict, why it blocks, and an attempt's progress.

They are always in colour. Whoever writes them takes that out where it is not wanted.
"""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from preflight_tui.common.status import GATES, PLACES, Status
from preflight_tui.common.text import coloured, listed, plain, shown
from preflight_tui.manifest.difference import Change
from preflight_tui.reporting.debrief import debrief_entries, how_to_learn, usage_line
from preflight_tui.reporting.launches import (
    changes_sentence,
    damage_sentences,
    denial_summary,
    own_edits_sentence,
    result_sentence,
)
from preflight_tui.reporting.log_tail import log_tail
from preflight_tui.reporting.wording import (
    NO_CHECKS,
    SYMBOLS,
    WARNING_SYMBOL,
    blocked_items,
    detail,
    helper_notice,
    how_to_resume,
    in_brief,
    reach,
    running_time,
    state_word,
    symbol_of,
    tally,
    warnings_of,
    withheld_notice,
)
from preflight_tui.state.launches import Launch
from preflight_tui.state.results import Probe, Result
from preflight_tui.verdict.verdict import Item
from preflight_tui.verdict.view import PhaseView, RunView

BOLD, DIM, RED, GREEN, YELLOW, CYAN = "1", "2", "31", "32", "33", "36"
RESET = "\x1b[0m"
_WIDEST_LABEL = 48
_MOST_DEBRIEF_LINES = 10
_COLOURS = {Status.READY: GREEN, Status.BLOCKED: f"{BOLD};{RED}", Status.RUNNING: CYAN, Status.PENDING: DIM}


def styled(text: str, code: str) -> str:
    return f"\x1b[{code}m{text}{RESET}"


def marked(status: Status, text: str) -> str:
    return styled(text, _COLOURS.get(status, YELLOW))


def summary(view: RunView, phases: Sequence[str] | None = None) -> Iterator[str]:
    """The whole verdict, or that of some phases: each row, the warnings, what blocks, and a last line."""
    asked = [phase for phase in view.phases if phases is None or phase.phase in phases]
    rows = [item for phase in asked for item in (*phase.items, *phase.launches)]
    for phase in asked:
        yield from _phase(phase, view)
    for warning in warnings_of(rows):
        yield from warning_lines(plain(warning))
    if notice := helper_notice(rows, view):
        yield from ("", styled(notice, DIM))
    for item in rows:
        if item.needs_attention and item.launch:
            yield from _launch_to_see(item, item.launch, view)
    for launch_id in view.damaged_launches:
        yield from warning_lines(" ".join(damage_sentences(launch_id)))
    yield from explanations(view, phases)
    yield ""
    yield f"{marked(view.status, view.status)}  {tally(view, phases)}"
    if view.paused_in:
        yield f"The run is paused. {how_to_resume(view)}"
    elif view.status in (Status.STALE, Status.INTERRUPTED, Status.PENDING):
        yield "Run `preflight check` for a verdict."


def _phase(phase: PhaseView, view: RunView) -> Iterator[str]:
    state = styled(NO_CHECKS, DIM) if phase.is_idly_ready else marked(phase.status, phase.status)
    notes = [] if phase.checks or phase.is_idly_ready else [NO_CHECKS]
    notes += [str(view.facts[worker.id]) for worker in phase.workers if worker.id in view.facts]
    heading = f"{styled(phase.phase.capitalize(), BOLD)}  {state}"
    yield heading + styled("".join(f"  {note}" for note in notes), DIM)
    rows = (*phase.items, *phase.launches)
    items = [item for item in rows if (item.kind, item.name, item.status) != ("gate", "approval", Status.READY)]
    width = min(max((len(item.label) for item in items), default=0), _WIDEST_LABEL)
    state_width = max([8, *(len(state_word(item)) for item in items)])
    for item in items:
        indent = "    " if item.launch and item.kind != "launch" else "  "
        columns = f"{item.label:{width}}  {state_word(item):{state_width}} {styled(_row_notes(item), DIM)}"
        yield f"{indent}{marked(item.status, symbol_of(item))} {columns}"
    if phase.staled_by:
        yield f"  {own_edits_sentence(phase.staled_by)}"


def _row_notes(item: Item) -> str:
    if item.kind == "launch" and item.launch:
        lead = f"launch {item.launch.id}" if item.launch.recording else "launch"
    else:
        lead = "not run" if item.status is Status.PENDING else ""
    # Why a step ran, such as that its folder is missing, is no longer so once it is done.
    is_outdated = item.status is Status.PENDING or (item.step and item.status is Status.READY)
    why = item.changed or [in_brief(() if is_outdated else item.ran_because)]
    if item.kind == "launch" and item.launch and item.launch.debrief and not item.needs_attention:
        why = [usage_line(item.launch.debrief)]
    return " · ".join(filter(None, (lead, detail(item), reach(item), *why)))


def warning_lines(text: str) -> tuple[str, str]:
    return "", f"{styled(f'{WARNING_SYMBOL} Warning:', YELLOW)} {text}"


def _launch_to_see(item: Item, launch: Launch, view: RunView) -> Iterator[str]:
    yield ""
    yield marked(item.status, f"{SYMBOLS[item.status]} launch {item.name} {denial_summary(launch)}".rstrip())
    if launch.has_failed:
        yield from (f"  {line}" for line in (result_sentence(launch), changes_sentence(launch)) if line)
        if log := view.log_of(launch):
            yield from _log_end(log)
    yield from debrief_lines(launch, _MOST_DEBRIEF_LINES)


def debrief_lines(launch: Launch, most: int | None = None) -> Iterator[str]:
    """`most` limits the lines under one label."""
    for label, text in debrief_entries(launch):
        lines = text.split("\n")
        if most and len(lines) > most:
            lines[most:] = [f"and {len(lines) - most} more, in `preflight logs {launch.id}`"]
        yield from _labelled(label, "\n".join(lines))
    if launch.denials:
        yield from _labelled("Next", how_to_learn(launch))


def explanations(view: RunView, phases: Sequence[str] | None = None) -> Iterator[str]:
    """For each thing that blocks: its reason, its log's tail and path, and the way forward."""
    for item in blocked_items(view, phases):
        yield from reasons(item, view)
        found = None if item.need else item.most_relevant_probe  # a need's log only repeats its reason
        if found and found[1].status is Status.BLOCKED:
            yield from _log_end(view.folder / found[1].log, item.key_line)
        yield from way_forward(item, view)


def reasons(item: Item, view: RunView) -> Iterator[str]:
    yield ""
    yield marked(Status.BLOCKED, f"{SYMBOLS[Status.BLOCKED]} {item.label}")
    yield from (f"  {blocker.reason}" for blocker in item.blockers)
    if item.kind == "gate" and view.review and view.review.approved:
        yield from (f"  {line}" for line in difference(view.review.changes_behind(item.name)))


def way_forward(item: Item, view: RunView) -> Iterator[str]:
    yield from _labelled("RECOVERY", "\n".join(item.recoveries))
    for hint in item.hints:
        yield from _labelled("Likely", f"{hint.cause}\n{hint.fix}")
    yield from _labelled("Withheld", withheld_notice(item, view))


def _log_end(path: Path, key_line: str = "") -> Iterator[str]:
    if tail := log_tail(path, 20):
        yield from (f"  {styled('│', DIM)} {coloured(line)[:1000]}{RESET}" for line in tail.split("\n"))
    yield from _labelled("Log", str(path))
    yield from _labelled("Key line", "" if tail.endswith(key_line) else key_line)


def _labelled(label: str, text: str) -> Iterator[str]:
    for line in plain(text).splitlines():
        yield f"  {styled(label.ljust(9), BOLD)} {line}"
        label = ""


def difference(changes: Sequence[Change]) -> Iterator[str]:
    from preflight_tui.reporting.diff import diff_lines  # it loads PyYAML, which a launch seldom needs

    for sign, line in diff_lines(changes):
        signed = shown(f"{sign} {line}" if sign else line)
        yield signed if sign == " " else styled(signed, {"": BOLD, "-": RED, "+": GREEN}[sign])


def held_elsewhere(heading: str, held: Sequence[tuple[Path, Launch]]) -> Iterator[str]:
    """What a checkout says of the launches that are held in its worktrees."""
    if held:
        yield ""
        yield marked(Status.PAUSED, heading)
        for root, launch in held:
            reason = f": {shown(launch.blockers[0].reason)}" if launch.blockers else ""
            yield f"  {shown(launch.worker.role)} in {shown(str(root))}{reason}"
        yield "Run `preflight status --all` to see every worktree."


def progress_line(result: Result) -> str | None:
    """A line for a probe that has just started."""
    probe = _running_probe(result)
    if not probe or probe.table or (result.kind == "gate" and result.name not in GATES):  # a need is over at once
        return None
    why = f": {in_brief(result.ran_because)}" if probe.context == "workspace" else ""
    return styled(f"{SYMBOLS[Status.RUNNING]} {_name(result)} in {PLACES[probe.context]}{why}", DIM)


def still_running_line(results: Collection[Result]) -> str:
    """The probes that are running. Between probes, as while an agent starts or the copy is made, what comes next."""
    running = [f"{_name(result)} {running_time(probe)}" for result in results if (probe := _running_probe(result))]
    if running:
        return styled(f"… still running: {listed(running)}", DIM)
    waiting = [_name(result) for result in results if result.status in (Status.PENDING, Status.RUNNING)]
    return styled(f"… still preparing to run {listed(waiting)}" if waiting else "… still looking at the project", DIM)


def _running_probe(result: Result) -> Probe | None:
    return next((probe for probe in result.probes if probe.status is Status.RUNNING), None)


def _name(result: Result) -> str:
    name = f"{result.name} ({result.role})" if result.role else result.name
    return f"setup {name}" if result.kind == "step" else name
