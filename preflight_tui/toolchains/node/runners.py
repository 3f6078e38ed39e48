"""The command that makes a package's test runner load every test file, and if it can, run no test."""

import re
import shlex
from collections.abc import Iterator
from itertools import takewhile

from preflight_tui.common.record import Record
from preflight_tui.toolchains.node.package import Package

_NO_TEST = shlex.quote("(?!)")
"""A pattern that no name matches."""
_WORD = r"""(?:[^\s"'&|;]|"[^"]*"|'[^']*')+"""
_WRAPPERS = ("c8", "cross-env", "env", "npx", "nyc")
_UNWANTED = r"--watch(?:All)?(?:=.*)?|--(?:experimental-test-)?coverage(?:=.*)?|--ui|-u|--update\w*|\d?>.*"
_TEST_FILE = re.compile(
    r"(?:(?:^|/)(?:tests?|__tests__|specs?|e2e)/.*|(?:^|[/._-])(?:test|spec)(?:[.-].*)?)\.[cm]?[jt]sx?$"
)


class Runner(Record):
    package: str
    """The dependency that provides it, if one does."""
    start: str
    """A pattern for the words with which a script starts it."""
    command: str
    """The words that take their place."""
    runs_tests: bool = False
    """Whether it has no way to load them only."""


RUNNERS = (
    # `vitest list` and `jest --listTests` pass with a broken import, since neither loads the files.
    Runner("vitest", r"vitest(?: run| watch| dev)?(?: --run)?", f"vitest run -t {_NO_TEST} --coverage=false"),
    Runner("jest", "jest", f"jest -t {_NO_TEST} --coverage=false"),
    Runner("mocha", "_?mocha", "mocha --dry-run --exit"),
    Runner("@playwright/test", "playwright test", "playwright test --list"),
    Runner("", r"node(?=.* --test(?: |$))", f"node --test-name-pattern={_NO_TEST}"),
    *(Runner(name, name, name, runs_tests=True) for name in ("ava", "jasmine", "tap", "tape", "uvu")),
)


class RunnerCall(Record):
    runner: Runner
    arguments: str = ""
    """Those that the package's script gives the runner, as shell text."""
    variables: str = ""
    """Those that the script sets for it, as shell text."""


def has_tests(package: Package) -> bool:
    return any(map(_TEST_FILE.search, package.files))


def has_test_script(package: Package) -> bool:
    """The one that `npm init` writes only says that there is none."""
    return "test" in package.scripts and "no test specified" not in package.scripts["test"]


def calls_in_scripts(package: Package) -> list[RunnerCall]:
    """One for each runner that the package's test scripts start. The script named `test` goes before the others."""
    names = [name for name in package.scripts if re.match(r"test|e2e|unit", name)]
    found: dict[Runner, RunnerCall] = {}
    for name in sorted(names, key=lambda name: name != "test"):
        for command in re.findall(rf"{_WORD}(?:\s+{_WORD})*", package.scripts[name]):
            for call in _calls_in(command):
                found.setdefault(call.runner, call)
    return list(found.values())


def _calls_in(command: str) -> Iterator[RunnerCall]:
    words = [word for word in re.findall(_WORD, command) if not re.fullmatch(_UNWANTED, word)]
    before = list(takewhile(lambda word: word in _WRAPPERS or re.match(r"\w+=|-", word), words))
    variables = " ".join(word for word in before if re.match(r"\w+=", word))
    for runner in RUNNERS:
        if match := re.fullmatch(rf"{runner.start}(?: (.*))?", " ".join(words[len(before) :])):
            yield RunnerCall(runner, match[1] or "", variables)
