"""Rehearsing `gemini -p`, which is also the twin of an interactive start."""

import base64
import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from preflight_tui.agents.base import Job
from preflight_tui.agents.gemini.advice import is_question, refused_command, refused_edit
from preflight_tui.agents.gemini.config import PROMPT_FLAG, GeminiConfig, is_on
from preflight_tui.agents.gemini.redirect import HARMLESS_LINE, Redirect, Shell
from preflight_tui.agents.gemini.rules import SHELL_TOOL
from preflight_tui.agents.grants import command_line
from preflight_tui.agents.rehearsal.conversation import PROMPT
from preflight_tui.agents.rehearsal.program import Start
from preflight_tui.agents.rehearsal.relay import ran_without_sandbox
from preflight_tui.agents.rehearsal.script import Script, first_dialog
from preflight_tui.agents.rehearsal.session import Session
from preflight_tui.agents.rehearsal.wires import Answer, Reply, Request, ToolCall, Wire
from preflight_tui.common.blockers import BlockedError, Blocker, Kind
from preflight_tui.common.files import token
from preflight_tui.common.nested import dig
from preflight_tui.common.text import quoted, shown

_MADE_BY_SANDBOX = (".gitignore", ".geminiignore", ".git")
_BACKGROUND_ANSWERS = {
    "complexity_score": {"complexity_reasoning": "A rehearsal.", "complexity_score": 1},
    "model_choice": {"reasoning": "A rehearsal.", "model_choice": "flash"},
    "unproductive_state_confidence": {"unproductive_state_analysis": "None.", "unproductive_state_confidence": 0},
    "next_speaker": {"reasoning": "It is over.", "next_speaker": "user"},
}
"""The answers to the questions that allow nothing, each by a field that the question asks for."""
_HEADING = r"\A\nIMPORTANT: .*\nStatus: .*\n.*\n\n--- FILE CONTENT \(truncated\) ---\n"
_ADDED_CONTEXT = "\n\n--- Newly Discovered Project Context ---\n"
_MOST_LINES, _MOST_BYTES = 2000, 48_000
"""For one page. Gemini CLI cuts an answer at 64 KiB."""
_TWIN_LACKS = (
    "dialogs other than that for trust, a policy rule that holds in only one of the two, whether a refusal is a "
    "question or a denial, or the terminal that commands get"
)


class GeminiWire(Wire):
    keep_alive = "data: {}\n\n"
    """Its reader takes no comment."""

    def serves(self, path: str) -> bool:
        return path.endswith((":streamGenerateContent", ":generateContent"))

    def tools(self, request: Request) -> list[str]:
        groups = request.body.get("tools") or ()
        return [tool["name"] for group in groups for tool in group.get("functionDeclarations") or ()]

    def answers(self, request: Request) -> dict[str, Answer]:
        """Gemini CLI puts the tool's name before a call's id. For older models, an image lies beside the answer."""
        found = {}
        for content in request.body["contents"]:
            parts = content.get("parts") or ()
            for result in (part["functionResponse"] for part in parts if "functionResponse" in part):
                response = result["response"]
                text = str(response.get("error") or response.get("output") or "")
                images = _images([*parts, *result.get("parts", ())])
                found[result.get("id", "").rpartition("__")[2]] = Answer(text, "error" in response, images)
        return found

    def events(self, reply: Reply, request: Request) -> str:
        parts: list[dict[str, Any]] = [
            {"functionCall": {"id": call_id, "name": call.tool, "args": call.arguments}}
            for call_id, call in reply.calls.items()
        ] or [{"text": reply.text}]
        candidate = {"index": 0, "content": {"role": "model", "parts": parts}, "finishReason": "STOP"}
        usage = {"promptTokenCount": 1, "candidatesTokenCount": 1, "totalTokenCount": 2}
        body = json.dumps({"candidates": [candidate], "usageMetadata": usage})
        return f"data: {body}\n\n" if request.path.endswith(":streamGenerateContent") else body

    def answer_background_request(self, request: Request) -> str | None:
        wanted = json.dumps(request.body.get("generationConfig"))
        return next((json.dumps(answer) for field, answer in _BACKGROUND_ANSWERS.items() if field in wanted), None)


class GeminiScript(Script):
    wire = GeminiWire()
    reads_ignored_files = False
    distrusts_output = True
    harmless_line = HARMLESS_LINE

    def __init__(self, session: Session, config: GeminiConfig) -> None:
        super().__init__(session)
        worker = config.worker
        self._worker, self._config = worker, config
        self._arguments = [*worker.rehearsal.arguments, *worker.rehearsal.left_out_arguments]
        self._session_ids = [value for _, value in worker.rehearsal.left_out]
        self._shell = Shell(session)
        self._model = ""
        self.twin_lacks = "" if worker.has(PROMPT_FLAG) else _TWIN_LACKS

    def start(self) -> Start:
        self._require_rehearsable()
        redirect = Redirect(self.session, self._config)
        redirect.prepare(self._worker)
        self._shell.restore_for_probes(redirect.variables, self._config.variables)
        # Gemini CLI would otherwise load itself a second time, only to have more memory.
        variables = {**redirect.variables, "PATH": self._shell.path, "GEMINI_CLI_NO_RELAUNCH": "true"}
        return Start([*self._arguments, PROMPT_FLAG, PROMPT], variables)

    def begin(self, request: Request) -> None:
        self._model = request.path.rpartition("/models/")[2].rpartition(":")[0]
        version = re.search(r"/(\d+\.\d+[^/ ]*)/", request.headers.get("user-agent", ""))
        self.session.version = shown(version[1]) if version else ""

    def typed(self, job: Job) -> str:
        return command_line(job, self._config.root)

    def expect(self, line: str) -> None:
        self._shell.expect(line)

    def run_line(self, line: str, seconds: float) -> Answer:
        # Gemini CLI takes five calls that are alike for a loop, so each has a description of its own.
        (answer,) = self.ask(ToolCall(SHELL_TOOL, {"command": line, "description": f"Probe {token()}"}))
        if self._config.has_sandbox and ran_without_sandbox(answer.text):
            raise BlockedError(
                Kind.SANDBOX_FAILED,
                "the settings ask for `security.toolSandboxing`, but Gemini CLI ran the command with no sandbox",
                f"Move that setting to {shown(str(self._config.user[0]))}. Gemini CLI passes over the project's "
                "settings under `--skip-trust`, and over system settings that root does not own.",
            )
        return answer

    def create(self, path: Path, content: str) -> Answer:
        """A launch may have either tool alone, and `replace` too can make a file."""
        (answer,) = self.ask(ToolCall("write_file", {"file_path": str(path), "content": content}))
        if not path.exists():
            change = {"file_path": str(path), "instruction": "Create it.", "old_string": "", "new_string": content}
            self.ask(ToolCall("replace", change))
        return answer

    def reading_fault(self, path: Path) -> str | None:
        content = path.read_bytes() if os.path.isfile(path) and os.access(path, os.R_OK) else b""
        pages = []
        for first, last in _pages(content):
            (answer,) = self.ask(ToolCall("read_file", {"file_path": str(path), "start_line": first, "end_line": last}))
            if answer.is_error or answer.text.startswith("Cannot display content"):
                return _refusal(answer)
            if answer.images:
                is_whole = base64.b64encode(content).decode() in answer.images
                return None if is_whole else "Gemini CLI's reading tool gave other content"
            text, is_one_page = re.subn(_HEADING, "", answer.text)
            pages.append(text.partition(_ADDED_CONTEXT)[0])
            if not is_one_page:  # an SVG file comes whole, whatever lines are asked for
                break
        return _text_fault(content, "\n".join(pages))

    def refused_command(self, answer: Answer, line: str) -> Blocker:
        return refused_command(answer, line, self._config)

    def refused_edit(self, answer: Answer, path: Path) -> Blocker:
        return refused_edit(answer)

    def is_question(self, answer: Answer) -> bool:
        return is_question(answer)

    def launch_faults(self) -> Sequence[Blocker]:
        """The rehearsal's home has no history, so Gemini CLI can't see there that a session's id is taken."""
        taken = [
            Blocker(
                Kind.BAD_LAUNCH_COMMAND,
                f"Gemini CLI already has the session {shown(name)}",
                "Give `--session-id` a new id.",
            )
            for name in self._session_ids
            if self._config.has_session(name)
        ]
        return [*taken, *self._missing_sessions(), *self._model_faults()]

    def _missing_sessions(self) -> Iterator[Blocker]:
        """A session keeps no permission, so a fresh one stands for it. With none stored, `latest` starts one too."""
        config, name = self._config, self._worker.last("--resume") or "latest"
        is_numbered = name.isdecimal() and 0 < int(name) <= len(config.sessions())
        if name != "latest" and not is_numbered and not config.has_session(name):
            recovery = "Give `--resume` one that `gemini --list-sessions` shows, or `latest`."
            yield Blocker(Kind.BAD_LAUNCH_COMMAND, f"Gemini CLI has no session {shown(name)}", recovery)
        if (file := self._worker.last("--session-file")) and not os.path.isfile(config.root / file):
            yield Blocker(Kind.BAD_LAUNCH_COMMAND, f"{shown(file)} is missing", "Correct `--session-file`.")

    def _model_faults(self) -> Sequence[Blocker]:
        """Gemini CLI sends on any name for a model, so only a name of another family is known to be wrong."""
        variables = self._config.variables
        has_other_models = variables.get("GOOGLE_GEMINI_BASE_URL") or variables.get("GOOGLE_VERTEX_BASE_URL")
        if has_other_models or self._model.startswith(("gemini-", "gemma-")) or "/" in self._model:
            return []
        return [
            Blocker(
                Kind.UNKNOWN_MODEL,
                f"Gemini CLI would ask for {shown(self._model)}, which is no Gemini model",
                "Correct `--model`, GEMINI_MODEL or `model.name`. `gemini --list-models` has some names.",
            )
        ]

    def _require_rehearsable(self) -> None:
        config = self._config
        if self.twin_lacks and not (is_trusted := config.is_trusted()):
            recovery = "Start `gemini` here once, and trust the folder."
            if is_trusted is None:
                raise BlockedError.of(first_dialog(self._title, "whether you trust this folder", recovery))
            raise BlockedError(Kind.CANNOT_REHEARSE, "Gemini CLI runs headless only in a trusted folder", recovery)
        if is_on(dig(config.effective, object, "security", "enableConseca")):
            raise BlockedError(
                Kind.CANNOT_REHEARSE,
                "Gemini CLI leaves it to a model whether to allow each call, so nothing can be proven",
                "Turn off `security.enableConseca`, and use policy rules.",
            )
        missing = [name for name in _MADE_BY_SANDBOX if not os.path.lexists(config.root / name)]
        if config.has_sandbox and missing:
            commands = (f"{'mkdir' if name == '.git' else 'touch'} {name}" for name in missing)
            raise BlockedError(
                Kind.CANNOT_REHEARSE,
                f"Gemini CLI's sandbox would add {' and '.join(missing)} to the project, and a check must add nothing",
                f"Run `{' && '.join(commands)}` in the project.",
            )


def _pages(content: bytes) -> Iterator[tuple[int, int]]:
    """The first and the last line of each."""
    lines = content.split(b"\n")
    first, size = 1, 0
    for number, line in enumerate(lines, 1):
        if size and (size + len(line) > _MOST_BYTES or number - first == _MOST_LINES):
            yield first, number - 1
            first, size = number, 0
        size += len(line) + 1
    yield first, len(lines)


def _refusal(answer: Answer) -> str:
    advice = ""
    if "ignore patterns" in answer.text:
        advice = " Take it out of `.geminiignore`, or turn off `context.fileFiltering.respectGitIgnore`."
    elif "Cannot display content" in answer.text:
        advice = " Export it as PNG."
    return f"Gemini CLI said {quoted(answer.text)}{advice}"


def _text_fault(content: bytes, received: str) -> str | None:
    expected = content.decode("utf-8-sig", "replace").replace("\r\n", "\n")
    if received.replace("\r\n", "\n") == expected:
        return None
    if "... [truncated]" in received:
        return "Gemini CLI cuts lines at 2000 characters. Break the long ones."
    if "[Tool output truncated" in received:
        return "Gemini CLI cuts an answer at 64 KiB, and can't read an SVG file in parts. Export it as PNG."
    return "Gemini CLI's reading tool gave only a part of it, or other content"


def _images(parts: Sequence[dict[str, Any]]) -> list[str]:
    return [part["inlineData"]["data"] for part in parts if "inlineData" in part]
