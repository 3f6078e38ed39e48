"""The rules that allow a probe's command.

A rule is the start of a command. Gemini CLI wants one for the line as a whole, and one for each command in it.
"""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from preflight_tui.agents.base import Job
from preflight_tui.agents.grants import command_line, leading_words

SHELL_TOOL = "run_shell_command"

_SINGLE_QUOTED, _DOUBLE_QUOTED = r"'[^']*'", r'"(?:\\.|[^"\\])*"'
_COMMAND = rf"(?:{_SINGLE_QUOTED}|{_DOUBLE_QUOTED}|\\.|[<>]&|[^;&|()\n])+"
_KEYWORDS = r"^(?:(?:if|then|elif|else|fi|while|until|do|done|!|\{|\})(?:\s+|$))+"
_REDIRECTIONS = r"(?:\s+\d*[<>]+&?\s*[^\s'\"<>]+)+$"
_WRAPPED = r"(?:[^\s'\"]*/)?(?:sh|bash|zsh)\s+-c\s+(?:'([^']*)'|\"([^\"\\]*)\"|([^'\"].*))"


def unwrappings(line: str) -> list[str]:
    """The line, and what is left each time that Gemini CLI takes a `bash -c` off it."""
    lines = [line.strip()]
    while wrapped := re.fullmatch(_WRAPPED, lines[-1], re.DOTALL):
        lines.append("".join(wrapped.groups("")).strip())
    return lines


def prefixes(line: str) -> list[str]:
    return list(dict.fromkeys(prefix for each in unwrappings(line) for prefix in _prefixes(each)))


def _prefixes(line: str) -> list[str]:
    substituted = re.findall(r"\$\(([^()]*)\)", re.sub(_SINGLE_QUOTED, "", line))
    parts = (part.strip() for text in (line, *substituted) for part in re.findall(_COMMAND, text, re.DOTALL))
    commands = [re.sub(f"{_KEYWORDS}|{_REDIRECTIONS}", "", part) for part in parts]
    commands = [command for command in commands if command and not command.startswith("for ")]
    is_covered = commands and f"{line} ".startswith(f"{commands[0]} ")
    return commands if is_covered else [line, *commands]


def flag_rules(line: str) -> list[str]:
    """Values for `--allowed-tools`. There are none for a line that only a policy file can allow."""
    if "," in line or "\n" in line.strip() or _extras(line):
        return []
    return [f"{SHELL_TOOL}({prefix})" for prefix in prefixes(line)]


def rules_for_kind(job: Job, root: Path) -> Sequence[str]:
    """They allow the job's program and subcommand with any flags."""
    return flag_rules(leading_words(job, root) or command_line(job, root))


def policy_rule(line: str) -> str:
    """A policy file's text, on one line. Its priority is just above that of `--allowed-tools`."""
    fields = {"toolName": SHELL_TOOL, "commandPrefix": prefixes(line), "decision": "allow", "priority": 310}
    pairs = (f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in (fields | _extras(line)).items())
    return f"rule = [{{ {', '.join(pairs)} }}]"


def _extras(line: str) -> dict[str, bool]:
    """What a rule must allow beyond the commands."""
    line = unwrappings(line)[-1]
    expanded = re.sub(rf"({_DOUBLE_QUOTED})|{_SINGLE_QUOTED}|\\.", lambda found: found[1] or "", line)
    needs = {
        "allowRedirection": re.search("[<>]", re.sub(_DOUBLE_QUOTED, "", expanded)),
        "allowCommandSubstitution": re.search(r"[$<>]\(|`", expanded),
    }
    return {name: True for name, is_needed in needs.items() if is_needed}
