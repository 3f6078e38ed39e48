"""Rehearsing `opencode run`."""

import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from preflight_tui.agents.opencode.agent import OpenCodeConfig
from preflight_tui.agents.opencode.logins import Logins
from preflight_tui.agents.opencode.policy import require_named_agent
from preflight_tui.agents.opencode.reading import BINARY_FAULT, IS_BINARY, numbered_lines, text_fault
from preflight_tui.agents.opencode.redirect import USE_HELPER, Plugins, Redirect, Survey, serving, survey
from preflight_tui.agents.rehearsal.script import Script, Start
from preflight_tui.agents.rehearsal.session import Session
from preflight_tui.agents.rehearsal.wires import Answer, Call, Chat, Request
from preflight_tui.common.blockers import BlockedError, Blocker, Kind
from preflight_tui.common.shell import commands_in
from preflight_tui.common.text import quoted, shown

_READS_AT_ONCE = 25
_LONGEST_SECONDS = 2e6
"""A timer in JavaScript holds no more."""
_OTHER_LANGUAGES = ("pwsh", "powershell", "csh", "tcsh", "xonsh", "elvish")
_BY_RULE = r"The user has specified a rule|The user rejected permission|Model tried to call unavailable tool"


class OpenCodeScript(Script):
    wire = Chat()
    harmless_line = "# preflight"
    """It has no command in it, so no rule applies."""
    _survey: Survey
    _tools: Sequence[str]
    _created: Path

    def __init__(self, stage: Session, agent: OpenCodeConfig) -> None:
        worker, config, project = agent.invocation.worker, agent.configuration, agent.invocation.project
        assert worker.rehearsed
        self._stage, self._worker, self._config, self._project = stage, worker, config, project
        self._arguments = worker.rehearsed.arguments
        self._asks_allowed = worker.has("--auto")
        self._is_pure = worker.has("--pure") or stage.environment.get("OPENCODE_PURE", "").lower() in ("1", "true")
        self._shown_once = worker.rehearsed.left_out_arguments

    def start(self) -> Start:
        stage, logins = self._stage, Logins(self._stage.environment)
        if "run" not in self._arguments:
            raise BlockedError(
                Kind.CANNOT_REHEARSE,
                "only an unattended run of OpenCode can be rehearsed",
                f"Launch `opencode run PROMPT`. {USE_HELPER}",
            )
        require_named_agent(self._worker)
        logins.require_no_remote_configuration()
        plugins = Plugins(stage.folder, self._config, is_pure=self._is_pure)
        hidden, redirect = logins.hide(stage.folder / "data"), Redirect(stage, plugins.added_to(self._config.inline))
        with serving(stage, hidden | redirect.dormant(), is_pure=self._worker.has("--pure")) as server:
            self.version = shown(server.get("/global/health")["version"])
            self._survey = survey(server, self._worker, self._project.root, stage.environment, logins.kinds())
            self._require_workable_policy()
            self.hooks, unfiltered = plugins.judge(server.get("/config"))
            stage.require_accepted(unfiltered)
            redirect.require_pin(server)
        model = self._survey.model.id
        # With a title, OpenCode asks no model for one.
        ours = [f"--model={redirect.provider}/{model}", "--title=Preflight", "--", stage.prompt]
        return Start([*self._arguments, *self._shown_once, *ours], hidden | redirect.active(model, self._survey.shell))

    def begin(self, request: Request) -> None:
        self._tools = self.wire.tools(request)

    def run(self, line: str, seconds: float) -> Answer:
        """Each call has a turn of its own, and OpenCode looks for a `doom_loop` only within one turn."""
        if not self._asks_allowed and "bash" in self._tools:
            self._survey.policy.require_no_question_about_folders()
        if (shell := os.path.basename(self._survey.shell)) in _OTHER_LANGUAGES:
            raise BlockedError(
                Kind.CANNOT_PROBE,
                f"OpenCode would run commands in {shell}, and a rehearsal needs a POSIX shell",
                'Put {"shell": "bash"} in opencode.json.',
                "opencode.json",
            )
        timeout = math.ceil(min(seconds, _LONGEST_SECONDS) * 1000)
        (answer,) = self._stage.ask(Call("bash", {"command": line, "timeout": timeout}))
        return answer

    def read(self, paths: Sequence[Path]) -> Iterator[str | None]:
        for first in range(0, len(paths), _READS_AT_ONCE):
            batch = paths[first : first + _READS_AT_ONCE]
            faults = dict(self._read_together(batch))
            yield from (faults[path] for path in batch)

    def create(self, path: Path, content: str) -> Answer:
        self._created = path
        call = Call("write", {"filePath": str(path), "content": content})
        if "apply_patch" in self._tools:
            call = Call("apply_patch", {"patchText": f"*** Begin Patch\n*** Add File: {path}\n+{content}*** End Patch"})
        (answer,) = self._stage.ask(call)
        return answer

    def refusal(self, answer: Answer, line: str | None) -> Blocker:
        if line is None:
            return self._refusal_of_file(answer, "edit", self._created)
        blocker = self._refusal(answer, "bash", commands_in(line))
        return blocker.but(reason=f"OpenCode did not run it: {blocker.reason}")

    def launch_faults(self) -> Sequence[Blocker]:
        session = self._worker.last("--session")
        if not session or Logins(self._stage.environment).has_session(session):
            return self._survey.faults
        recovery = "Give `--session` one that `opencode session list` shows."
        return [
            *self._survey.faults,
            Blocker(Kind.BAD_LAUNCH_COMMAND, f"OpenCode has no session {shown(session)}", recovery),
        ]

    def start_failure(self, output: str) -> str:
        """OpenCode gives no usable reason for a fault in its arguments, so one is added in brackets."""
        if re.search(r"^Options:", output, re.MULTILINE):
            return "[only its usage, as when it refuses a flag or a flag's value]"
        error = re.search(r"^Error: .*", output, re.MULTILINE | re.DOTALL)
        return error[0] if error else Script.start_failure(self, output)

    def _require_workable_policy(self) -> None:
        policy = self._survey.policy
        if not self._asks_allowed:
            policy.require_no_broad_question()
            self.warnings = policy.warnings()
        if not any(policy.tools.get(tool) for tool in ("bash", "read", "edit", "apply_patch")):
            policy.require("bash", "*", asks_allowed=self._asks_allowed)

    def _read_together(self, paths: Iterable[Path]) -> Iterator[tuple[Path, str | None]]:
        """Each turn fetches the next page of every file that has one."""
        offsets = dict.fromkeys(paths, 1)
        lines: dict[Path, list[str]] = {path: [] for path in offsets}
        while offsets:
            asked, offsets = offsets, {}
            calls = [Call("read", {"filePath": str(path), "offset": offset}) for path, offset in asked.items()]
            for path, answer in zip(asked, self._stage.ask(*calls), strict=True):
                if not (page := numbered_lines(answer.text)):
                    yield path, self._fault_without_text(path, answer)
                    continue
                lines[path] += page[0]
                if page[1] and page[1] > asked[path]:
                    offsets[path] = page[1]
                else:
                    yield path, text_fault(path.read_bytes(), "\n".join(lines[path]))

    def _fault_without_text(self, path: Path, answer: Answer) -> str | None:
        if attached := re.fullmatch(r"(Image|PDF) read successfully", answer.text):
            if (kind := attached[1].lower()) not in self._survey.model.cannot_see:
                return None
            return (
                f"OpenCode would withhold it, since the model takes no {kind} input. Choose another model or, "
                f'if this one does, add "{kind}" to its `modalities.input` in opencode.json.'
            )
        if IS_BINARY in answer.text:
            return BINARY_FAULT
        if not re.search(_BY_RULE, answer.text):
            return f"OpenCode said {quoted(answer.text)}"
        blocker = self._refusal_of_file(answer, "read", path)
        return str(blocker)

    def _refusal_of_file(self, answer: Answer, permission: str, path: Path) -> Blocker:
        return self._refusal(answer, permission, [os.path.relpath(path, self._project.repository.top)])

    def _refusal(self, answer: Answer, permission: str, subjects: Iterable[str]) -> Blocker:
        if not re.search(_BY_RULE, answer.text):
            return Blocker(
                Kind.EDIT_REFUSED,
                f"it said {quoted(answer.text)}",
                "Look for an OpenCode plugin that guards this tool, under `plugin` in opencode.json "
                "or in a `plugins` folder.",
            )
        words = re.sub(r" (?:Here are some of the relevant rules|Available tools).*", "", answer.text, flags=re.DOTALL)
        policy, said = self._survey.policy, f"it said {quoted(words)}"
        for subject in subjects:
            if error := policy.refusal(permission, subject, asks_allowed=self._asks_allowed):
                return error.blocker.but(reason=f"{error.blocker.reason}, and {said}")
        return Blocker(
            Kind.COMMAND_REFUSED,
            said,
            f"Look at permission.{permission} in opencode.json and, for a path outside the project, "
            "at permission.external_directory.",
            file="opencode.json",
        )


SCRIPT = OpenCodeScript
