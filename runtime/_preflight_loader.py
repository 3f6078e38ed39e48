"""Load tests with unittest, and remove its own frames from tracebacks."""

from __future__ import annotations

import os
import re
import traceback
import unittest
from collections.abc import Iterable, Iterator
from typing import Any

HERE = os.path.dirname(os.path.realpath(__file__))


_FRAME = re.compile(r'^  File "(.*)", line \d+.*\n(?:    .*\n)*', re.MULTILINE)
_MACHINERY = (
    "<frozen importlib",
    os.path.join(os.path.dirname(os.path.dirname(unittest.__file__)), "importlib", ""),
    os.path.join(os.path.dirname(unittest.__file__), ""),
)


def load_named(loader: unittest.TestLoader, name: str) -> unittest.TestSuite:
    """Load a dotted name or, as unittest's command line also allows, the path of a module."""
    if name.lower().endswith(".py") and os.path.isfile(name):
        name = os.path.relpath(name)[:-3].replace(os.sep, ".")
    return loader.loadTestsFromName(name)


def flatten(suite: Iterable[Any]) -> Iterator[unittest.TestCase]:
    for item in suite:
        if isinstance(item, unittest.BaseTestSuite):
            yield from flatten(item)
        else:
            yield item


def load_failure(test: unittest.TestCase) -> BaseException | None:
    """The error behind the stand-in that a loader returns in place of what it could not load."""
    is_stand_in = (type(test).__module__, type(test).__name__) == ("unittest.loader", "_FailedTest")
    return vars(test)["_exception"] if is_stand_in else None


def describe(error: BaseException) -> str:
    """The traceback of `error`, with only the frames that the operator can act on."""
    return trim("".join(traceback.format_exception(type(error), error, error.__traceback__)))


def trim(text: str) -> str:
    def keep(frame: re.Match[str]) -> str:
        ours = frame[1].startswith(_MACHINERY) or os.path.dirname(frame[1]) == HERE
        return "" if ours else frame[0]

    trimmed = _FRAME.sub(keep, text)
    return re.sub(r"Traceback \(most recent call last\):\n(?! )", "", trimmed).rstrip()
