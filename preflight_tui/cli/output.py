"""What every command shares: its exit code, its closing report, and writing to the standard streams.

`say` and `emit` write a command's result to standard output. `note` writes all else to standard error.
"""

import json
import os
import sys
import termios
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from preflight_tui.common.errors import UnusableError, problems_of
from preflight_tui.common.files import naming
from preflight_tui.common.status import Status
from preflight_tui.common.text import coloured, plain
from preflight_tui.reporting.report import report
from preflight_tui.reporting.text import RESET, summary
from preflight_tui.verdict.run import Run, find_run
from preflight_tui.verdict.view import RunView, unusable_view

READY, BLOCKED, UNUSABLE, NO_VERDICT = range(4)
"""The exit codes."""


def run_of(options: Namespace) -> Run:
    return find_run(options.directory, options.manifest, options.state_dir)


def exit_code(view: RunView) -> int:
    if view.errors:
        return UNUSABLE
    return {Status.READY: READY, Status.BLOCKED: BLOCKED}.get(view.status, NO_VERDICT)


def conclude(view: RunView, options: Namespace, phases: Sequence[str] | None = None) -> int:
    """Report the view in the forms that were asked for, and return its exit code."""
    note(*view.errors)
    if options.junit:
        from preflight_tui.reporting.documents import junit  # it loads an XML library

        junit_path, options.junit = options.junit, None  # if this fails, the error is reported without it
        write_output(junit_path, junit(view))
    if options.json:
        emit(as_json(report(view)))
    elif not view.errors:
        say(*summary(view, phases))
    return exit_code(view)


def guarded(handler: Callable[[Namespace], int], options: Namespace) -> int:
    """Run a command. An error that ends it is reported like a verdict, so that `--json` and `--junit` still hold."""
    try:
        return handler(options)
    except BrokenPipeError:
        raise
    except (UnusableError, OSError) as error:
        view = unusable_view(problems_of(error))
    if options.junit:  # writing that file may fail in its turn
        return guarded(lambda _: conclude(view, options), options)
    return conclude(view, options)


def has_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stdout.isatty()


def can_ask() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()


def ask(question: str) -> str:
    termios.tcflush(sys.stdin, termios.TCIFLUSH)  # a yes that was typed ahead is no answer to this question
    print(question, end=" ", file=sys.stderr, flush=True)
    return sys.stdin.readline()


def says_yes(question: str) -> bool:
    return ask(f"{question} [y/N]").strip().lower() in ("y", "yes")


def emit(document: str) -> None:
    """Write a document exactly as it is."""
    with _writing(sys.stdout):
        sys.stdout.write(document)
        sys.stdout.flush()


def say(*lines: str) -> None:
    with _writing(sys.stdout):
        _write_lines(sys.stdout, lines)


def say_part(text: str) -> None:
    """As `say`, for a line that will go on."""
    with _writing(sys.stdout):
        sys.stdout.write(coloured(text) if _has_colour(sys.stdout) else plain(text))


def note(*lines: str) -> None:
    with suppress(OSError), _writing(sys.stderr):  # a terminal that has gone must not prevent the clean-up
        _write_lines(sys.stderr, lines)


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


def _write_lines(stream: TextIO, lines: Sequence[str]) -> None:
    """No escape sequence gets through but colour, and that only to a terminal."""
    text = "".join(f"{line}\n" for line in lines)
    if _has_colour(stream):
        stream.write(coloured(text) + (RESET if "\x1b" in text else ""))
    else:
        stream.write(plain(text))
    stream.flush()


def _has_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


@contextmanager
def _writing(stream: TextIO) -> Iterator[None]:
    """Give up a stream that fails, or Python would try it again at exit and replace our status with 120."""
    try:
        yield
    except OSError as error:
        with open(os.devnull, "wb") as void:
            os.dup2(void.fileno(), stream.fileno())
        raise OSError(error.errno, error.strerror, stream.name) from error
