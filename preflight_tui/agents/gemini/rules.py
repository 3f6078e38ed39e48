"""The rules that allow a probe's command.

A rule is the start of a command. Gemini CLI wants one for the line as a whole, and one for each command in it.
"""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from preflight_tui.agents.base import Job, Spellings
from preflight_tui.agents.grants import command_line, leading_words
from preflight_tui.common.shell import commands_in, expandable, tokens_in

SHELL_TOOL = "run_shell_command"

_WRAPPED = r"(?:[^\s'\"]*/)?(?:sh|bash|zsh)\s+-c\s+(?:'([^']*)'|\"([^\"\\]*)\"|([^'\"].*))"


def role_command(root: Path, jobs: Sequence[Job], usual: Spellings, may_edit: bool) -> list[str]:
    """Its rules allow each job's program and subcommand with any flags. None can allow a command only alone."""
    mode = ["--approval-mode", "auto_edit"] if may_edit else []
    lines = [*(leading_words(job, root) or command_line(job, root) for job in jobs), *usual.starts]
    rules = dict.fromkeys(rule for line in lines for rule in flag_rules(line))
    return ["gemini", *mode, *(word for rule in rules for word in ("--allowed-tools", rule)), "-p"]


def unwrappings(line: str) -> list[str]:
    """The line, and what is left each time that Gemini CLI takes a `bash -c` off it."""
    lines = [line.strip()]
    while wrapped := re.fullmatch(_WRAPPED, lines[-1], re.DOTALL):
        lines.append("".join(wrapped.groups("")).strip())
    return lines


def prefixes(line: str) -> list[str]:
    """A rule allows any further arguments, so it needs no final `*` for them."""
    line = line.removesuffix(" *")
    return list(dict.fromkeys(prefix for each in unwrappings(line) for prefix in _prefixes(each)))


def _prefixes(line: str) -> list[str]:
    commands = list(filter(None, map(_without_redirections, commands_in(line))))
    is_covered = commands and f"{line} ".startswith(f"{commands[0]} ")
    return commands if is_covered else [line, *commands]


def _without_redirections(command: str) -> str:
    """Only those at its end are taken off."""
    tokens = tokens_in(command)
    while len(tokens) > 1 and tokens[-2].kind == "redirection":
        del tokens[-2:]
    return command[: tokens[-1].end] if tokens else ""


def flag_rules(line: str) -> list[str]:
    """Values for `--allowed-tools`. There are none for a line that only a policy file can allow."""
    if "," in line or "\n" in line.strip() or _extras(line):
        return []
    return [f"{SHELL_TOOL}({prefix})" for prefix in prefixes(line)]


def policy_rule(line: str) -> str:
    """A policy file's text, on one line. Its priority is just above that of `--allowed-tools`."""
    fields = {"toolName": SHELL_TOOL, "commandPrefix": prefixes(line), "decision": "allow", "priority": 310}
    pairs = (f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in (fields | _extras(line)).items())
    return f"rule = [{{ {', '.join(pairs)} }}]"


def _extras(line: str) -> dict[str, bool]:
    """What a rule must allow beyond the commands."""
    line = unwrappings(line)[-1]
    needs = {
        "allowRedirection": any(token.kind == "redirection" for token in tokens_in(line, splits_substitutions=True)),
        "allowCommandSubstitution": re.search(r"[$<>]\(|`", expandable(line)),
    }
    return {name: True for name, is_needed in needs.items() if is_needed}
