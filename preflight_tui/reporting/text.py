"""The report for a person at a terminal or reading a CI log."""

import os
import time
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import TextIO

from preflight_tui.common.status import PLACES, Status
from preflight_tui.common.text import coloured, listed, plain, shown
from preflight_tui.manifest.difference import Change
from preflight_tui.reporting.launches import changes_sentence, damage_sentences, own_edits_sentence, result_sentence
from preflight_tui.reporting.log_tail import log_tail
from preflight_tui.reporting.wording import (
    SYMBOLS,
    WARNING_SYMBOL,
    blocked_items,
    detail,
    helper_notice,
    how_to_resume,
    in_brief,
    reach,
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

_COLOURS = {Status.READY: "32", Status.BLOCKED: "1;31", Status.RUNNING: "36", Status.PENDING: "2"}
_BOLD, DIM, _YELLOW = "1", "2", "33"


class Pen:
    """Writes to a stream, letting no escape sequence through but colour, and that only to a terminal."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.has_colour = stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"

    def write(self, *lines: str) -> None:
        text = "".join(f"{line}\n" for line in lines)
        self._stream.write(coloured(text) + "\x1b[0m" * ("\x1b" in text) if self.has_colour else plain(text))
        self._stream.flush()


def styled(text: str, code: str) -> str:
    return f"\x1b[{code}m{text}\x1b[0m"


def marked(status: Status, text: str) -> str:
    return styled(text, _COLOURS.get(status, _YELLOW))


def summary(view: RunView, phases: Sequence[str] | None = None) -> Iterator[str]:
    for phase in view.phases:
        if phases is None or phase.phase in phases:
            yield from _phase(phase, view)
    for warning in warnings_of(item for item in view.rows if phases is None or item.phase in phases):
        yield ""
        yield f"{styled(f'{WARNING_SYMBOL} Warning:', _YELLOW)} {plain(warning)}"
    if notice := helper_notice((item for item in view.rows if phases is None or item.phase in phases), view):
        yield ""
        yield styled(notice, DIM)
    yield from _failed_launches(view, phases)
    for launch_id in view.damaged_launches:
        yield ""
        yield f"{styled(f'{WARNING_SYMBOL} Warning:', _YELLOW)} {' '.join(damage_sentences(launch_id))}"
    yield from explanations(view, phases)
    yield ""
    yield f"{marked(view.status, view.status)}  {tally(view, phases)}"
    if view.paused_in:
        yield f"The run is paused. {how_to_resume(view)}"
    elif view.status in (Status.STALE, Status.INTERRUPTED, Status.PENDING):
        yield "Run `preflight check` for a verdict."


def _phase(phase: PhaseView, view: RunView) -> Iterator[str]:
    workers = "".join(f"  {view.facts[w.id]}" for w in phase.workers if w.id in view.facts)
    note = styled("  no checks" * (not phase.checks) + workers, DIM)
    yield f"{styled(phase.phase.capitalize(), _BOLD)}  {marked(phase.status, phase.status)}{note}"
    items = [
        i for i in (*phase.items, *phase.launches) if (i.kind, i.name, i.status) != ("gate", "approval", Status.READY)
    ]
    width = max((len(item.label) for item in items), default=0)
    state_width = max([8, *(len(state_word(item)) for item in items)])
    for item in items:
        indent = "    " if item.launch and item.kind != "launch" else "  "
        words = "not run" * (item.status is Status.PENDING)
        if item.kind == "launch" and item.launch:
            words = f"launch {item.launch.id}" if item.launch.recording else "launch"
        # Why a step ran, such as that its folder is missing, is no longer so once it is done.
        is_outdated = item.status is Status.PENDING or (item.step and item.status is Status.READY)
        why = item.changed or [in_brief(() if is_outdated else item.ran_because)]
        notes = styled(" · ".join(filter(None, (words, detail(item), reach(item), *why))), DIM)
        columns = f"{item.label:{width}}  {state_word(item):{state_width}} {notes}"
        yield f"{indent}{marked(item.status, symbol_of(item))} {columns}"
    if phase.staled_by:
        yield f"  {own_edits_sentence(phase.staled_by)}"


def _failed_launches(view: RunView, phases: Sequence[str] | None) -> Iterator[str]:
    for item in view.rows:
        if item.has_failed and item.launch and (phases is None or item.phase in phases):
            yield ""
            yield marked(item.status, f"{SYMBOLS[item.status]} launch {item.name}")
            yield from (f"  {line}" for line in (result_sentence(item.launch), changes_sentence(item.launch)) if line)
            if log := view.log_of(item.launch):
                yield from _log_end(log)


def explanations(view: RunView, phases: Sequence[str] | None = None) -> Iterator[str]:
    """For each thing that blocks: its reason, its log's tail and path, and the way forward."""
    for item in blocked_items(view, phases):
        yield ""
        yield marked(Status.BLOCKED, f"{SYMBOLS[Status.BLOCKED]} {item.label}")
        yield from (f"  {blocker.reason}" for blocker in item.blockers)
        if item.kind == "gate" and view.review and view.review.approved:
            yield from (f"  {line}" for line in difference(view.review.changes_behind(item.name)))
        yield from _evidence(item, view)
        yield from _labelled("RECOVERY", "\n".join(item.recoveries))
        for hint in item.hints:
            yield from _labelled("Likely", f"{hint.cause}\n{hint.fix}")
        yield from _labelled("Withheld", withheld_notice(item, view))


def _evidence(item: Item, view: RunView) -> Iterator[str]:
    if (found := item.most_relevant_probe) and found[1].status is Status.BLOCKED:
        yield from _log_end(view.folder / found[1].log, item.key_line)


def _log_end(path: Path, key_line: str = "") -> Iterator[str]:
    if tail := log_tail(path, 20):
        yield from (f"  {styled('│', DIM)} {coloured(line)[:1000]}\x1b[0m" for line in tail.split("\n"))
    yield from _labelled("Log", str(path))
    yield from _labelled("Key line", "" if tail.endswith(key_line) else key_line)


def _labelled(label: str, text: str) -> Iterator[str]:
    for index, line in enumerate(plain(text).splitlines()):
        yield f"  {styled(f'{label * (not index):9}', _BOLD)} {line}"


def difference(changes: Sequence[Change]) -> Iterator[str]:
    from preflight_tui.reporting.diff import diff_lines  # it loads PyYAML, which a launch seldom needs

    for sign, line in diff_lines(changes):
        signed = shown(f"{sign} {line}" if sign else line)
        yield signed if sign == " " else styled(signed, {"": _BOLD, "-": "31", "+": "32"}[sign])


def progress_line(result: Result) -> str | None:
    """A line for a probe that has just started."""
    probe = _running_probe(result)
    if not probe or probe.table:
        return None
    why = f": {in_brief(result.ran_because)}" if probe.context == "workspace" else ""
    return styled(f"{SYMBOLS[Status.RUNNING]} {_name(result)} in {PLACES[probe.context]}{why}", DIM)


def still_running_line(results: Collection[Result]) -> str:
    """The probes that are running. Between probes, as while an agent starts or the copy is made, what comes next."""
    running = [f"{_name(result)} {_clock(probe)}" for result in results if (probe := _running_probe(result))]
    if running:
        return styled(f"… still running: {listed(running)}", DIM)
    waiting = [_name(result) for result in results if result.status in (Status.PENDING, Status.RUNNING)]
    return styled(f"… still preparing to run {listed(waiting)}" if waiting else "… still looking at the project", DIM)


def _running_probe(result: Result) -> Probe | None:
    return next((probe for probe in result.probes if probe.status is Status.RUNNING), None)


def _name(result: Result) -> str:
    name = f"{result.name} ({result.role})" if result.role else result.name
    return f"setup {name}" if result.kind == "step" else name


def _clock(probe: Probe) -> str:
    elapsed = f"{max(time.time() - probe.started, 0):.0f}s"
    return f"{elapsed}/{probe.timeout:g}s" if probe.timeout else elapsed


def held_elsewhere(heading: str, held: Sequence[tuple[Path, Launch]]) -> Iterator[str]:
    if held:
        yield ""
        yield marked(Status.PAUSED, heading)
        for root, launch in held:
            reason = f": {shown(launch.blockers[0].reason)}" if launch.blockers else ""
            yield f"  {shown(launch.worker.role)} in {shown(str(root))}{reason}"
        yield "Run `preflight status --all` to see every worktree."
