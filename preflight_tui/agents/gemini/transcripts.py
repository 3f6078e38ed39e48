"""Gemini CLI's transcripts: tmp/PROJECT/chats/session-TIME-ID.jsonl, and a file for each subagent in a folder beside.

A message's row is written anew, with all of its calls, each time that one of them gets further.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from preflight_tui.advice.failure import DENIED_WRITE
from preflight_tui.agents.debrief import Call, Ending, Refuser, Tally, command_ending
from preflight_tui.agents.gemini.advice import own_words
from preflight_tui.agents.gemini.config import gemini_home, session_folders
from preflight_tui.agents.gemini.rules import SHELL_TOOL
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

_REFUSALS: dict[Refuser, str] = {
    "hook": r"Tool execution blocked|Agent execution stopped by hook",
    "no-rule": r".*requires user confirmation",
    # It has the same words for a rule that denies and for the lack of one that allows.
    "unknown": (
        r'Tool execution denied|Tool ".*" not found|Path not in workspace|.*command substitution'
        r"|\[Operation Cancelled\] Reason: User denied"
    ),
}


class GeminiTranscripts(Transcripts):
    oldest_with_tag = (0, 72)
    session_flags = ("--session-id", "--resume", "--session-file")

    def changed_since(self, since: float, checkouts: Collection[Path]) -> Iterator[Transcript]:
        for folder, chats in session_folders(gemini_home(self.root, self.environment)):
            is_wanted = any(map(Path(folder).is_relative_to, checkouts))
            for path in sorted(chats.glob("session-*.jsonl")) if is_wanted else ():
                for row in first_rows(path) if was_changed(path, since) else ():
                    if (session := dig(row, str, "sessionId")) and row.get("kind") != "subagent":
                        yield Transcript(session, folder, path)

    def reader(self, transcript: Transcript, since: float, tally: Tally) -> LineReader:
        return _Reader(transcript, since, tally)


class _Reader(LineReader):
    def __init__(self, transcript: Transcript, since: float, tally: Tally, *, is_subagent: bool = False) -> None:
        super().__init__(transcript, since, tally, is_subagent=is_subagent)
        self._counted: set[str] = set()
        """The ids of the calls that have ended, and of the messages whose tokens are counted."""

    def subagent_files(self) -> Iterable[Path]:
        folder = self.transcript.path.parent / Path(self.transcript.id).name
        return () if self.is_subagent else sorted(folder.rglob("*.jsonl"))

    def take(self, row: Row) -> None:
        if row.get("type") not in ("user", "gemini") or row["timestamp"] < self.start:
            return
        text = "" if self.is_subagent else content_text(row["content"])
        if row["type"] == "user":
            if text and not text.startswith("<session_context>"):
                self.tally.prompted(text)
            return
        self.tally.said(text)
        if row.get("tokens") and row["id"] not in self._counted:
            self._counted.add(row["id"])
            self.tally.spent(row["tokens"]["total"])
        for call in row.get("toolCalls", ()):
            if call["id"] not in self._counted:
                self._take_call(call)

    def _take_call(self, call: Row) -> None:
        if call["id"] not in self.tally.open_calls:
            self.tally.began(call["id"], _call(call["name"], call["args"], self.transcript.folder))
        if call["status"] in ("success", "error", "cancelled"):
            self._counted.add(call["id"])
            self.tally.ended(call["id"], _ending(call))


def _call(name: str, given: Row, folder: str) -> Call:
    if name == SHELL_TOOL:
        return Call(name, "command", given.get("command", ""), folder=str(Path(folder, given.get("dir_path") or "")))
    if name in ("write_file", "replace"):
        return Call(name, "edit", path := given.get("file_path", ""), {"file_path": path})
    if name.startswith("mcp_"):
        return Call(mcp_tool(name.removeprefix("mcp_"), "_"), "tool", input=given)
    return Call(name, "tool" if name in ("web_fetch", "activate_skill") else "other", input=given)


def _ending(call: Row) -> Ending:
    response = next((dig(part, dict, "functionResponse", "response") for part in call.get("result") or ()), None) or {}
    error = dig(response, str, "error") or ""
    if by := next((by for by, pattern in _REFUSALS.items() if re.match(pattern, error)), None):
        return Ending(by, words=own_words(error))
    if call["name"] != SHELL_TOOL:
        return Ending(has_failed=call["status"] != "success")
    output, has_code, rest = (error or response.get("output", "")).rpartition("\nExit Code: ")
    code = re.match(r"(\d+)\n(?:Background PIDs.*\n)?Process Group", rest) if has_code else None
    if code:
        return command_ending(int(code[1]), own_words(output).strip().removeprefix("Output: "), DENIED_WRITE)
    return command_ending(0 if call["status"] == "success" else None, own_words(rest), DENIED_WRITE)
