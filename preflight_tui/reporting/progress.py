"""The lines that tell of an attempt while it runs."""

import time
from collections.abc import Collection

from preflight_tui.common.status import PLACES, Status
from preflight_tui.common.text import listed
from preflight_tui.reporting.text import DIM, styled
from preflight_tui.reporting.wording import SYMBOLS, in_brief
from preflight_tui.state.results import Probe, Result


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
