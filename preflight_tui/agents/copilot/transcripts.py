"""Copilot CLI's transcripts: session-state/ID/events.jsonl in its home. A subagent's rows are in the same file."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

from preflight_tui.advice.failure import DENIED_WRITE
from preflight_tui.agents.copilot.advice import BY_HOOK, BY_RULE, NO_TOOL, WOULD_ASK, own_words
from preflight_tui.agents.copilot.config import copilot_home, session_fields
from preflight_tui.agents.debrief import DECLINED, Call, Ending, Refuser, Tally, command_ending
from preflight_tui.agents.transcripts import LineReader, Row, Transcript, Transcripts, was_changed
from preflight_tui.common.nested import dig

_REFUSALS: dict[Refuser, str] = {"no-rule": WOULD_ASK, "rule": BY_RULE, "hook": BY_HOOK}


class CopilotTranscripts(Transcripts):
    tag_flag = "--name"  # With `--trust-folder`, it refuses `--session-id`.
    oldest_with_tag = (1, 0, 102)
    session_flags = ("--name", "--session-id", "--continue", "--resume")

    def changed_since(self, since: float, checkouts: Collection[Path]) -> Iterator[Transcript]:
        for path in sorted(copilot_home(self.root, self.environment).glob("session-state/*/events.jsonl")):
            if was_changed(path, since):
                fields = session_fields(path.parent)
                yield Transcript(path.parent.name, fields.get("cwd", ""), path, fields.get("name", ""))

    def reader(self, transcript: Transcript, since: float, tally: Tally) -> LineReader:
        return _Reader(transcript, since, tally)


class _Reader(LineReader):
    def take(self, row: Row) -> None:
        if row["timestamp"] < self.start:
            return
        data, is_own = row["data"], "agentId" not in row
        match row["type"]:
            case "user.message" if is_own and not data.get("source"):
                self.tally.prompted(data["content"])
            case "assistant.message" if is_own:
                self.tally.said(data["content"])
            case "session.usage_record":
                self.tally.spent(sum(data["usage"].get(key) or 0 for key in ("inputTokens", "outputTokens")))
            case "tool.execution_start":
                self.tally.began(data["toolCallId"], _call(data))
            case "tool.execution_complete":
                self.tally.ended(data["toolCallId"], _ending(data))
            case "permission.completed" if data["result"]["kind"] == "cancelled":  # The call then gets no result.
                self.tally.ended(data["toolCallId"], DECLINED)


def _call(data: Row) -> Call:
    name, given = data["toolName"], data.get("arguments") or {}
    if name == "apply_patch":
        given = {"path": next(iter(re.findall(r"\*\*\* \w+ File: ([^\n\\]+)", str(given))), "")}
    if name == "bash":
        return Call(name, "command", given.get("command", ""))
    if name in ("apply_patch", "create", "edit"):
        return Call(name, "edit", path := given.get("path", ""), {"file_path": path})
    if server := data.get("mcpServerName"):
        return Call(f"{server}/{data['mcpToolName']}", "tool", input=given)
    return Call(name, input=given)


def _ending(data: Row) -> Ending:
    message = dig(data, str, "error", "message") or ""
    if dig(data, str, "error", "code") == "denied" or re.search(NO_TOOL, message):
        causes = (by for by, pattern in _REFUSALS.items() if re.search(pattern, message))
        return Ending(next(causes, "unknown"), words=own_words(message))
    if (exit_code := dig(data, int, "shellExecution", "exitCode")) is None:
        return Ending(has_failed=not data["success"], words=message)
    is_sandboxed = dig(data, str, "toolTelemetry", "properties", "sandboxApplied") == "true"
    output = own_words(dig(data, str, "result", "content") or "") if exit_code or is_sandboxed else ""
    return command_ending(exit_code, output, DENIED_WRITE if is_sandboxed else "")
