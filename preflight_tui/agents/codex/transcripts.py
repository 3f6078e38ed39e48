"""Codex's transcripts: sessions/Y/M/D/rollout-TIME-ID.jsonl in its home. Each subagent has such a file of its own.

A row of the model's has each call and its output. Codex's own *item* for a call is exact, but a command that was
refused, or that the sandbox stopped at once, has none. Where the model ran such a command from a script, all that is
left of it is the script's text and what that printed.
"""

import glob
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from preflight_tui.advice.failure import DENIED_WRITE
from preflight_tui.agents.codex.advice import ASKS, BY_HOOK, DENIED_NETWORK, NO_TOOL, OUTPUT
from preflight_tui.agents.codex.config import THREAD_COMMANDS, codex_home
from preflight_tui.agents.command_line import Parsed
from preflight_tui.agents.debrief import DECLINED, Call, Ending, Refuser, Tally, command_ending, line_with
from preflight_tui.agents.transcripts import (
    LineReader,
    Row,
    Transcript,
    Transcripts,
    after_subcommand,
    content_text,
    decoded,
    first_rows,
    was_changed,
)
from preflight_tui.common.nested import dig

_SHELL = "exec_command"
_ARCHIVE = "archived_sessions"
_REFUSALS: dict[Refuser, str] = {
    "hook": BY_HOOK.replace("^Command ", ""),
    "no-rule": rf"{ASKS}|MCP tool call (?:cancelled|requires approval)|rm -f style|patch rejected",
    "rule": r"` rejected: ",
    "unknown": rf"Rejected\(|{NO_TOOL}",
}
_NOBODY_TO_ASK = Ending("no-rule", words="approval request failed")
_COMMAND_IN_A_SCRIPT = r"""(?s)\bcmd["']?\s*:\s*(["'`])((?:\\.|(?!\1)[^\\])*+)\1"""
_SCRIPT_ERROR = "Script error:\n"
_LEAVING = "require_escalated"
_OF_ANOTHER_THREAD = ("--last", "--all", "--include-non-interactive", "--thread-source", "--image")


class CodexTranscripts(Transcripts):
    tag_flag = "--thread-source"
    oldest_with_tag = (0, 177)
    resume_flag = "resume"
    session_flags = ("--thread-source", "resume", "fork")
    forgetting_flag = "--ephemeral"

    def changed_since(self, since: float, checkouts: Collection[Path]) -> Iterator[Transcript]:
        for path in sorted(_rollouts(codex_home(self.root, self.environment), "*")):
            for row in first_rows(path) if was_changed(path, since) else ():
                thread, folder, tag = (dig(row, str, "payload", key) or "" for key in ("id", "cwd", "thread_source"))
                if thread and not dig(row, object, "payload", "source", "subagent"):
                    yield Transcript(thread, folder, path, tag)

    def reader(self, transcript: Transcript, since: float, tally: Tally) -> LineReader:
        return _Reader(transcript, since, tally)

    @classmethod
    def resuming(cls, parsed: Parsed, arguments: Sequence[str], session: str) -> list[str]:
        """Codex takes some flags only before `resume`, and the prompt only after the id."""
        words = [each for each in parsed.given if not each.name][1 if parsed.needs_prompt else 0 :]
        own = [each.value for each in words]
        if own and own[0] in THREAD_COMMANDS:
            own = own[2:] if parsed.values.get(own[0]) else own[1:]
        dropped = [*words, *(each for each in parsed.given if each.name in _OF_ANOTHER_THREAD)]
        places = {place for each in dropped for place in range(each.start, each.end)}
        rest = [argument for place, argument in enumerate(arguments) if place not in places]
        end = rest.index("--") if "--" in rest else len(rest)
        return [*rest[:end], "resume", session, *own, *rest[end:]]

    def _place_for_flags(self, parsed: Parsed) -> int | None:
        return None if parsed.words[1:2] == ["review"] else after_subcommand(parsed)


def _rollouts(home: Path, thread: str) -> Iterator[Path]:
    return (path for folder in ("sessions/*/*/*", _ARCHIVE) for path in home.glob(f"{folder}/rollout-*-{thread}.jsonl"))


@dataclass
class _Script:
    """A script of the model's that is running."""

    id: str
    unseen: list[str]
    """The commands in its text that have had no item."""
    leaves_sandbox: bool
    has_refusal = False


class _Reader(LineReader):
    def __init__(self, transcript: Transcript, since: float, tally: Tally, *, is_subagent: bool = False) -> None:
        super().__init__(transcript, since, tally, is_subagent=is_subagent)
        self._home = transcript.path.parents[1 if transcript.path.parent.name == _ARCHIVE else 4]
        self._threads: dict[str, Path | None] = {}
        """The subagents, and each one's file once that is found."""
        self._first_ordinal = 0
        """A subagent's rows before this one are copies of its parent's."""
        self._sandbox_signs = ""
        self._total_tokens = 0
        self._script: _Script | None = None

    def subagent_files(self) -> Iterable[Path]:
        for thread in [thread for thread, path in self._threads.items() if not path]:
            self._threads[thread] = next(_rollouts(self._home, glob.escape(thread)), None)
        return filter(None, self._threads.values())

    def take(self, row: Row) -> None:
        payload = row.get("payload") or {}
        if row["type"] == "session_meta":
            self._first_ordinal = self._first_ordinal or payload.get("subagent_history_start_ordinal", 0)
        if row["timestamp"] < self.start or row.get("ordinal", 0) < self._first_ordinal:
            return
        match row["type"], payload.get("type"):
            case "turn_context", _:
                self._take_sandbox(payload["sandbox_policy"])
            case "response_item", "function_call" | "custom_tool_call":
                self._take_call(payload)
            case "response_item", "function_call_output" | "custom_tool_call_output":
                self._take_output(payload["call_id"], content_text(payload["output"]))
            case "response_item", "message" if payload["role"] == "assistant" and not self.is_subagent:
                self.tally.said(content_text(payload["content"]))
            case "event_msg", "item_completed":
                self._take_item(payload["item"])
            case "event_msg", "user_message" if not self.is_subagent:  # an older release has this in place of an item
                self.tally.prompted(payload["message"])
            case "event_msg", "token_count" if payload.get("info"):
                total, last = (payload["info"][f"{key}_token_usage"]["total_tokens"] for key in ("total", "last"))
                self.tally.spent(last if total != self._total_tokens else 0)  # a count may be repeated
                self._total_tokens = total

    def _take_sandbox(self, policy: Row) -> None:
        signs = DENIED_WRITE if policy.get("network_access") else f"{DENIED_WRITE}|{DENIED_NETWORK}"
        self._sandbox_signs = signs if policy["type"] in ("read-only", "workspace-write") else ""

    def _take_call(self, payload: Row) -> None:
        name, call_id, text = payload["name"], payload["call_id"], payload.get("input", "")
        if name == "exec":
            lines = [_unescaped(literal) for _, literal in re.findall(_COMMAND_IN_A_SCRIPT, text)]
            self._script = _Script(call_id, lines, _LEAVING in text)
        elif name == "wait" and self._script:
            self._script.id = call_id
        elif name == _SHELL:
            given = decoded(payload["arguments"])
            leaves_sandbox = given.get("sandbox_permissions") == _LEAVING
            folder = str(Path(self.transcript.folder, given.get("workdir") or ""))
            self.tally.began(call_id, Call(name, "command", given["cmd"], {}, folder, leaves_sandbox))
        else:
            self.tally.began(call_id, Call(name, input={"input": text} if text else decoded(payload["arguments"])))

    def _take_output(self, call_id: str, text: str) -> None:
        header, has_started, output = text.partition(OUTPUT)
        if self._script and self._script.id == call_id:
            self._take_script_output(self._script, header, output)
        elif call_id not in self.tally.open_calls or "running with session ID" in header:  # its item ends it
            if self.tally.open_calls.get(call_id, Call("")).kind == "other":
                self.tally.ended(call_id, Ending())
        elif exited := re.search(r"exited with code (-?\d+)", header):
            is_own = self.tally.open_calls[call_id].kind == "command"
            self.tally.ended(
                call_id, command_ending(int(exited[1]), output, self._sandbox_signs) if is_own else Ending()
            )
        else:
            by = None if has_started else _refuser(text)
            has_failed = not by and text.startswith(f"{_SHELL} failed")
            self.tally.ended(call_id, Ending(by, has_failed, words=_reason(text) if by or has_failed else ""))

    def _take_item(self, item: Row) -> None:
        match item["type"]:
            case "UserMessage" if not self.is_subagent:
                self.tally.prompted(content_text(item["content"]))
            case "CommandExecution":
                self._take_command(item)
            case "FileChange":
                path, is_refused = next(iter(item["changes"]), ""), item["status"] == "declined"
                ending = Ending(
                    "no-rule" if is_refused else None, item["status"] == "failed", words=item.get("stderr", "")
                )
                self._whole(item["id"], Call("apply_patch", "edit", path, {"file_path": path}), ending)
            case "McpToolCall":
                error = dig(item, str, "error", "message") or ""
                call = Call(f"{item['server']}/{item['tool']}", "tool", input=item.get("arguments") or {})
                self._whole(item["id"], call, Ending(_refuser(error), item["status"] == "failed", words=error))
            case "SubAgentActivity" if item["kind"] == "started":
                self._threads.setdefault(item["agent_thread_id"], None)
            case "CollabAgentToolCall" if item["tool"] == "spawn_agent":
                self._threads = dict.fromkeys(item["receiver_thread_ids"]) | self._threads

    def _take_command(self, item: Row) -> None:
        line, exit_code, script = item["command"][-1], item.get("exit_code"), self._script
        if item["status"] == "declined":
            ending = DECLINED
        elif exit_code is None:
            ending = _NOBODY_TO_ASK
        else:
            ending = command_ending(exit_code, item.get("aggregated_output") or "", self._sandbox_signs)
        if item["id"] in self.tally.open_calls:
            if ending is not _NOBODY_TO_ASK:  # otherwise, its output has the reason
                self.tally.ended(item["id"], ending)
        elif item["id"].startswith("exec-"):  # a script has run it
            folder = unquote(item.get("cwd", "").removeprefix("file://"))
            call = Call(_SHELL, "command", line, {}, folder, bool(script and script.leaves_sandbox))
            if script and line in script.unseen:
                script.unseen.remove(line)
            self._whole(item["id"], call, ending)

    def _take_script_output(self, script: _Script, header: str, output: str) -> None:
        """The signs in the output are paired in order with the commands that have had no item."""
        printed, _, thrown = output.partition(_SCRIPT_ERROR)
        endings = (
            [ending for part in printed.split("\n") if (ending := self._refusal_in(part))] if script.unseen else []
        )
        if by := _refuser(thrown):
            endings.append(Ending(by, words=_reason(thrown)))
        for ending in endings:
            is_known = script.has_refusal and ending.refused_by in ("no-rule", "sandbox")
            if is_known or not (script.unseen or (ending is endings[-1] and by)):
                continue
            named = (line for line in script.unseen if line in ending.words)
            line = next(named, script.unseen[0] if script.unseen else "")
            if line:
                script.unseen.remove(line)
            call = Call(_SHELL, "command", line, leaves_sandbox=script.leaves_sandbox) if line else Call("exec")
            self.tally.began(script.id, call)
            self.tally.ended(script.id, ending)
        if not header.startswith("Script running"):
            self._script = None

    def _refusal_in(self, printed: str) -> Ending | None:
        """A script may have printed the whole result of a command, as one line of JSON."""
        text = _unescaped(printed.partition('"output":"')[2].rstrip("}").removesuffix('"')) or printed
        if self._sandbox_signs and '"exit_code":0' not in printed and (line := line_with(self._sandbox_signs, text)):
            return Ending("sandbox", words=line)
        by = None if '"exit_code":' in printed else _refuser(printed)
        return Ending(by, words=_reason(printed)) if by else None

    def _whole(self, call_id: str, call: Call, ending: Ending) -> None:
        if self._script and ending.refused_by:
            self._script.has_refusal = True
        self.tally.began(call_id, call)
        self.tally.ended(call_id, ending)


def _refuser(text: str) -> Refuser | None:
    return next((by for by, pattern in _REFUSALS.items() if re.search(pattern, text)), None)


def _reason(text: str) -> str:
    """Without the names of Codex's own types, which are wrapped around it."""
    inner = re.search(r"Rejected\(\\+\"(.*?)\\+\"\)", text)
    return inner[1] if inner else text


def _unescaped(literal: str) -> str:
    """The value of a string in a script, as far as the usual escapes go."""
    return re.sub(r"(?s)\\(.)", lambda found: {"n": "\n", "t": "\t", "\n": ""}.get(found[1], found[1]), literal)
