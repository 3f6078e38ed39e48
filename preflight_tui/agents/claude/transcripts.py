"""Claude Code's transcripts: projects/FOLDER/ID.jsonl in its home, and a file for each subagent in a folder beside."""

import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from preflight_tui.agents.claude.advice import BY_HOOK, BY_RULE, NO_TOOL, SANDBOX_SIGNS, own_words
from preflight_tui.agents.claude.config import claude_home
from preflight_tui.agents.debrief import Call, Ending, Refuser, Tally, command_ending
from preflight_tui.agents.transcripts import (
    LineReader,
    Row,
    Transcript,
    Transcripts,
    content_text,
    first_rows,
    mcp_tool,
    was_changed,
)
from preflight_tui.common.nested import dig

_LONGEST_FOLDER_NAME = 200
_ROWS_BEFORE_THE_FOLDER = 50
_TOKENS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens")
_WOULD_ASK = r"requires? approval|haven't granted|don't ask mode"
_BY_THE_USER = "doesn't want to proceed"


class ClaudeTranscripts(Transcripts):
    oldest_with_tag = (2, 0)
    session_flags = ("--session-id", "--continue", "--resume", "--fork-session")
    fork_flag = "--fork-session"
    forgetting_flag = "--no-session-persistence"

    def changed_since(self, since: float, checkouts: Collection[Path]) -> Iterator[Transcript]:
        """A folder is named for a path, with a dash for each sign. Two paths may share it, so the rows decide."""
        projects = claude_home(self.root, self.environment) / "projects"
        names = {re.sub(r"[^A-Za-z0-9]", _dashes, str(checkout))[:_LONGEST_FOLDER_NAME] for checkout in checkouts}
        for path in sorted({path for name in names for path in projects.glob(f"{name}*/*.jsonl")}):
            rows = first_rows(path, _ROWS_BEFORE_THE_FOLDER) if was_changed(path, since) else ()
            if folder := next(filter(None, (dig(row, str, "cwd") for row in rows)), None):
                yield Transcript(path.stem, folder, path)

    def reader(self, transcript: Transcript, since: float, tally: Tally) -> LineReader:
        return _Reader(transcript, since, tally)


def _dashes(sign: re.Match[str]) -> str:
    """JavaScript counts an emoji as two."""
    return "--" if ord(sign[0]) > 0xFFFF else "-"


class _Reader(LineReader):
    _has_reached_start = False
    _cost: float | None = 0.0
    """What the session has cost so far. It is None once it has rows that no cost covers, as a fork has."""
    _message = ("", 0)
    """The id and the tokens of the latest message. Each of its blocks has a row, which repeats them."""

    def subagent_files(self) -> Iterable[Path]:
        folder = self.transcript.path.with_suffix("") / "subagents"
        return () if self.is_subagent else sorted(folder.rglob("agent-*.jsonl"))

    def take(self, row: Row) -> None:
        kind = row.get("type")
        if kind == "cost-state" and not self.is_subagent:
            self._take_cost(row["totalCostUSD"])
        elif kind not in ("user", "assistant"):
            return
        elif row["timestamp"] < self.start:
            self._cost = None
        else:
            self._has_reached_start = True
            (self._take_user if kind == "user" else self._take_assistant)(row)

    def _take_cost(self, total: float) -> None:
        if self._has_reached_start and self._cost is not None:
            self.tally.spent(cost=total - self._cost)
        self._cost = total

    def _take_assistant(self, row: Row) -> None:
        message = row["message"]
        for block in message["content"]:
            if block["type"] == "tool_use":
                self.tally.began(block["id"], _call(block["name"], block["input"], row.get("cwd") or ""))
            elif block["type"] == "text" and not self.is_subagent:
                self.tally.said(block["text"])
        usage, (earlier, counted) = message.get("usage") or {}, self._message
        self._message = message["id"], sum(usage.get(key) or 0 for key in _TOKENS)
        self.tally.spent(self._message[1] - (counted if earlier == message["id"] else 0))

    def _take_user(self, row: Row) -> None:
        content = row["message"]["content"]
        results = [] if isinstance(content, str) else [block for block in content if block["type"] == "tool_result"]
        for block in results:
            self.tally.ended(block["tool_use_id"], _ending(block, row))
        if not (results or self.is_subagent or row.get("isMeta") or row.get("isCompactSummary")):
            self.tally.prompted(content_text(content))


def _call(name: str, given: Row, folder: str) -> Call:
    if name == "Bash":
        line, leaves_sandbox = given.get("command", ""), given.get("dangerouslyDisableSandbox", False)
        return Call(name, "command", line, folder=folder, leaves_sandbox=leaves_sandbox)
    if name in ("Edit", "Write", "NotebookEdit"):
        return Call(name, "edit", path := given.get("file_path") or given.get("notebook_path", ""), {"file_path": path})
    if name.startswith("mcp__"):
        return Call(mcp_tool(name.removeprefix("mcp__"), "__"), "tool", input=given)
    return Call(name, "tool" if name in ("WebFetch", "WebSearch") else "other", input=given)


def _ending(block: Row, row: Row) -> Ending:
    text, signs = content_text(block.get("content")), SANDBOX_SIGNS if row.get("sandboxed") else ""
    if not block.get("is_error"):
        return command_ending(0, text, signs)
    if failure := re.match(r"Exit code (\d+)\n?", text):
        return command_ending(int(failure[1]), text[failure.end() :], signs)
    return Ending(by := _refuser(row, text), has_failed=not by, words=own_words(text))


def _refuser(row: Row, text: str) -> Refuser | None:
    """An older release marks no refusal, so then its words must tell."""
    decision, code = (dig(row, str, "permissionDecision", key) or "" for key in ("decision", "reasonCode"))
    if decision == "accept":
        return None
    if code.startswith("hook:") or re.search(BY_HOOK, text):
        return "hook"
    if code.startswith("rule:") or re.search(BY_RULE, text):
        return "rule"
    if _BY_THE_USER in text:  # They were asked, and may have meant it.
        return "unknown"
    if row.get("toolDenialKind") == "user-rejected" or re.search(_WOULD_ASK, text):
        return "no-rule"
    return "unknown" if decision or row.get("toolDenialKind") or re.search(NO_TOOL, text) else None
