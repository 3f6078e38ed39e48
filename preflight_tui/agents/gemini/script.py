"""Rehearsing `gemini -p`."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from preflight_tui.agents.base import Job
from preflight_tui.agents.gemini import PROMPT_FLAG
from preflight_tui.agents.gemini.home import HARMLESS_LINE
from preflight_tui.agents.gemini.reading import reading_fault
from preflight_tui.agents.gemini.redirect import Redirect
from preflight_tui.agents.gemini.refusals import refused_command, refused_edit
from preflight_tui.agents.gemini.rules import SHELL_TOOL
from preflight_tui.agents.gemini.settings import Settings, is_on
from preflight_tui.agents.gemini.shell import Shell
from preflight_tui.agents.gemini.wire import GenerateContent
from preflight_tui.agents.rehearsal.agent import Script, Start
from preflight_tui.agents.rehearsal.lines import command_line
from preflight_tui.agents.rehearsal.stage import Session
from preflight_tui.agents.rehearsal.wire import Answer, Call, Request
from preflight_tui.agents.worker import Worker
from preflight_tui.common.blockers import BlockedError, Blocker, Kind
from preflight_tui.common.files import token
from preflight_tui.common.nested import dig
from preflight_tui.common.text import shown

_MADE_BY_SANDBOX = (".gitignore", ".geminiignore", ".git")
_ASIDES = {
    "complexity_score": {"complexity_reasoning": "A rehearsal.", "complexity_score": 1},
    "model_choice": {"reasoning": "A rehearsal.", "model_choice": "flash"},
    "unproductive_state_confidence": {"unproductive_state_analysis": "None.", "unproductive_state_confidence": 0},
    "next_speaker": {"reasoning": "It is over.", "next_speaker": "user"},
}
"""The answers to the questions that allow nothing, each by a field that the question asks for."""


class GeminiScript(Script):
    wire = GenerateContent()
    reads_ignored_files = False
    harmless_line = HARMLESS_LINE

    def __init__(self, stage: Session, worker: Worker, settings: Settings) -> None:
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
