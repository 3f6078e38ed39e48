"""Rehearsing `claude -p`, which is also the twin of an interactive start."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from preflight_tui.agents.base import Job
from preflight_tui.agents.claude.advice import how_to_allow, is_question, refused_command, refused_edit, said
from preflight_tui.agents.claude.config import ClaudeConfig, variables_in
from preflight_tui.agents.claude.login import uses_cloud
from preflight_tui.agents.claude.redirect import (
    AFTER_A_CALL,
    CLOSING,
    DECIDING,
    FLAGS,
    PREFIX,
    QUESTIONS,
    Redirect,
    Report,
    ShellPrefix,
    agent_of,
    unskippable_hooks,
)
from preflight_tui.agents.claude.rules import literal_rule
from preflight_tui.agents.grants import command_line
from preflight_tui.agents.rehearsal.conversation import PROMPT
from preflight_tui.agents.rehearsal.hooks import Hook
from preflight_tui.agents.rehearsal.program import Start
from preflight_tui.agents.rehearsal.script import IMAGE_SUFFIXES, Script, first_dialog, session_picker
from preflight_tui.agents.rehearsal.session import Session
from preflight_tui.agents.rehearsal.wires import Answer, Messages, Request, ToolCall, blocks
from preflight_tui.common.blockers import BlockedError, Blocker, Kind
from preflight_tui.common.nested import dig, merged
from preflight_tui.common.text import excerpt, quoted, shown

_NO_PARENT: dict[str, str | None] = {"CLAUDE_PID": None}
"""The shell prefix knows a hook by this variable, so it must not be inherited from a Claude Code around Preflight."""
_NO_MODEL_HOOKS = "A `prompt` or `agent` hook always leaves it to a model, so narrow that hook's matcher."
_NO_TOOLS = ("--disallowedTools", "*")
"""As it resumes a session, even with no prompt, Claude Code makes a tool call that a hook had put off."""
_NAMING_A_SESSION = "`--resume ID` or `--continue`"
_TWIN_LACKS = (
    "first-run dialogs other than that for trust, the tools that put questions to you, the mode that a resumed session "
    "was left in, or whether your account starts in auto mode, as the twin does if no mode is set"
)


class ClaudeWire(Messages):
    def is_background_request(self, request: Request) -> bool:
        """A hook's own agent has tools too, and may be told the prompt, but not as a message."""
        texts = (block.get("text", "") for block in blocks(request.body["messages"][0]["content"]))
        return not any(text.strip() == PROMPT for text in texts)

    def answer_background_request(self, request: Request) -> str | None:
        """An unattended Claude Code asks for no title, so each of these is a question, unless a late hook asks it."""
        events = re.findall(r"hook_event_name\W+(\w+)", json.dumps(request.body["messages"]))
        return '{"ok": true}' if events and events[-1] not in DECIDING else None


class ClaudeScript(Script):
    wire = ClaudeWire()
    report: Report

    def __init__(self, session: Session, config: ClaudeConfig) -> None:
        super().__init__(session)
        worker = config.worker
        self._worker, self._config = worker, config
        self._arguments = [*worker.rehearsal.arguments, *([] if worker.has("--print") else ["--print"])]
        if config.is_interactive:
            self.twin_lacks = _TWIN_LACKS
            self._arguments += [] if config.asked_mode else ["--permission-mode", config.mode]
        self._is_resumed = worker.has("--continue", "--resume")
        self._shown_once = [*worker.rehearsal.left_out_arguments, *(_NO_TOOLS if self._is_resumed else ())]
        self._prefix = ShellPrefix(session)
        self._redirect = Redirect(session, config.own, self._prefix.path)
        self._unskippable: Sequence[Hook] = ()

    def start(self) -> Start:
        self._require_rehearsable()
        redirect, config = self._redirect, self._config
        self._prefix.chain_to(config.variables.get(PREFIX, ""))
        asking = [*self._arguments, *self._shown_once, *redirect.flags(has_hooks=False), *FLAGS]
        ended = self.session.consult(Start(asking, {**redirect.variables, **_NO_PARENT}, QUESTIONS))
        self.report = report = Report(ended.output)
        self.session.version = shown(report.version) if report.version else ""
        if not report.is_whole and config.effective.get("forceLoginMethod") and "login" in ended.errors.lower():
            raise BlockedError(
                Kind.CANNOT_REHEARSE,
                f"`forceLoginMethod` makes Claude Code refuse a rehearsal's made-up key: {quoted(ended.errors)}",
                "Give the checks `execution: runner`, and leave out the role's `edits` and `needs`.",
            )
        if "tool_deferred" in ended.output and ended.exit.code:
            raise BlockedError(
                Kind.CANNOT_REHEARSE,
                "the session to resume has a tool call that a hook put off, which a rehearsal must not make",
                "Resume it once without Preflight, or launch a fresh session.",
            )
        if config.is_interactive and "does not match any session title" in ended.errors:  # it takes that for a search
            raise session_picker(self._title, _NAMING_A_SESSION)
        if not report.is_whole:
            raise self.session.did_not_start(ended)
        self._require_redirect(report)
        self._require_sandbox(report, ended.errors)
        self._require_mode(report)
        if self._is_resumed:
            self._arguments += self._kept_by_session(report)
        # The sandbox puts empty files in the project for as long as a command runs.
        self.must_run_alone = bool(report.has_sandbox)
        self.warnings = list(self._warnings())
        self._unskippable = [] if config.effective.get("disableAllHooks") else list(unskippable_hooks(report))
        self.hooks = [hook.name for hook in self._unskippable if hook.event in DECIDING]
        self.must_be_killed = report.hooks is None or any(hook.event in CLOSING for hook in self._unskippable)

        layers = report.sources | {"flagSettings": config.own[1]} if "flagSettings" in report.sources else {}
        real = {**self.session.environment, **variables_in(merged([config.state, *layers.values()]))}
        self._prefix.chain_to(real.get(PREFIX, ""))
        redirect.carry(real)
        arguments, originals = (
            [*self._arguments, *redirect.flags(has_hooks=True)],
            redirect.originals(real, report.effective),
        )
        start = Start(arguments, {**redirect.variables, **_NO_PARENT}, originals=originals, hidden=list(_NO_PARENT))
        if self._worker.last("--input-format") == "stream-json":
            message = {"type": "user", "message": {"role": "user", "content": PROMPT}}
            return start.but(input=f"{json.dumps(message)}\n".encode())
        return start.but(arguments=[*start.arguments, "--", PROMPT])

    def begin(self, request: Request) -> None:
        if self.session.endpoint.questions:
            raise BlockedError(
                Kind.CANNOT_REHEARSE,
                "Claude Code left it to a model whether to take the prompt, so nothing can be proven",
                "Launch without the `prompt` or `agent` hook on UserPromptSubmit.",
            )

    def typed(self, job: Job) -> str:
        return command_line(job, self._config.root)

    def expect(self, line: str) -> None:
        self._prefix.expect(line, self._config.root)

    def hooks_after(self, call: ToolCall) -> Sequence[str]:
        return [hook.name for hook in self._unskippable if hook.event in AFTER_A_CALL and hook.matches([call.tool])]

    def run_line(self, line: str, seconds: float) -> Answer:
        return self.ask_for_lines([line], seconds)[0]

    def ask_for_lines(self, lines: Sequence[str], seconds: float) -> list[Answer]:
        try:
            return self.ask(*(ToolCall("Bash", {"command": line, "timeout": round(seconds * 1000)}) for line in lines))
        except BlockedError as error:
            if error.blocker.kind is not Kind.LEFT_TO_MODEL:
                raise
            rule = how_to_allow(lines[0], literal_rule)  # auto mode passes over many rules that have a wildcard
            advice = f"{rule} The modes `auto` and `plan` ask a model about all else. {_NO_MODEL_HOOKS}"
            raise BlockedError.of(error.blocker.but(recovery=advice)) from None

    def create(self, path: Path, content: str) -> Answer:
        """A launch may have either tool alone, and Edit too can make a file."""
        (answer,) = self.ask(ToolCall("Write", {"file_path": str(path), "content": content}))
        if "No such tool" in answer.text:
            (answer,) = self.ask(ToolCall("Edit", {"file_path": str(path), "old_string": "", "new_string": content}))
        return answer

    def reading_fault(self, path: Path) -> str | None:
        (answer,) = self.ask(ToolCall("Read", {"file_path": str(path)}))
        if answer.is_error or (path.suffix.lower() in IMAGE_SUFFIXES and not answer.images):
            return f"Claude Code said {said(answer)}"
        if answer.images or path.suffix.lower() == ".pdf":
            return None
        numbered = re.findall(r"(?m)^ *\d+[\t→](.*)$", answer.text)
        wanted = path.read_text("utf-8-sig", "replace")
        is_whole = "\n".join(numbered).replace("\r", "\n").split() == wanted.split()
        return None if is_whole else "Claude Code's Read tool gave only a part of it, or other content"

    def refused_edit(self, answer: Answer, path: Path) -> Blocker:
        return refused_edit(answer)

    def refused_command(self, answer: Answer, line: str) -> Blocker:
        return refused_command(answer, line, self.session.errors(), self.session.state_directory)

    def is_question(self, answer: Answer) -> bool:
        return self._config.mode != "dontAsk" and is_question(answer)

    def launch_faults(self) -> Sequence[Blocker]:
        if self._config.is_interactive and not self._config.is_trusted:
            recovery = "Start `claude` here once, and trust the folder. For a run with no terminal, add `-p`."
            return [first_dialog(self._title, "whether you trust this folder", recovery), *self._model_faults()]
        return self._model_faults()

    def _kept_by_session(self, report: Report) -> list[str]:
        """The flags that give a fresh session the model and the agent of the resumed one. It keeps no permission."""
        config = self._config
        if not report.session or Path(report.folder or config.root).resolve() != config.root:
            raise BlockedError(
                Kind.CANNOT_REHEARSE,
                f"Claude Code {self.session.version} does not report a session in this folder as the one to resume",
                "Use `preflight -C` in the session's folder, or launch a fresh session.",
            )
        transcript = config.transcript(report.session)
        if not transcript:  # `--continue` has found none
            if config.is_interactive:
                raise BlockedError(
                    Kind.BAD_LAUNCH_COMMAND, "Claude Code has no session to continue here", "Take out `--continue`."
                )
            return []
        agent = agent_of(transcript)  # it goes on without one that is no longer defined
        kept = {"--model": report.model, "--agent": agent if agent in report.agents else None}
        return [f"{flag}={value}" for flag, value in kept.items() if value and not self._worker.has(flag)]

    def _model_faults(self) -> Sequence[Blocker]:
        variables = self._config.variables
        has_other_models = variables.get("ANTHROPIC_BASE_URL") or uses_cloud(variables)
        unknown = re.search(r"doesn't recognize the model \S+(?=,)|\w.* was retired on [^.]*", self.session.errors())
        if unknown and not has_other_models:
            recovery = "Correct `--model` or the `model` setting, or update Claude Code."
            return [Blocker(Kind.UNKNOWN_MODEL, f"Claude Code said {quoted(unknown[0])}", recovery)]
        return []

    def _require_rehearsable(self) -> None:
        if self._config.is_interactive and self._worker.last("--resume") == "":
            raise session_picker(self._title, _NAMING_A_SESSION)
        value, (path, content) = self._worker.last("--settings"), self._config.own
        is_empty = not content and re.sub(r"\s", "", value or "{}") != "{}"
        if is_empty and (not path or not path.is_file() or path in self._config.unreadable):
            raise BlockedError(
                Kind.BAD_LAUNCH_COMMAND,
                f"the launch's --settings is neither JSON nor a file of JSON{f': {shown(str(path))}' if path else ''}",
                "Correct it. JSON allows no comments, and no comma before a closing bracket.",
            )

    def _require_redirect(self, report: Report) -> None:
        account = report.account
        found = {
            "provider": (account.get("apiProvider"), "firstParty"),
            "address": (report.base_url, self.session.endpoint.url),
            "source of its key": (account.get("apiKeySource"), "ANTHROPIC_API_KEY"),
            "source of its token": (account.get("tokenSource") or "none", "none"),
        }
        if wrong := [name for name, (value, wanted) in found.items() if value != wanted]:
            raise BlockedError(
                Kind.CANNOT_REHEARSE,
                f"Claude Code {self.session.version} does not report the {wrong[0]} that a rehearsal sets, "
                "so it could reach a model",
                "Look for what overrides it in Claude Code's managed settings. If nothing does, try another release.",
            )
        if variables_in(report.effective).get(PREFIX) != str(self._prefix.path):
            raise BlockedError(
                Kind.CANNOT_REHEARSE,
                f"managed settings override the {PREFIX} that a rehearsal needs",
                f"Have {PREFIX} moved to the user's settings, or give the checks `execution: runner`.",
            )

    def _require_sandbox(self, report: Report, errors: str) -> None:
        if report.has_sandbox:
            return
        if any(dig(each, bool, "sandbox", "enabled") for each in (report.effective, self._config.effective)):
            if report.has_sandbox is None:
                raise self.session.too_old("it does not tell whether its sandbox is on")
            words = " ".join(line for line in errors.splitlines() if "sandbox" in line.lower())
            raise BlockedError(
                Kind.SANDBOX_FAILED,
                f"the settings ask for the sandbox, but Claude Code runs with none{words and f': {quoted(words)}'}",
                "Install bubblewrap and socat, and have `claude doctor` look for invalid settings. "
                "Or set `sandbox.enabled` to false.",
                quoted=excerpt(words),
            )
        for path in self._config.unreadable:
            if os.access(path, os.R_OK) and b'"sandbox"' in path.read_bytes():
                reason = f"{shown(str(path))} sets up the sandbox, but is not JSON, so Claude Code runs with none"
                raise BlockedError(
                    Kind.BAD_AGENT_CONFIG, reason, "Mend the file. `claude doctor` says what is wrong.", str(path)
                )

    def _require_mode(self, report: Report) -> None:
        """Claude Code falls back from auto mode where it can't have it, and other rules hold in the other modes."""
        if self._config.asked_mode == "auto" and report.mode != "auto":
            raise BlockedError(
                Kind.CANNOT_REHEARSE,
                "the launch asks for the permission mode auto, which Claude Code does not use in a rehearsal",
                "Launch with `--permission-mode acceptEdits` and allow rules.",
            )

    def _warnings(self) -> Iterator[str]:
        for path in self._config.unreadable:
            yield f"{shown(str(path))} is not JSON, so Claude Code ignores it."
        if self._config.has_served_settings():
            yield "Claude Code fetches settings from your organisation with your login. A rehearsal runs without them."
