"""What every command shares: finding the run, and turning a view or an error into an exit code."""

import json
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from preflight_tui.common.errors import UnusableError, problems_of
from preflight_tui.common.files import naming
from preflight_tui.common.status import Status
from preflight_tui.common.text import coloured, plain
from preflight_tui.reporting.report import report, unusable_view
from preflight_tui.reporting.text import Pen, summary
from preflight_tui.verdict.run import Run, find_run
from preflight_tui.verdict.view import RunView

UNUSABLE = 2


def run_of(options: Namespace) -> Run:
    return find_run(options.directory, options.manifest, options.state_dir)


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


@contextmanager
def _writing(stream: TextIO) -> Iterator[None]:
    """Give up a stream that fails, or Python would try it again at exit and replace our status with 120."""
    try:
        yield
    except OSError as error:
        with open(os.devnull, "wb") as void:
            os.dup2(void.fileno(), stream.fileno())
        raise OSError(error.errno, error.strerror, stream.name) from error


def has_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stdout.isatty()


def emit(document: str) -> None:
    with _writing(sys.stdout):
        sys.stdout.write(document)
        sys.stdout.flush()


def say(*lines: str) -> None:
    with _writing(sys.stdout):
        Pen(sys.stdout).write(*lines)


def say_part(text: str) -> None:
    """As `say`, for a line that will go on."""
    with _writing(sys.stdout):
        sys.stdout.write(coloured(text) if Pen(sys.stdout).has_colour else plain(text))


def note(*lines: str) -> None:
    with suppress(OSError), _writing(sys.stderr):  # a terminal that has gone must not prevent the clean-up
        Pen(sys.stderr).write(*lines)


def as_json(data: object) -> str:
    return json.dumps(data, indent=2) + "\n"


def may_be_rewritten(path: Path) -> bool:
    """A pipe's reader expects one report, and /dev/stdout is the launched command's."""
    return os.path.isfile(path) and not path.is_relative_to("/dev")


def write_output(path: Path, text: str) -> None:
    """In place, since the path may be a pipe or a device."""
    with naming(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
