"""Which of Claude Code's hooks may run in a rehearsal, and which of the others can't be skipped."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from preflight_tui.agents.claude.report import Report
from preflight_tui.agents.rehearsal.hooks import Hook
from preflight_tui.common.nested import dig

DECIDING = ("SessionStart", "Setup", "UserPromptSubmit", "UserPromptExpansion", "PreToolUse", "PermissionRequest")
AFTER_A_CALL = ("PostToolUse", "PostToolUseFailure", "PostToolBatch", "PermissionDenied")
CLOSING = ("Stop", "StopFailure", "SessionEnd", "MessageDisplay", "Notification")


def unskippable_hooks(report: Report) -> Iterator[Hook]:
    """Those that reach neither the shell prefix nor the endpoint: a URL, an MCP tool, or a program with `args`."""
    listed = [each for each in report.hooks or () if dig(each, str, "type") not in ("prompt", "agent")]
    in_shell = set(_shell_commands(report.sources))
    if any(dig(each, str, "pluginName") for each in listed):
        in_shell.update(_of_plugins(report))
    for each in listed:
        text = dig(each, str, "commandText") or ""
        if dig(each, str, "type") != "command" or text not in in_shell:
            yield Hook(dig(each, str, "event") or "", text, dig(each, str, "matcher") or "")


def _of_plugins(report: Report) -> Iterator[str]:
    """Claude Code's list does not tell a line of shell from a program with `args`, so their definitions must."""
    for folder in filter(Path.is_absolute, map(Path, report.plugin_folders)):
        for path in (*folder.glob("*.json"), *folder.glob("*/*.json")):
            with suppress(OSError, ValueError, RecursionError):
                yield from _shell_commands(json.loads(path.read_bytes()))


def _shell_commands(content: object) -> Iterator[str]:
    if isinstance(content, dict):
        if (command := dig(content, str, "command")) and "args" not in content:
            yield command
        content = list(content.values())
    if isinstance(content, list):
        for item in content:
            yield from _shell_commands(item)
