"""Rehearsing `copilot -p`."""

import os
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from preflight_tui.agents.base import Job
from preflight_tui.agents.copilot import PROMPT_FLAG
from preflight_tui.agents.copilot.agent import CopilotConfig
from preflight_tui.agents.copilot.redirect import HIDDEN, IN_A_TOOL_CALL, consult, disable_hooks, make_home, pinned
from preflight_tui.agents.copilot.refusals import refused
from preflight_tui.agents.copilot.rules import typed
from preflight_tui.agents.rehearsal.hooks import Hook
from preflight_tui.agents.rehearsal.relay import Relay
from preflight_tui.agents.rehearsal.script import Script, Start
from preflight_tui.agents.rehearsal.session import Session
from preflight_tui.agents.rehearsal.wires import Answer, Call, Chat, Request
from preflight_tui.agents.worker import require_started_in
from preflight_tui.common.blockers import BlockedError, Blocker, Kind
from preflight_tui.common.files import write_atomically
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
_STATISTICS = r"(?m)^(?:Changes|Duration|Requests|Tokens|Resume) {2,}.*"
_STILL_RUNNING = r"<command with shellId: (\w+) is still running"


class CopilotScript(Script):
    wire = Chat()

    def __init__(self, stage: Session, config: CopilotConfig) -> None:
        settings, bash = config.settings, config.shell
        self._stage, self._settings = stage, settings
        self._shell = Shell(stage.folder / "bash", stage.relay, bash, settings.root)
        self._home = stage.folder / "home"
        self._tools: Sequence[str] = ()
        self._known_models: frozenset[str] = frozenset()
        self._unskippable: list[Hook] = []

    def start(self) -> Start:
        stage, settings, worker = self._stage, self._settings, self._settings.worker
        assert worker.rehearsed
        require_started_in(settings.root, worker, "-C")
        if not worker.has(PROMPT_FLAG):
            raise BlockedError(
                Kind.CANNOT_REHEARSE,
                "only an unattended run of Copilot CLI can be rehearsed",
                "End the role's command with `-p`.",
            )
        make_home(settings, self._home)
        variables = pinned(stage, settings, self._home, self._shell.path)
        # The server takes no `--trust-folder`. With this variable too, it lists the project's hooks.
        trust = {"COPILOT_ALLOW_ALL": "true"} if worker.has("--trust-folder", "--allow-all") else {}
        plugins = [f"--plugin-dir={folder}" for folder in worker.values("--plugin-dir")]
        report = consult(stage, [*worker.rehearsed.left_out_arguments, *plugins], variables | trust)
        self._known_models = report.models
        self._skip_late_hooks([hook for hook in report.hooks if hook["enabled"]])
        arguments = [*worker.rehearsed.arguments, "--stream=on", f"--prompt={stage.prompt}"]
        return Start(arguments, variables, hidden=[IN_A_TOOL_CALL, *filter(HIDDEN.fullmatch, variables)])

    def begin(self, request: Request) -> None:
        self._tools = self.wire.tools(request)
        if warning := re.search(r"Sandboxing is disabled for this session.*", self._stage.errors()):
            raise _no_sandbox(warning[0])

    def typed(self, job: Job) -> str:
        return typed(job, self._settings.root)

    def expect(self, line: str) -> None:
        self._shell.expect(line)

    def hooks_after(self, call: Call) -> Sequence[str]:
        return [hook.name for hook in self._unskippable if hook.event in _AFTER_A_CALL]

    def run(self, line: str, seconds: float) -> Answer:
        answer = self._call("bash", command=line, initial_wait=_WAIT_SECONDS)
        texts = [answer.text]
        while running := re.search(_STILL_RUNNING, answer.text):
            answer = self._call("read_bash", shellId=running[1], delay=_WAIT_SECONDS)
            texts.append(answer.text)
        answer = answer.but(text="\n".join(texts))
        if self._settings.has_sandbox and re.search(r"preflight-\w+ entered open", answer.text):
            raise _no_sandbox()
        return answer

    def read(self, paths: Sequence[Path]) -> Iterator[str | None]:
        for path in paths:
            try:
                yield reading_fault(path, partial(self._call, "view"), self._refusal_text)
            except BlockedError as error:
                yield str(error.blocker)

    def create(self, path: Path, content: str) -> Answer:
        """Which tool it offers depends on the model."""
        if "apply_patch" in self._tools:
            return self._call("apply_patch", input=f"*** Begin Patch\n*** Add File: {path}\n+{content}*** End Patch\n")
        return self._call("create", path=str(path), file_text=content)

    def refusal(self, answer: Answer, line: str | None) -> Blocker:
        return refused(answer, self._home, self._stage.state_directory)

    def launch_faults(self) -> Sequence[Blocker]:
        """The rehearsal names a provider and a model of its own, so it would hide these."""
        settings, model = self._settings, self._settings.model
        if settings.has_provider_variable and not settings.named_model:
            reason = "a provider in COPILOT_PROVIDER_BASE_URL needs a model, and the launch names none"
            return [
                Blocker(
                    Kind.BAD_LAUNCH_COMMAND,
                    reason,
                    "Add `--model`, or set COPILOT_MODEL. A saved model does not count.",
                )
            ]
        if settings.has_own_provider:
            return []
        if settings.variable("COPILOT_OFFLINE") == "true":
            reason = "COPILOT_OFFLINE is set, and the launch has no provider of its own"
            return [Blocker(Kind.BAD_LAUNCH_COMMAND, reason, "Unset it, or set COPILOT_PROVIDER_BASE_URL.")]
        if model and model not in (*self._known_models, "auto"):
            reason = f"Copilot CLI {self.version} does not know the model {shown(model)}"
            return [
                Blocker(
                    Kind.BAD_LAUNCH_COMMAND, reason, "Correct `--model` or the `model` setting, or update Copilot CLI."
                )
            ]
        return []

    def start_failure(self, output: str) -> str:
        errors = [line for line in output.splitlines() if re.search(r"(?i)^(?:error|invalid)\b", line)]
        return errors[0] if errors else Script.start_failure(self, re.sub(_STATISTICS, "", output))

    def is_background_request(self, request: Request) -> bool:
        return _is_for_summary(request)

    def answer_background_request(self, request: Request) -> str | None:
        return self._stage.prompt if _is_for_summary(request) else None

    def _skip_late_hooks(self, listed: Sequence[Mapping[str, Any]]) -> None:
        keys = []
        for entry in listed:
            hook = Hook(entry["hookType"], self._as_in_real_home(entry.get("source") or entry["origin"]))
            if hook.event in _DECIDING:
                self.hooks = [*self.hooks, hook.name]
            elif "disableKey" in entry:
                keys.append(entry["disableKey"])
            else:
                self._unskippable.append(hook)
        disable_hooks(self._home, keys)
        self.must_be_killed = bool(self._unskippable)

    def _as_in_real_home(self, source: str) -> str:
        return source.replace(str(self._home), str(self._settings.home))

    def _call(self, tool: str, **arguments: object) -> Answer:
        """Copilot CLI drops old messages when its model's window is full. So each call has the prompt in it too."""
        return self._stage.ask(Call(tool, {**arguments, "description": self._stage.prompt}))[0]

    def _refusal_text(self, answer: Answer) -> str:
        blocker = self.refusal(answer, None)
        return str(blocker)


def _is_for_summary(request: Request) -> bool:
    return request.headers.get("x-interaction-type") == "conversation-compaction"


def _no_sandbox(words: str = "") -> BlockedError:
    return BlockedError(
        Kind.SANDBOX_FAILED,
        f"the launch asks for the sandbox, but Copilot CLI runs with none{words and f': {quoted(words)}'}",
        "Install what `copilot help sandbox` lists for this system, or set `sandbox.enabled` to false.",
    )


_PAGE = 60_000
"""In characters. Copilot CLI drops an answer that does not fit in its model's window."""
_IMAGE_WAS_READ = "Viewed image file successfully"
_IMAGE_FAULT = (
    "Copilot CLI passes an image on only if the model's provider says that the model can see, which a rehearsal can't "
    "ask. Give this role to an agent that proves images, or take `design` out of the manifest."
)


def reading_fault(path: Path, view: Callable[..., Answer], explain: Callable[[Answer], str]) -> str | None:
    """`view` takes the tool's arguments, and `explain` words an answer that is not the file's text."""
    try:
        text = path.read_bytes().decode("utf-8-sig")
    except OSError:
        return explain(view(path=str(path)))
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
            return explain(answer)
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


_SHELL = """\
#!/bin/sh
if [ "$#" = 4 ] && [ -n "${{{in_a_tool_call}-}}" ]; then
    for preflight_command in {commands}; do
        if [ "${{4#"stty raw -echo 2>/dev/null; "}}" = "$preflight_command" ]; then
            exec /bin/sh {relay} {bash} "$1" "$2" "$3" {enter}"$preflight_command"
        fi
    done
    {refusing}
fi
exec {bash} "$@"
"""


class Shell:
    def __init__(self, path: Path, relay: Relay, bash: str, root: Path) -> None:
        self.path, self._relay, self._bash, self._root = path, relay, bash, root
        self._write([])

    def expect(self, line: str) -> None:
        """Copilot CLI spells a lone command anew if its program is a path: resolved, and with every word quoted."""
        spellings = [line]
        with suppress(ValueError):
            program, *arguments = shlex.split(line)
            words = [os.path.realpath(self._root / program), *arguments]
            for quote in (r"'\''", "'\"'\"'") if "/" in program else ():
                spellings.append("command " + " ".join("'" + word.replace("'", quote) + "'" for word in words))
        self._write(spellings)

    def _write(self, commands: list[str]) -> None:
        script = _SHELL.format(
            in_a_tool_call=IN_A_TOOL_CALL,
            commands=shlex.join(commands),
            relay=shlex.quote(str(self._relay.program)),
            bash=shlex.quote(self._bash),
            enter=shlex.quote(self._relay.entering),
            refusing=self._relay.refusing('"$4"'),
        )
        write_atomically(self.path, os.fsencode(script), mode=0o700)


SCRIPT = CopilotScript
