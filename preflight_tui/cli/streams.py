"""Writing to the standard streams and to report files."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from preflight_tui.common.files import naming
from preflight_tui.common.text import coloured, plain
from preflight_tui.reporting.text import Pen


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
