"""Advice for Node's errors."""

from preflight_tui.advice.rule import Rule

RULES = (
    Rule(
        r"Cannot find module '(playwright[\w-]*)'|(playwright[\w-]*) is not among the packages",
        "Playwright is not among the project's packages.",
        "Run `npm install --save-dev {0}`.",
        lambda failure, _: not failure.is_only_in_copy,
    ),
    Rule(
        r"Cannot find (?:module|package) '([^./'][^']*)'",
        "The Node package {0} is not installed.",
        "Run `npm install`, or your package manager's equivalent.",
        lambda failure, _: not failure.is_only_in_copy,
    ),
)
