"""Rehearsing `gemini -p`."""

import base64
import json
import os
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from preflight_tui.agents.base import Job
from preflight_tui.agents.gemini import PROMPT_FLAG
from preflight_tui.agents.gemini.agent import GeminiConfig
from preflight_tui.agents.gemini.redirect import HARMLESS_LINE, Redirect
from preflight_tui.agents.gemini.refusals import refused_command, refused_edit
from preflight_tui.agents.gemini.rules import SHELL_TOOL, unwrappings
from preflight_tui.agents.gemini.settings import is_on
from preflight_tui.agents.grants import command_line
from preflight_tui.agents.rehearsal.relay import restoring
from preflight_tui.agents.rehearsal.script import Script, Start
from preflight_tui.agents.rehearsal.session import Session
from preflight_tui.agents.rehearsal.wires import Answer, Call, Reply, Request, Wire
from preflight_tui.common.blockers import BlockedError, Blocker, Kind
from preflight_tui.common.files import token, write_atomically
from preflight_tui.common.nested import dig
from preflight_tui.common.text import quoted, shown

_MADE_BY_SANDBOX = (".gitignore", ".geminiignore", ".git")
_ASIDES = {
    "complexity_score": {"complexity_reasoning": "A rehearsal.", "complexity_score": 1},
    "model_choice": {"reasoning": "A rehearsal.", "model_choice": "flash"},
    "unproductive_state_confidence": {"unproductive_state_analysis": "None.", "unproductive_state_confidence": 0},
    "next_speaker": {"reasoning": "It is over.", "next_speaker": "user"},
}
"""The answers to the questions that allow nothing, each by a field that the question asks for."""


class GenerateContent(Wire):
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


class GeminiScript(Script):
    wire = GenerateContent()
    reads_ignored_files = False
    harmless_line = HARMLESS_LINE

    def __init__(self, stage: Session, config: GeminiConfig) -> None:
        worker, settings = config.invocation.worker, config.settings
        assert worker.rehearsed
        self._stage, self._worker, self._settings = stage, worker, settings
        self._arguments = [*worker.rehearsed.arguments, *worker.rehearsed.left_out_arguments]
        self._session_ids = [value for _, value in worker.rehearsed.left_out]
        self._shell = Shell(stage)
        self._model = ""

    def start(self) -> Start:
        self._require_rehearsable()
        redirect = Redirect(self._stage, self._settings)
        redirect.prepare(self._worker)
        self._shell.restore_for_probes(redirect.variables, self._settings.variables)
        # Gemini CLI would otherwise load itself a second time, only to have more memory.
        variables = {**redirect.variables, "PATH": self._shell.path, "GEMINI_CLI_NO_RELAUNCH": "true"}
        return Start([*self._arguments, PROMPT_FLAG, self._stage.prompt], variables)

    def begin(self, request: Request) -> None:
        self._model = request.path.rpartition("/models/")[2].rpartition(":")[0]
        version = re.search(r"/(\d+\.\d+[^/ ]*)/", request.headers.get("user-agent", ""))
        self.version = shown(version[1]) if version else ""

    def typed(self, job: Job) -> str:
        return command_line(job, self._settings.root)

    def expect(self, line: str) -> None:
        self._shell.expect(line)

    def run(self, line: str, seconds: float) -> Answer:
        # Gemini CLI takes five calls that are alike for a loop, so each has a description of its own.
        (answer,) = self._stage.ask(Call(SHELL_TOOL, {"command": line, "description": f"Probe {token()}"}))
        if self._settings.has_sandbox and re.search(r"preflight-\w+ entered open", answer.text):
            raise BlockedError(
                Kind.SANDBOX_FAILED,
                "the settings ask for `security.toolSandboxing`, but Gemini CLI ran the command with no sandbox",
                f"Move that setting to {shown(str(self._settings.user[0]))}. Gemini CLI passes over the project's "
                "settings under `--skip-trust`, and over system settings that root does not own.",
            )
        return answer

    def read(self, paths: Sequence[Path]) -> Iterator[str | None]:
        for path in paths:
            try:
                yield reading_fault(self._stage, path)
            except BlockedError as error:
                yield str(error.blocker)

    def create(self, path: Path, content: str) -> Answer:
        """A launch may have either tool alone, and `replace` too can make a file."""
        (answer,) = self._stage.ask(Call("write_file", {"file_path": str(path), "content": content}))
        if not path.exists():
            change = {"file_path": str(path), "instruction": "Create it.", "old_string": "", "new_string": content}
            self._stage.ask(Call("replace", change))
        return answer

    def refusal(self, answer: Answer, line: str | None) -> Blocker:
        return refused_edit(answer) if line is None else refused_command(answer, line, self._settings)

    def launch_faults(self) -> Sequence[Blocker]:
        """The rehearsal's home has no history, so Gemini CLI can't see there that a session's id is taken."""
        taken = [
            Blocker(
                Kind.BAD_LAUNCH_COMMAND,
                f"Gemini CLI already has the session {shown(name)}",
                "Give `--session-id` a new id.",
            )
            for name in self._session_ids
            if self._settings.has_session(name)
        ]
        return [*taken, *self._model_faults()]

    def _model_faults(self) -> Sequence[Blocker]:
        """Gemini CLI sends on any name for a model, so only a name of another family is known to be wrong."""
        variables = self._settings.variables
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

    def start_failure(self, output: str) -> str:
        """A bad flag is followed by all the help, and an error by its stack."""
        lines = [line for line in output.partition("Usage: gemini")[0].splitlines() if line.strip()]
        errors = [line for line in lines if re.match(r"Error\b|Invalid |.*not running in a trusted", line)]
        return errors[0] if errors else Script.start_failure(self, "\n".join(lines))

    def answer_background_request(self, request: Request) -> str | None:
        wanted = json.dumps(request.body.get("generationConfig"))
        return next((json.dumps(answer) for field, answer in _ASIDES.items() if field in wanted), None)

    def _require_rehearsable(self) -> None:
        settings = self._settings
        if not self._worker.has(PROMPT_FLAG):
            raise BlockedError(
                Kind.CANNOT_REHEARSE,
                "only an unattended run of Gemini CLI can be rehearsed",
                "End the role's command with `-p`.",
            )
        if is_on(dig(settings.effective, object, "security", "enableConseca")):
            raise BlockedError(
                Kind.CANNOT_REHEARSE,
                "Gemini CLI leaves it to a model whether to allow each call, so nothing can be proven",
                "Turn off `security.enableConseca`, and use policy rules.",
            )
        missing = [name for name in _MADE_BY_SANDBOX if not os.path.lexists(settings.root / name)]
        if settings.has_sandbox and missing:
            commands = (f"{'mkdir' if name == '.git' else 'touch'} {name}" for name in missing)
            raise BlockedError(
                Kind.CANNOT_REHEARSE,
                f"Gemini CLI's sandbox would add {' and '.join(missing)} to the project, and a check must add nothing",
                f"Run `{' && '.join(commands)}` in the project.",
            )


_HEADING = r"\A\nIMPORTANT: .*\nStatus: .*\n.*\n\n--- FILE CONTENT \(truncated\) ---\n"
_ADDED_CONTEXT = "\n\n--- Newly Discovered Project Context ---\n"
_MOST_LINES, _MOST_BYTES = 2000, 48_000
"""For one page. Gemini CLI cuts an answer at 64 KiB."""


def reading_fault(stage: Session, path: Path) -> str | None:
    content = path.read_bytes() if os.path.isfile(path) and os.access(path, os.R_OK) else b""
    pages = []
    for first, last in _pages(content):
        (answer,) = stage.ask(Call("read_file", {"file_path": str(path), "start_line": first, "end_line": last}))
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


# Gemini CLI's own lines around a command only note its background jobs, so the probe runs without them.
# A hook comes this way too, with a variable that nothing else gets. What it starts in turn finds the real bash.
_SHELL = """\
#!/bin/sh
case ${{2-}} in
*"' EXIT
"*"
)
__code="*)
    for preflight_command in {commands}; do
        case $2 in
        *"' EXIT
$preflight_command
)
__code="*)
            {restore}
            exec /bin/sh {relay} {bash} -c {enter}"$preflight_command"
            ;;
        esac
    done
    preflight_other=${{2#*"' EXIT"}}
    {refusing}
    ;;
*)
    if [ "${{1-}}" = -c ] && [ -n "${{GEMINI_PLANS_DIR+set}}" ]; then
        PATH={path} exec {hook_filter} "$2" {bash} "$@"
    fi
    ;;
esac
exec {bash} "$@"
"""
_DECIDING = ("SessionStart", "BeforeAgent", "BeforeModel", "BeforeToolSelection", "BeforeTool")


class Shell:
    def __init__(self, stage: Session) -> None:
        self._relay, self._program = stage.relay, stage.folder / "bin/bash"
        self._own_path = stage.environment.get("PATH", os.defpath)
        self.path = f"{self._program.parent}{os.pathsep}{self._own_path}"
        """The rehearsal's PATH."""
        self._bash, self._restore = _bash_on(self._own_path), ""
        self._hook_filter = stage.hook_filter.letting_through(_DECIDING)
        self._write([])
        if shutil.which("bash", path=self.path) != str(self._program):
            raise BlockedError(
                Kind.CANNOT_REHEARSE,
                "Gemini CLI would not find the `bash` by which a rehearsal sees how a command ends",
                "The state directory must allow programs, and have no colon in its path.",
            )

    def restore_for_probes(self, pinned: Mapping[str, str], launch: Mapping[str, str]) -> None:
        """Have a probe get the launch's variables back, before its shell reads BASH_ENV."""
        self._restore = restoring({**pinned, "PATH": self.path}, {**launch, "PATH": self._own_path})

    def expect(self, line: str) -> None:
        """Only this very line is taken for the probe."""
        self._write(unwrappings(line))

    def _write(self, commands: list[str]) -> None:
        script = _SHELL.format(
            commands=shlex.join(commands),
            restore=self._restore,
            relay=shlex.quote(str(self._relay.program)),
            bash=shlex.quote(self._bash),
            enter=shlex.quote(self._relay.entering),
            refusing=self._relay.refusing('"${preflight_other%?__code=*}"'),
            path=shlex.quote(self._own_path),
            hook_filter=self._hook_filter,
        )
        self._program.parent.mkdir(exist_ok=True)
        write_atomically(self._program, os.fsencode(script), mode=0o700)


def _bash_on(path: str) -> str:
    if found := shutil.which("bash", path=path):
        return os.path.abspath(found)
    raise BlockedError(
        Kind.SHELL_FAILED, "Gemini CLI runs commands with `bash`, which is not on PATH", "Install it, or correct PATH."
    )


def _images(parts: Sequence[dict[str, Any]]) -> list[str]:
    return [part["inlineData"]["data"] for part in parts if "inlineData" in part]


SCRIPT = GeminiScript
