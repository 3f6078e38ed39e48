"""OpenCode's transcripts: the tables `session`, `message` and `part` of its database. A subagent has its own session.

A part is changed in place until it is finished.
"""

import json
import os
import re
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from preflight_tui.agents.command_line import Parsed
from preflight_tui.agents.databases import open_to_read
from preflight_tui.agents.debrief import Call, Ending, Refuser, Tally, command_ending
from preflight_tui.agents.opencode.config import database_path
from preflight_tui.agents.opencode.rules import Rule, matches
from preflight_tui.agents.transcripts import (
    MISFITS,
    UNREADABLE_ROWS,
    Reader,
    Row,
    Transcript,
    Transcripts,
    after_subcommand,
    decoded,
    mcp_tool,
)
from preflight_tui.common.nested import dig
from preflight_tui.common.shell import commands_in

_SESSIONS = "SELECT id, directory, title FROM session WHERE parent_id IS NULL AND time_updated >= ? ORDER BY rowid"
_SESSION = "SELECT * FROM session WHERE id = ?"
_SUBAGENTS = "SELECT id FROM session WHERE parent_id = ?"
# A fork's parts are all new, but its messages keep their times.
_PARTS = """
    SELECT part.rowid, part.id, message.time_created >= :since AS is_new, message.data AS message, part.data
    FROM part JOIN message ON message.id = part.message_id WHERE {} ORDER BY part.rowid
"""
_LATER_PARTS = _PARTS.format("part.session_id = :session AND part.rowid > :after")
_ONE_PART = _PARTS.format("part.id = :id")
_BY_RULE = r"(?s)(The user has specified a rule.*?) Here are some of the relevant rules (\[.*\])"
_NOT_A_REFUSAL = r"Tool execution aborted|The \w+ tool was called with invalid arguments"


class OpenCodeTranscripts(Transcripts):
    tag_flag = "--title"
    oldest_with_tag = (1, 0)
    resume_flag = "--session"
    session_flags = ("--title", "--session", "--continue", "--fork")
    fork_flag = "--fork"

    def changed_since(self, since: float, checkouts: Collection[Path]) -> Iterator[Transcript]:
        path = database_path(self.environment)
        with suppress(sqlite3.Error), open_to_read(path) as database:
            rows = database.execute(_SESSIONS, [since * 1000]).fetchall()
            return (Transcript(str(row["id"]), str(row["directory"]), path, str(row["title"])) for row in rows)
        return iter(())

    def reader(self, transcript: Transcript, since: float, tally: Tally) -> Reader:
        return _Reader(transcript, since, tally)

    @classmethod
    def resuming(cls, parsed: Parsed, arguments: Sequence[str], session: str) -> list[str]:
        flag, *rest = super().resuming(parsed, arguments, session)
        place = rest.index("run") + 1 if parsed.needs_prompt else 0
        return [*rest[:place], flag, *rest[place:]]

    def _place_for_flags(self, parsed: Parsed) -> int | None:
        return after_subcommand(parsed)


class _Reader(Reader):
    def __init__(self, transcript: Transcript, since: float, tally: Tally) -> None:
        self._transcript, self._since, self._tally = transcript, int(since * 1000), tally
        self._last_rows = {transcript.id: 0}
        """For the session and those of its subagents, the last part that was read."""
        self._unfinished: dict[str, str] = {}
        """The ids of parts, each with its session's."""
        self._gap = ""
        self._is_attended = False

    def read_new(self) -> None:
        """An error may pass, as when OpenCode is just opening its database."""
        self._tally.gaps.pop(self._gap, None)
        try:
            with open_to_read(self._transcript.path) as database:
                self._read(database)
        except sqlite3.Error as error:
            self._gap = f"could not be read to its end ({error})"
            self._tally.gaps[self._gap] = None

    def _read(self, database: sqlite3.Connection) -> None:
        for columns in map(dict, database.execute(_SESSION, [self._transcript.id])):
            # `opencode run` gives a session rules of its own. A database without that column can't tell.
            self._is_attended = "permission" in columns and not columns["permission"]
        for part_id, session in list(self._unfinished.items()):
            for row in database.execute(_ONE_PART, {"since": self._since, "id": part_id}).fetchall():
                self._take(row, session)
        sessions = [self._transcript.id]
        for session in sessions:
            values = {"since": self._since, "session": session, "after": self._last_rows.get(session, 0)}
            for row in database.execute(_LATER_PARTS, values):
                self._last_rows[session] = row["rowid"]
                if row["is_new"]:
                    self._take(row, session)
            sessions += [child for (child,) in database.execute(_SUBAGENTS, [session]) if child not in sessions]

    def _take(self, row: sqlite3.Row, session: str) -> None:
        self._unfinished.pop(row["id"], None)
        try:
            part = decoded(row["data"])
            match part["type"]:
                case "tool" if not self._take_call(row["id"], part):
                    self._unfinished[row["id"]] = session
                case "text" if session == self._transcript.id and not part.get("synthetic"):
                    if decoded(row["message"])["role"] == "user":
                        self._tally.prompted(_unquoted(part["text"]))
                    elif "time" in part and "end" not in part["time"]:
                        self._unfinished[row["id"]] = session
                    else:
                        self._tally.said(part["text"])
                case "step-finish":
                    counts = part["tokens"]
                    own = (counts[key] for key in ("input", "output", "reasoning"))
                    self._tally.spent(sum(own) + sum(counts["cache"].values()), part["cost"])
        except MISFITS:
            self._tally.gaps[UNREADABLE_ROWS] = None

    def _take_call(self, part_id: str, part: Row) -> bool:
        """Returns whether it has ended. While it is pending, it has no input yet."""
        name, state = part["tool"], part["state"]
        if state["status"] == "pending":
            return False
        given = state["input"]
        call = _call(given["tool"], {}, "") if name == "invalid" else _call(name, given, self._transcript.folder)
        self._tally.began(part_id, call)
        if state["status"] == "running":
            return False
        self._tally.ended(part_id, _ending(name, call, state, is_attended=self._is_attended))
        return True


def _unquoted(prompt: str) -> str:
    """`opencode run` puts an argument that has a space in quotes."""
    return prompt[1:-1].replace('\\"', '"') if re.fullmatch(r'"(?:[^"\\]|\\.)*+"', prompt, re.DOTALL) else prompt


def _call(name: str, given: Row, folder: str) -> Call:
    if name == "bash" and given:
        return Call(name, "command", given.get("command", ""), folder=os.path.join(folder, given.get("workdir") or ""))
    if name in ("write", "edit", "apply_patch"):
        return Call(name, "edit", path := given.get("filePath", ""), {"file_path": path})
    if "_" in name and not name.startswith("plan_"):
        return Call(mcp_tool(name, "_"), "tool", input=given)
    return Call(name, "tool" if name in ("webfetch", "websearch") else "other", input=given)


def _ending(name: str, call: Call, state: Row, *, is_attended: bool) -> Ending:
    if name == "invalid":
        error = state["input"]["error"].partition(" Available tools")[0]
        return Ending("unknown" if "unavailable tool" in error else None, has_failed=True, words=error)
    if state["status"] == "completed":
        is_command = call.kind == "command"
        return command_ending(dig(state, int, "metadata", "exit"), state["output"]) if is_command else Ending()
    error = state["error"]
    if by_rule := re.match(_BY_RULE, error):
        return Ending(_refuser(call, json.loads(by_rule[2])), words=by_rule[1])
    if error.startswith("The user rejected permission"):  # It says so even where there was nobody to ask.
        return Ending("unknown" if is_attended else "no-rule", words=error)
    # A plugin refuses a command by throwing an error, in words of its own.
    is_refused = call.kind == "command" and not re.match(_NOT_A_REFUSAL, error)
    return Ending("unknown" if is_refused else None, has_failed=not is_refused, words=error)


def _refuser(call: Call, listed: list[Row]) -> Refuser:
    """A rule that denies every use is how OpenCode is told to refuse whatever no other rule allows."""
    denying = [rule for rule in map(Rule.from_data, listed) if rule.action == "deny" and not rule.is_broad]
    if call.kind == "command":
        commands = commands_in(call.subject)
        denying = [
            rule
            for rule in denying
            if rule.permission == "external_directory" or any(matches(rule.pattern, each) for each in commands)
        ]
    return "rule" if denying else "no-rule"
