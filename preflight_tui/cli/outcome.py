"""What every command shares: finding the run, signals, and turning a view or an error into an exit code."""

import json
import os
import signal
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from preflight_tui.common.errors import UnusableError, problems_of
from preflight_tui.common.files import naming
from preflight_tui.common.verdict import Status
from preflight_tui.observe.run import Run, find_run
from preflight_tui.observe.view import RunView
from preflight_tui.reporting.report import report, unusable_view
from preflight_tui.reporting.text import Pen, progress_line, summary
from preflight_tui.state.results import Result

UNUSABLE = 2
ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def run_of(options: Namespace) -> Run:
    return find_run(options.directory, options.manifest, options.state_dir)


@contextmanager
def _writing(stream: TextIO) -> Iterator[None]:
    """Give up a stream that fails, or Python would try it again at exit and replace our status with 120."""
    try:
        yield
    except OSError as error:
        with open(os.devnull, "wb") as void:
            os.dup2(void.fileno(), stream.fileno())
        raise OSError(error.errno, error.strerror, stream.name) from error


def emit(document: str) -> None:
    with _writing(sys.stdout):
        sys.stdout.write(document)
        sys.stdout.flush()


def say(*lines: str) -> None:
    with _writing(sys.stdout):
        Pen(sys.stdout).write(*lines)


def note(*lines: str) -> None:
    with suppress(OSError), _writing(sys.stderr):  # a terminal that has gone must not prevent the clean-up
        Pen(sys.stderr).write(*lines)


def show_progress(result: Result) -> None:
    if line := progress_line(result):
        note(line)


def as_json(data: object) -> str:
    return json.dumps(data, indent=2) + "\n"


def write_output(path: Path, text: str) -> None:
    """In place, since the path may be a pipe or a device."""
    with naming(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


class Signals:
    """Turns the signals that would end the process into a request to clean up first."""

    def __init__(self) -> None:
        self.received = 0
        for number in ENDING_SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                signal.signal(number, lambda number, _: setattr(self, "received", number))

    def __call__(self) -> bool:
        return bool(self.received)

    def or_else(self, code: int) -> int:
        return 128 + self.received if self.received else code


def exit_code(view: RunView) -> int:
    return UNUSABLE if view.errors else {Status.READY: 0, Status.BLOCKED: 1}.get(view.status, 3)


def conclude(view: RunView, options: Namespace, phases: Sequence[str] | None = None) -> int:
    note(*view.errors)
    if options.junit:
        from preflight_tui.reporting.documents import junit

        junit_path, options.junit = options.junit, None  # if this fails, the error is reported without it
        write_output(junit_path, junit(view))
    if options.json:
        emit(as_json(report(view)))
    elif not view.errors:
        say(*summary(view, phases))
    return exit_code(view)


def guarded(handler: Callable[[Namespace], int], options: Namespace) -> int:
    try:
        return handler(options)
    except BrokenPipeError:
        raise
    except (UnusableError, OSError) as error:
        view = unusable_view(problems_of(error))
    return guarded(lambda _: conclude(view, options), options) if options.junit else conclude(view, options)
