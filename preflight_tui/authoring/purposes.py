"""What a script, a target or a subcommand is for, as far as its name tells."""

import re

from preflight_tui.toolchains.base import Purpose

USUAL_NAMES: dict[str, Purpose] = {
    "test": "test",
    "tests": "test",
    "check": "test",
    "lint": "lint",
    "typecheck": "lint",
    "type-check": "lint",
    "build": "build",
    "all": "build",
}
_FIRST_WORDS: dict[str, Purpose] = {
    **dict.fromkeys(("test", "tests", "unit", "unittest", "spec", "e2e"), "test"),
    **dict.fromkeys(("lint", "check", "typecheck", "types", "vet", "clippy", "analyze"), "lint"),
    **dict.fromkeys(("build", "compile"), "build"),
}
_OTHER_WORK = frozenset({"watch", "dev", "serve", "ui", "debug", "fix", "write", "update", "clean", "install"})
"""With one of these words, a command does not end by itself, or changes more than its outputs."""


def purpose_of(name: str) -> Purpose | None:
    """It is None unless the name is a plain one that tests, lints or builds, such as `test:unit`."""
    words = re.split(r"[:_-]", name)
    if not re.fullmatch(r"[\w:-]{1,40}", name, re.ASCII) or _OTHER_WORK.intersection(words):
        return None
    if words[-1] == "check" and words[0] in ("format", "fmt"):
        return "lint"
    is_run_of_tests = words[0] in ("run", "integration") and words[-1] in ("test", "tests")
    return "test" if is_run_of_tests else USUAL_NAMES.get(name) or _FIRST_WORDS.get(words[0])
