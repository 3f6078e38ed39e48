"""`preflight logs`."""

import codecs
import re
import time
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from preflight_tui.cli.output import note, run_of, say, say_part
from preflight_tui.common.errors import UnusableError
from preflight_tui.common.status import PLACES, Status
from preflight_tui.common.text import ESCAPE_SEQUENCE, listed
from preflight_tui.reporting.launches import changes_sentence, damage_sentences, result_sentence
from preflight_tui.state.launches import Launch, damaged_records, log_name, read_launches, reread
from preflight_tui.verdict.observer import Observer
from preflight_tui.verdict.run import Run
from preflight_tui.verdict.verdict import Item
from preflight_tui.verdict.view import RunView

_READ_BYTES = 1 << 18
_KEPT_CHARACTERS = 1 << 12
_ESCAPES = re.compile(ESCAPE_SEQUENCE)


def logs_command(options: Namespace) -> int:
    run = run_of(options)
    observer, done = Observer(run), set[str]()
    if options.id in damaged_records(run.launch_store, ()):
        return _print_damaged(run, options.id)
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
    """The launch with that id or else, unless a check has the name, that role's latest that was not refused."""
    launches = read_launches(run.launch_store)
    if by_id := [launch for launch in launches if launch.id == name]:
        return by_id[0]
    of_role = [launch for launch in launches if launch.worker.role == name]
    if of_role and not any(item.name == name for item in observer.view(look_again=False).items):
        return next((launch for launch in reversed(of_role) if launch.state != "refused"), of_role[-1])
    return None


def _print_damaged(run: Run, launch_id: str) -> int:
    folder, log = run.launch_store.folder, log_name(launch_id)
    has_log = (folder / log).exists()
    if has_log:
        _print_log(folder, log, lambda _: False)
    note(f"── {damage_sentences(launch_id)[0]}")
    return 0 if has_log else 3


def _print_launch(run: Run, launch: Launch, *, follow: bool) -> int:
    store = run.launch_store

    def current() -> Launch:
        return reread(store, launch)

    while follow and current().is_live and not current().recording:  # it is held, or about to start
        time.sleep(0.05)
    recording = current().recording
    if not recording or not recording.log or not (store.folder / recording.log).exists():
        has_run = current().state in ("running", "ended")
        why = "it was not recorded" if has_run else f"it is {current().state}"
        note(f"The launch {launch.id} has no output: {'it was not kept, or was removed' if recording else why}.")
        return 3
    note(f"── launch {launch.id} of {launch.worker.role}")
    _print_log(store.folder, recording.log, lambda _: follow and current().is_live)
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
    """Whole lines at a time, as far as they fit in a read, since a later CR may still redraw a line."""
    decoder, unfinished = codecs.getincrementaldecoder("utf-8")(errors="replace"), ""
    with (folder / log).open("rb") as file:
        while True:
            may_grow = is_running(log)
            while chunk := file.read(_READ_BYTES):
                lines, newline, unfinished = (unfinished + decoder.decode(chunk)).rpartition("\n")
                if newline:
                    say(lines)
                if len(unfinished) > _READ_BYTES:
                    unfinished = _print_start_of(unfinished)
            if not may_grow:
                break
            time.sleep(0.05)
    if unfinished := unfinished + decoder.decode(b"", final=True):
        say(unfinished)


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
