"""Rehearsing `copilot -p`, which is also the twin of an interactive start."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from preflight_tui.agents.base import Job
from preflight_tui.agents.copilot.advice import is_question, refused
from preflight_tui.agents.copilot.config import CopilotConfig
from preflight_tui.agents.copilot.redirect import (
    HIDDEN,
    IN_A_TOOL_CALL,
    Shell,
    consult,
    disable_hooks,
    make_home,
    redirected,
)
from preflight_tui.agents.copilot.rules import typed
from preflight_tui.agents.rehearsal.conversation import PROMPT
from preflight_tui.agents.rehearsal.hooks import Hook
from preflight_tui.agents.rehearsal.program import Start
from preflight_tui.agents.rehearsal.relay import ran_without_sandbox
from preflight_tui.agents.rehearsal.script import Script, first_dialog, session_picker
from preflight_tui.agents.rehearsal.session import Session
from preflight_tui.agents.rehearsal.wires import Answer, Chat, Request, ToolCall
from preflight_tui.agents.worker import require_started_in
from preflight_tui.common.blockers import BlockedError, Blocker, Kind
from preflight_tui.common.text import quoted, shown

_DECIDING = (
    "sessionStart",
    "userPromptSubmitted",
    "userPromptTransformed",
    "preToolUse",
    "preMcpToolCall",
    "permissionRequest",
)
_AFTER_A_CALL = ("postToolUse", "postToolUseFailure", "notification")
_WAIT_SECONDS = 30
_STILL_RUNNING = r"<command with shellId: (\w+) is still running"
_PAGE = 60_000
"""In characters. Copilot CLI drops an answer that does not fit in its model's window."""
_IMAGE_WAS_READ = "Viewed image file successfully"
_IMAGE_FAULT = (
    "Copilot CLI passes an image on only if the model's provider says that the model can see, which a rehearsal can't "
    "ask. Give this role to an agent that proves images, or take `design` out of the manifest."
)
_RESUMING = ("--continue", "--resume", "--session-id")
_TWIN_LACKS = "dialogs other than that for trust, the tool that puts questions to you, or the memory that it loads"


class CopilotWire(Chat):
    def is_background_request(self, request: Request) -> bool:
        """Its only other request is for a summary of the conversation."""
        return request.headers.get("x-interaction-type") == "conversation-compaction"

    def answer_background_request(self, request: Request) -> str | None:
        return PROMPT if self.is_background_request(request) else None


class CopilotScript(Script):
    wire = CopilotWire()
    listed_hooks: Sequence[Mapping[str, Any]]

    def __init__(self, session: Session, config: CopilotConfig) -> None:
        super().__init__(session)
        self._config = config
        self._shell = Shell(session.folder / "bash", session.relay, config.shell, config.root)
        self._home = session.folder / "home"
        self._tools: Sequence[str] = ()
        self._known_models: frozenset[str] = frozenset()
        self._unskippable: list[Hook] = []
        self.twin_lacks = _TWIN_LACKS if config.is_interactive else ""

    def start(self) -> Start:
        session, config, worker = self.session, self._config, self._config.worker
        require_started_in(config.root, worker, "-C")
        self._require_session_here()
        make_home(config, self._home)
        variables = redirected(session, config, self._home, self._shell.path)
        # The server takes no `--trust-folder`. With this variable too, it lists the project's hooks.
        trust = {"COPILOT_ALLOW_ALL": "true"} if worker.has("--trust-folder", "--allow-all") else {}
        plugins = [f"--plugin-dir={folder}" for folder in worker.values("--plugin-dir")]
        report = consult(session, [*worker.rehearsal.left_out_arguments, *plugins], variables | trust)
        self._known_models = report.models
        self.listed_hooks = [hook for hook in report.hooks if hook["enabled"]]
        self._skip_late_hooks(self.listed_hooks)
        arguments = [*worker.rehearsal.arguments, "--stream=on", f"--prompt={PROMPT}"]
        return Start(arguments, variables, hidden=[IN_A_TOOL_CALL, *filter(HIDDEN.fullmatch, variables)])

    def begin(self, request: Request) -> None:
        self._tools = self.wire.tools(request)
        if warning := re.search(r"Sandboxing is disabled for this session.*", self.session.errors()):
            raise _no_sandbox(warning[0])

    def typed(self, job: Job) -> str:
        return typed(job, self._config.root)

    def expect(self, line: str) -> None:
        self._shell.expect(line)

    def hooks_after(self, call: ToolCall) -> Sequence[str]:
        return [hook.name for hook in self._unskippable if hook.event in _AFTER_A_CALL]

    def run_line(self, line: str, seconds: float) -> Answer:
        answer = self._call("bash", command=line, initial_wait=_WAIT_SECONDS)
        texts = [answer.text]
        while running := re.search(_STILL_RUNNING, answer.text):
            answer = self._call("read_bash", shellId=running[1], delay=_WAIT_SECONDS)
            texts.append(answer.text)
        answer = answer.but(text="\n".join(texts))
        if self._config.has_sandbox and ran_without_sandbox(answer.text):
            raise _no_sandbox()
        return answer

    def create(self, path: Path, content: str) -> Answer:
        """Which tool it offers depends on the model."""
        if "apply_patch" in self._tools:
            return self._call("apply_patch", input=f"*** Begin Patch\n*** Add File: {path}\n+{content}*** End Patch\n")
        return self._call("create", path=str(path), file_text=content)

    def reading_fault(self, path: Path) -> str | None:
        return _reading_fault(path, partial(self._call, "view"), partial(self._refusal, Kind.READ_REFUSED))

    def refused_command(self, answer: Answer, line: str) -> Blocker:
        return self._refusal(Kind.COMMAND_REFUSED, answer)

    def refused_edit(self, answer: Answer, path: Path) -> Blocker:
        return self._refusal(Kind.EDIT_REFUSED, answer)

    def is_question(self, answer: Answer) -> bool:
        return is_question(answer)

    def launch_faults(self) -> Sequence[Blocker]:
        if self._config.is_interactive and not self._config.is_trusted:
            recovery = "Start `copilot` here once, and have it remember the folder. For a headless run, add `-p`."
            return [first_dialog(self._title, "whether you trust this folder", recovery), *self._model_faults()]
        return self._model_faults()

    def _require_session_here(self) -> None:
        """A session keeps its folder but no permission, so a fresh one stands for it."""
        config, worker = self._config, self._config.worker
        if worker.has("--trust-folder") and worker.has(*_RESUMING):
            raise BlockedError(
                Kind.BAD_LAUNCH_COMMAND,
                "Copilot CLI refuses `--trust-folder` together with a flag that names or resumes a session",
                "Take it out. Start `copilot` here once, and have it remember the folder.",
            )
        if config.is_interactive and worker.last("--resume") == "":
            raise session_picker(self._title, "`--resume=ID` or `--continue`")
        name = worker.last("--resume") or worker.last("--session-id")
        if not name:
            return
        folder = config.folder_of_session(name)
        if folder and folder.resolve() != config.root:
            raise BlockedError(
                Kind.CANNOT_REHEARSE,
                f"the session {shown(name)} works in {shown(str(folder))}, not in this project",
                "Use `preflight -C` in that folder, or launch a fresh session.",
            )
        if not folder and (worker.has("--resume") or not re.fullmatch(r"(?i)[0-9a-f-]{36}", name)):
            is_offline = config.variable("COPILOT_OFFLINE") == "true"  # otherwise, GitHub may have it
            raise BlockedError(
                Kind.BAD_LAUNCH_COMMAND if is_offline else Kind.CANNOT_REHEARSE,
                f"Copilot CLI has no session {shown(name)} on this machine",
                "Correct it, or use `--continue`.",
            )

    def _model_faults(self) -> Sequence[Blocker]:
        """The rehearsal names a provider and a model of its own, so it would hide these."""
        config, model = self._config, self._config.model
        if config.has_provider_variable and not config.named_model:
            reason = "a provider in COPILOT_PROVIDER_BASE_URL needs a model, and the launch names none"
            return [
                Blocker(
                    Kind.BAD_LAUNCH_COMMAND,
                    reason,
                    "Add `--model`, or set COPILOT_MODEL. A saved model does not count.",
                )
            ]
        if config.has_own_provider:
            return []
        if config.variable("COPILOT_OFFLINE") == "true":
            reason = "COPILOT_OFFLINE is set, and the launch has no provider of its own"
            return [Blocker(Kind.BAD_LAUNCH_COMMAND, reason, "Unset it, or set COPILOT_PROVIDER_BASE_URL.")]
        if model and model not in (*self._known_models, "auto"):
            reason = f"Copilot CLI {self.session.version} does not know the model {shown(model)}"
            return [
                Blocker(Kind.UNKNOWN_MODEL, reason, "Correct `--model` or the `model` setting, or update Copilot CLI.")
            ]
        return []

    def _skip_late_hooks(self, listed: Sequence[Mapping[str, Any]]) -> None:
        keys = []
        for entry in listed:
            hook = Hook(entry["hookType"], self.source_of(entry))
            if hook.event in _DECIDING:
                self.hooks = [*self.hooks, hook.name]
            elif "disableKey" in entry:
                keys.append(entry["disableKey"])
            else:
                self._unskippable.append(hook)
        disable_hooks(self._home, keys)
        self.must_be_killed = bool(self._unskippable)

    def source_of(self, hook: Mapping[str, Any]) -> str:
        """Where a listed hook is defined, as in the real home."""
        source: str = hook.get("source") or hook["origin"]
        return source.replace(str(self._home), str(self._config.home))

    def _call(self, tool: str, **arguments: object) -> Answer:
        """Copilot CLI drops old messages when its model's window is full. So each call has the prompt in it too."""
        return self.ask(ToolCall(tool, {**arguments, "description": PROMPT}))[0]

    def _refusal(self, kind: Kind, answer: Answer) -> Blocker:
        return refused(kind, answer, self._home, self.session.state_directory)


def _no_sandbox(words: str = "") -> BlockedError:
    return BlockedError(
        Kind.SANDBOX_FAILED,
        f"the launch asks for the sandbox, but Copilot CLI runs with none{words and f': {quoted(words)}'}",
        "Install what `copilot help sandbox` lists for this system, or set `sandbox.enabled` to false.",
    )


def _reading_fault(path: Path, view: Callable[..., Answer], explain: Callable[[Answer], Blocker]) -> str | None:
    """`view` takes the tool's arguments, and `explain` words an answer that is not the file's text."""
    try:
        text = path.read_bytes().decode("utf-8-sig")
    except OSError:
        return str(explain(view(path=str(path))))
    except UnicodeDecodeError:
        is_image = view(path=str(path)).text.startswith(_IMAGE_WAS_READ)
        return _IMAGE_FAULT if is_image else "Copilot CLI does not read this binary file. Export it as SVG."
    lines = text.removesuffix("\n").split("\n")
    if max(map(len, lines)) > _PAGE:
        return f"a line of over {_PAGE} characters may not fit in the window of Copilot CLI's model. Break it."
    for start, end in _pages(lines):
        part = {} if end - start == len(lines) else {"view_range": [start + 1, end]}
        answer = view(path=str(path), forceReadLargeFiles=True, **part)
        if _plain(answer.text) != _plain("\n".join(lines[start:end])):
            return str(explain(answer))
    return None


def _pages(lines: Sequence[str]) -> Iterator[tuple[int, int]]:
    start = size = 0
    for index, line in enumerate(lines):
        if index > start and size + len(line) > _PAGE:
            yield start, index
            start, size = index, 0
        size += len(line) + 1
    yield start, len(lines)


def _plain(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r", "").rstrip("\n")
