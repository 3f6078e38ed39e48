"""Picking the one line of a failed probe's output that says the most, such as the exception."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from preflight_tui.common.text import plain
from preflight_tui.contracts.result_lines import NOTE, without_result

_LONGEST_LINE = 500

_ANY_TOOL = (
    r"(?i)^(?:\S+: )?(?:error|fatal): .+",
    r"(?i)^.*\b(?:error|fatal|failed|denied|refused|not found|no such|not permitted|read-only|cannot|can't)\b.*",
)


def key_line(output: str, folder: Path, toolchain_patterns: Iterable[Sequence[str]]) -> str:
    """The error that a toolchain recognises, else a line that sounds like one, else the last line.

    Where several toolchains recognise one, the earliest is the cause, and the others come from what ran that tool.
    Paths in `folder`, where the probe ran, are made relative to it.
    """
    lines = plain(without_result(output)).split("\n")
    text = "\n".join(line[:_LONGEST_LINE].rstrip() for line in lines if line != NOTE).rstrip()
    recognised = filter(None, (_first_match(patterns, text) for patterns in toolchain_patterns))
    match = min(recognised, key=re.Match.start, default=None) or _first_match(_ANY_TOOL, text)
    found = (" ".join(filter(None, match.groups())) or match[0]) if match else text.rpartition("\n")[2]
    return " ".join(found.replace(f"file://{folder}/", "").replace(f"{folder}/", "").split())


def _first_match(patterns: Sequence[str], text: str) -> re.Match[str] | None:
    return next(filter(None, (re.search(pattern, text, re.MULTILINE) for pattern in patterns)), None)
