"""`preflight logs`."""

import time
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from preflight_tui.cli.conclusion import run_of
from preflight_tui.cli.streams import note, say
from preflight_tui.common.errors import UnusableError
from preflight_tui.common.status import PLACES, Status
from preflight_tui.common.text import listed
from preflight_tui.observe.observer import Observer
from preflight_tui.observe.run import Run
from preflight_tui.observe.verdict import Item
from preflight_tui.observe.view import RunView
from preflight_tui.reporting.launches import changes_sentence, result_sentence
from preflight_tui.state.launches import Launch, read_launches, reread


def main(options: Namespace) -> int:
    run = run_of(options)
    observer, done = Observer(run), set[str]()
    if launch := _launch_named(run, observer, options.id):
        return _print_launch(run, launch, follow=options.follow)

    def current() -> Item:
        return _named(observer.view(look_again=False), options.id)

    def is_running(log: str) -> bool:
        return options.follow and any(p.log == log and p.status is Status.RUNNING for _, p in current().probes)

    while True:
        item = current()
        for result, probe in item.probes:
            is_kept = (run.store.folder / probe.log).exists()  # `clean` spares the results of a live launch
            if is_kept and probe.log not in done and options.context in (None, probe.context):
                done.add(probe.log)
                note(f"── {item.name} in {PLACES[probe.context]}" + (f", as {result.role}" if result.role else ""))
                _print_log(run.store.folder, probe.log, is_running)
        is_queued = item.status is Status.PENDING and observer.view(look_again=False).is_running
        if not options.follow or not (item.status is Status.RUNNING or is_queued):
            break
        time.sleep(0.05)
    if not done:
        note(f"{item.name} has no output: {item.reason or 'it has not been probed, or was cleaned'}.")
    return 0 if done else 3


def _launch_named(run: Run, observer: Observer, name: str) -> Launch | None:
    """The launch with that id or else, unless a check has the name, the latest launch of that role."""
    launches = read_launches(run.store)
    if by_id := [launch for launch in launches if launch.id == name]:
        return by_id[0]
    of_role = [launch for launch in launches if launch.worker.role == name]
    if of_role and not any(item.name == name for item in observer.view(look_again=False).items):
        return of_role[-1]
    return None


def _print_launch(run: Run, launch: Launch, *, follow: bool) -> int:
    def current() -> Launch:
        return reread(run.store, launch)

    while follow and current().is_live and not current().recording:  # it is held, or about to start
        time.sleep(0.05)
    recording = current().recording
    if not recording or not recording.log or not (run.store.folder / recording.log).exists():
        has_run = current().state in ("running", "ended")
        why = "it was not recorded. See `exec --record`" if has_run else f"it is {current().state}"
        note(f"The launch {launch.id} has no output: {'it was not kept, or was removed' if recording else why}.")
        return 3
    note(f"── launch {launch.id} of {launch.worker.role}")
    _print_log(run.store.folder, recording.log, lambda _: follow and current().is_live)
    launch = current()
    note(*(launch.recording or recording).notes)
    if launch.outcome:
        note(f"── {result_sentence(launch)} {changes_sentence(launch)}".rstrip())
    return 0


def _named(view: RunView, name: str) -> Item:
    if view.errors:
        raise UnusableError(*view.errors)
    found = [item for item in view.rows if item.name == name and item.kind != "launch"]
    if not found:
        known = dict.fromkeys(item.name for item in view.items if item.command)
        ids = [f"{launch.id} ({launch.worker.role})" for launch in reversed(view.launches) if launch.recording]
        launches = f" The recorded launches are: {listed(ids)}." if ids else ""
        raise UnusableError(f"No check has the id {name!r}. There are: {listed(known, 20)}.{launches}")
    return max(found, key=lambda item: max((probe.started for _, probe in item.probes), default=0))


def _print_log(folder: Path, log: str, is_running: Callable[[str], bool]) -> None:
    """Whole lines at a time, so that no escape sequence is split past the filter."""
    unfinished = bytearray()
    with (folder / log).open("rb") as file:
        while True:
            may_grow = is_running(log)
            while chunk := file.read(1 << 20):
                lines, newline, rest = chunk.rpartition(b"\n")
                if newline:
                    say((unfinished + lines).decode(errors="replace"))
                    unfinished.clear()
                unfinished += rest
            if not may_grow:
                break
            time.sleep(0.05)
    if unfinished:
        say(unfinished.decode(errors="replace"))
