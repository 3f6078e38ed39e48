"""`preflight logs`: the output of a check's latest probes or of a recorded launch, as it grows if asked."""

import codecs
import re
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from preflight_tui.cli.output import NO_VERDICT, note, run_of, say, say_part
from preflight_tui.common.errors import UnusableError
from preflight_tui.common.status import PLACES, Status
from preflight_tui.common.text import ESCAPE_SEQUENCE, listed
from preflight_tui.common.waiting import wait_for
from preflight_tui.reporting.launches import changes_sentence, damage_sentences, denial_summary, result_sentence
from preflight_tui.reporting.text import debrief_lines
from preflight_tui.state.launches import Launch, damaged_records, launch_named, log_name, read_launches, reread
from preflight_tui.verdict.observer import Observer
from preflight_tui.verdict.run import Run
from preflight_tui.verdict.verdict import Item
from preflight_tui.verdict.view import RunView

_READ_BYTES = 1 << 18
_KEPT_CHARACTERS = 1 << 12
_ESCAPES = re.compile(ESCAPE_SEQUENCE)


def logs_command(options: Namespace) -> int:
    run = run_of(options)
    observer = Observer(run)
    if options.id in damaged_records(run.launch_store, ()):
        has_output = _print_damaged(run, options.id)
    elif launch := _launch_named(run, observer, options.id):
        has_output = _print_launch(run, launch, follow=options.follow)
    else:
        has_output = _print_check(run, observer, options)
    return 0 if has_output else NO_VERDICT


def _launch_named(run: Run, observer: Observer, name: str) -> Launch | None:
    """The launch with that id or else, unless a check has the name, that role's latest that was not refused."""
    launch = launch_named(read_launches(run.launch_store), name)
    if launch and launch.id != name and any(item.name == name for item in observer.view(look_again=False).items):
        return None
    return launch


def _print_damaged(run: Run, launch_id: str) -> bool:
    folder, log = run.launch_store.folder, log_name(launch_id)
    has_log = (folder / log).exists()
    if has_log:
        _print_log(folder / log, may_grow=lambda: False)
    note(f"── {damage_sentences(launch_id)[0]}")
    return has_log


def _print_launch(run: Run, launch: Launch, *, follow: bool) -> bool:
    store = run.launch_store
    current = partial(reread, store, launch)
    if follow:  # it may be held, or about to start
        wait_for(lambda: current().recording or not current().is_live)
    launch = current()
    recording = launch.recording
    if not recording or not recording.log or not (store.folder / recording.log).exists():
        if recording:
            why = "it was not kept, or was removed"
        else:
            why = "it was not recorded" if launch.state in ("running", "ended") else f"it is {launch.state}"
        note(f"The launch {launch.id} has no output: {why}.")
        return False
    note(f"── launch {launch.id} of {launch.worker.role}")
    _print_log(store.folder / recording.log, may_grow=lambda: follow and current().is_live)
    launch = current()
    note(*(launch.recording or recording).notes)
    if launch.outcome:
        note(f"── {result_sentence(launch)} {changes_sentence(launch)}".rstrip())
    if summary := denial_summary(launch):
        note(f"── {launch.worker.role} {summary}")
    note(*debrief_lines(launch))
    return True


def _print_check(run: Run, observer: Observer, options: Namespace) -> bool:
    """The log of each probe in turn. To follow a check is also to wait for its probes that are yet to start."""
    printed: set[str] = set()

    def is_running(log: str) -> bool:
        probes = _item_named(observer.view(look_again=False), options.id).probes
        return options.follow and any(probe.log == log and probe.status is Status.RUNNING for _, probe in probes)

    def print_new_logs() -> Item | None:
        """Returns the check once no more of them are to come."""
        view = observer.view(look_again=False)
        item = _item_named(view, options.id)
        for result, probe in item.probes:
            path = run.store.folder / probe.log  # it may have gone, since `clean` spares the results of a live launch
            if path.exists() and probe.log not in printed and options.context in (None, probe.context):
                printed.add(probe.log)
                note(f"── {item.name} in {PLACES[probe.context]}" + (f", as {result.role}" if result.role else ""))
                _print_log(path, may_grow=partial(is_running, probe.log))
        is_queued = item.status is Status.PENDING and view.is_running
        return None if options.follow and (item.status is Status.RUNNING or is_queued) else item

    item = wait_for(print_new_logs)
    if item and not printed:
        note(f"{item.name} has no output: {item.reason or 'it has not been probed, or was cleaned'}.")
    return bool(printed)


def _item_named(view: RunView, name: str) -> Item:
    """Of several with that name, as under launches, it is the one that was probed last."""
    if view.errors:
        raise UnusableError(*view.errors)
    found = [item for item in view.rows if item.name == name and item.kind != "launch"]
    if not found:
        known = dict.fromkeys(item.name for item in view.items if item.command)
        ids = [f"{launch.id} ({launch.worker.role})" for launch in reversed(view.launches) if launch.recording]
        launches = f" The recorded launches are: {listed(ids)}." if ids else ""
        raise UnusableError(f"No check has the id {name!r}. There are: {listed(known, 20)}.{launches}")
    return max(found, key=lambda item: max((probe.started for _, probe in item.probes), default=0))


def _print_log(path: Path, *, may_grow: Callable[[], bool]) -> None:
    """Whole lines at a time, as far as they fit in a read, since a later CR may still redraw a line."""
    unfinished = ""
    for text in codecs.iterdecode(_chunks(path, may_grow), "utf-8", errors="replace"):
        lines, newline, unfinished = (unfinished + text).rpartition("\n")
        if newline:
            say(lines)
        if len(unfinished) > _READ_BYTES:
            unfinished = _print_start_of(unfinished)
    if unfinished:
        say(unfinished)


def _chunks(path: Path, may_grow: Callable[[], bool]) -> Iterator[bytes]:
    with path.open("rb") as file:
        while True:
            wait_for(lambda: file.peek(1) or not may_grow())
            chunk = file.read(_READ_BYTES)  # this also finds what it wrote just before it ended
            if not chunk:
                return
            yield chunk


def _print_start_of(line: str) -> str:
    """Returns the rest of the line. An escape sequence near its end is left whole, so that it is still recognised."""
    line = line[line.rfind("\r", 0, len(line) - _KEPT_CHARACTERS) + 1 :]
    if len(line) <= _READ_BYTES:
        return line
    cut = len(line) - _KEPT_CHARACTERS
    escapes = [found.start() for found in _ESCAPES.finditer(line, cut - _KEPT_CHARACTERS) if found.end() > cut]
    cut = min([cut, *escapes])
    say_part(line[:cut])
    return line[cut:]
