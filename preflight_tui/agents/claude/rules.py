"""The rules that let Claude Code run a command."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from preflight_tui.agents.base import Job, Spellings
from preflight_tui.agents.grants import command_line, leading_words
from preflight_tui.common.bundle import RUNTIME
from preflight_tui.common.shell import commands_in, has_pipeline


def role_command(root: Path, jobs: Sequence[Job], usual: Spellings, may_edit: bool) -> list[str]:
    mode = ["--permission-mode", "acceptEdits"] if may_edit else []
    rules = [rule for job in jobs for rule in _rules_for_kind(job, root)]
    rules += [rule_for(f"{commands_in(start)[-1]} *") for start in usual.starts]  # a `cd` in the project needs none
    rules += map(rule_for, usual.alone)
    return ["claude", "-p", *mode, *_flags_that_allow(list(dict.fromkeys(rules))), "--"]


def judged_parts(line: str) -> list[str]:
    """What needs a rule. One for the whole line will do, unless it has a pipeline or its rule would have a `*`."""
    return commands_in(line) if has_pipeline(line) or str(RUNTIME) in line else [line]


def exact_rule(line: str) -> str:
    """The paths that differ between two attempts or two machines are left open, and so is a `*` in the line."""
    return rule_for(re.sub(r"/[.]preflight/(?!cache/)[^ ]*", "*", line))


def rule_for(pattern: str) -> str:
    """The bundled helpers' folder is left open, so that the rule fits any installation."""
    return literal_rule(pattern.replace(str(RUNTIME), "/*"))


def literal_rule(pattern: str) -> str:
    escaped = pattern.replace("\\", "\\\\")
    return f"Bash({escaped})"


def _rule_for_kind(job: Job, root: Path) -> str:
    """Allows the job's program and subcommand with any flags.

    A rule that ends in ` *` matches the bare command too, unless it has another `*`.
    """
    line, words = command_line(job, root), leading_words(job, root)
    if not words or (words == line and "*" in exact_rule(line)):
        return exact_rule(line)
    return exact_rule(words).removesuffix(")") + " *)"


def _rules_for_kind(job: Job, root: Path) -> list[str]:
    """A rule with a `*` never matches a list of commands, so then each of them gets its own."""
    rule, commands = _rule_for_kind(job, root), commands_in(command_line(job, root))
    return list(map(exact_rule, commands)) if "*" in rule and len(commands) > 1 else [rule]


def fits_in_flag(rule: str) -> bool:
    """`--allowedTools` splits its value at a space or comma that follows a closing parenthesis."""
    return not re.search(r"\)[^(]*[ ,]", rule)


def _flags_that_allow(rules: Sequence[str]) -> list[str]:
    if all(map(fits_in_flag, rules)):
        return ["--allowedTools", *rules] if rules else []
    return ["--settings", json.dumps({"permissions": {"allow": rules}})]
