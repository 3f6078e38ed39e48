"""Rehearsing `claude -p`."""

import json
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from preflight_tui.agents.base import Job
from preflight_tui.agents.claude.agent import ClaudeConfig
from preflight_tui.agents.claude.credentials import uses_cloud
from preflight_tui.agents.claude.redirect import (
    AFTER_A_CALL,
    CLOSING,
    DECIDING,
    FLAGS,
    PREFIX,
    QUESTIONS,
    Pin,
    Report,
    unskippable_hooks,
)
from preflight_tui.agents.claude.refusals import how_to_allow, refused_command, refused_edit, said
from preflight_tui.agents.claude.settings import variables_in
from preflight_tui.agents.grants import command_line
from preflight_tui.agents.rehearsal.hooks import Hook
from preflight_tui.agents.rehearsal.script import Script, Start
from preflight_tui.agents.rehearsal.session import LeftToModelError, Session
from preflight_tui.agents.rehearsal.wires import Answer, Call, Messages, Request, blocks
from preflight_tui.common.blockers import BlockedError, Blocker, Kind
from preflight_tui.common.files import write_atomically
from preflight_tui.common.nested import dig, merged
from preflight_tui.common.text import quoted, shown

_IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
_NO_PARENT: dict[str, str | None] = {"CLAUDE_PID": None}
"""The shell prefix knows a hook by this variable, so it must not be inherited from a Claude Code around Preflight."""
_NO_MODEL_HOOKS = "A `prompt` or `agent` hook always leaves it to a model, so narrow that hook's matcher."


class ClaudeScript(Script):
    wire = Messages()

    def __init__(self, stage: Session, config: ClaudeConfig) -> None:
        worker, settings = config.invocation.worker, config.settings
        assert worker.rehearsed
        self._stage, self._worker, self._settings = stage, worker, settings
        self._arguments = worker.rehearsed.arguments
        self._shown_once = worker.rehearsed.left_out_arguments
        self._prefix = ShellPrefix(stage)
        self._pin = Pin(stage, settings.own, self._prefix.path)
        self._unskippable: Sequence[Hook] = ()
        self._has_asked_model = False

    def start(self) -> Start:
        self._require_rehearsable()
        pin, settings = self._pin, self._settings
        self._prefix.chain_to(settings.variables.get(PREFIX, ""))
        asking = [*self._arguments, *self._shown_once, *pin.flags(has_hooks=False), *FLAGS]
        ended = self._stage.consult(Start(asking, {**pin.variables, **_NO_PARENT}, QUESTIONS))
        report = Report(ended.output)
        self.version = shown(report.version) if report.version else ""
        if not report.is_whole and settings.effective.get("forceLoginMethod") and "login" in ended.errors.lower():
            raise BlockedError(
                Kind.CANNOT_REHEARSE,
                f"`forceLoginMethod` makes Claude Code refuse a rehearsal's made-up key: {quoted(ended.errors)}",
                "Give the checks `execution: runner`, and leave out the role's `edits`.",
            )
        if not report.is_whole:
            raise self._stage.did_not_start(ended)
        self._require_pin(report)
        self._require_sandbox(report, ended.errors)
        self._require_mode(report)
        # The sandbox puts empty files in the project for as long as a command runs.
        self.must_run_alone = bool(report.has_sandbox)
        self.warnings = list(self._warnings())
        self._unskippable = [] if settings.effective.get("disableAllHooks") else list(unskippable_hooks(report))
        self.hooks = [hook.name for hook in self._unskippable if hook.event in DECIDING]
        self.must_be_killed = report.hooks is None or any(hook.event in CLOSING for hook in self._unskippable)

        layers = report.sources | {"flagSettings": settings.own[1]} if "flagSettings" in report.sources else {}
        real = {**self._stage.environment, **variables_in(merged([settings.state, *layers.values()]))}
        self._prefix.chain_to(real.get(PREFIX, ""))
        pin.carry(real)
        arguments, originals = [*self._arguments, *pin.flags(has_hooks=True)], pin.originals(real, report.effective)
        start = Start(arguments, {**pin.variables, **_NO_PARENT}, originals=originals, hidden=list(_NO_PARENT))
        if self._worker.last("--input-format") == "stream-json":
            message = {"type": "user", "message": {"role": "user", "content": self._stage.prompt}}
            return start.but(input=f"{json.dumps(message)}\n".encode())
        return start.but(arguments=[*start.arguments, "--", self._stage.prompt])

    def begin(self, request: Request) -> None:
        if self._has_asked_model:
            raise BlockedError(
                Kind.CANNOT_REHEARSE,
                "Claude Code left it to a model whether to take the prompt, so nothing can be proven",
                "Launch without the `prompt` or `agent` hook on UserPromptSubmit.",
            )

    def typed(self, job: Job) -> str:
        return command_line(job, self._settings.root)

    def expect(self, line: str) -> None:
        self._prefix.expect(line, self._settings.root)

    def hooks_after(self, call: Call) -> Sequence[str]:
        return [hook.name for hook in self._unskippable if hook.event in AFTER_A_CALL and hook.matches([call.tool])]

    def run(self, line: str, seconds: float) -> Answer:
        try:
            return self._stage.ask(Call("Bash", {"command": line, "timeout": round(seconds * 1000)}))[0]
        except LeftToModelError as error:
            advice = f"{how_to_allow(line)} The modes `auto` and `plan` ask a model about all else. {_NO_MODEL_HOOKS}"
            raise BlockedError(Kind.AGENT_FAILED, error.blocker.reason, advice) from None

    def read(self, paths: Sequence[Path]) -> Iterator[str | None]:
        for path in paths:
            try:
                (answer,) = self._stage.ask(Call("Read", {"file_path": str(path)}))
                yield _reading_fault(path, answer)
            except BlockedError as error:
                yield str(error.blocker)

    def create(self, path: Path, content: str) -> Answer:
        """A launch may have either tool alone, and Edit too can make a file."""
        (answer,) = self._stage.ask(Call("Write", {"file_path": str(path), "content": content}))
        if "No such tool" in answer.text:
            (answer,) = self._stage.ask(Call("Edit", {"file_path": str(path), "old_string": "", "new_string": content}))
        return answer

    def refusal(self, answer: Answer, line: str | None) -> Blocker:
        if line is None:
            return refused_edit(answer)
        return refused_command(answer, line, self._stage.errors(), self._stage.state_directory)

    def launch_faults(self) -> Sequence[Blocker]:
        variables = self._settings.variables
        has_other_models = variables.get("ANTHROPIC_BASE_URL") or uses_cloud(variables)
        unknown = re.search(r"doesn't recognize the model \S+(?=,)|\w.* was retired on [^.]*", self._stage.errors())
        if unknown and not has_other_models:
            recovery = "Correct `--model` or the `model` setting, or update Claude Code."
            return [Blocker(Kind.UNKNOWN_MODEL, f"Claude Code said {quoted(unknown[0])}", recovery)]
        return []

    def start_failure(self, output: str) -> str:
        errors = [line for line in output.splitlines() if re.match(r"(?i)error\b", line)]
        return errors[0] if errors else Script.start_failure(self, output)

    def is_background_request(self, request: Request) -> bool:
        """A hook's own agent has tools too, and may be told the prompt, but not as a message."""
        texts = (block.get("text", "") for block in blocks(request.body["messages"][0]["content"]))
        return not any(text.strip() == self._stage.prompt for text in texts)

    def answer_background_request(self, request: Request) -> str | None:
        """An unattended Claude Code asks for no title, so each of these is a question, unless a late hook asks it."""
        events = re.findall(r"hook_event_name\W+(\w+)", json.dumps(request.body["messages"]))
        if events and events[-1] not in DECIDING:
            return '{"ok": true}'
        self._has_asked_model = True
        return None

    def _require_rehearsable(self) -> None:
        if not self._worker.has("--print"):
            raise BlockedError(
                Kind.CANNOT_REHEARSE, "only an unattended run of Claude Code can be rehearsed", "Launch `claude -p`."
            )
        value, (path, content) = self._worker.last("--settings"), self._settings.own
        is_empty = not content and re.sub(r"\s", "", value or "{}") != "{}"
        if is_empty and (not path or not path.is_file() or path in self._settings.unreadable):
            raise BlockedError(
                Kind.BAD_LAUNCH_COMMAND,
                f"the launch's --settings is neither JSON nor a file of JSON{f': {shown(str(path))}' if path else ''}",
                "Correct it. JSON allows no comments, and no comma before a closing bracket.",
            )

    def _require_pin(self, report: Report) -> None:
        account = report.account
        found = {
            "provider": (account.get("apiProvider"), "firstParty"),
            "address": (report.base_url, self._stage.url),
            "source of its key": (account.get("apiKeySource"), "ANTHROPIC_API_KEY"),
            "source of its token": (account.get("tokenSource") or "none", "none"),
        }
        if wrong := [name for name, (value, wanted) in found.items() if value != wanted]:
            raise BlockedError(
                Kind.CANNOT_REHEARSE,
                f"Claude Code {self.version} does not report the {wrong[0]} that a rehearsal sets, "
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
        if any(dig(each, bool, "sandbox", "enabled") for each in (report.effective, self._settings.effective)):
            if report.has_sandbox is None:
                raise self._stage.too_old("it does not tell whether its sandbox is on")
            words = " ".join(line for line in errors.splitlines() if "sandbox" in line.lower())
            raise BlockedError(
                Kind.SANDBOX_FAILED,
                f"the settings ask for the sandbox, but Claude Code runs with none{words and f': {quoted(words)}'}",
                "Install bubblewrap and socat, and have `claude doctor` look for invalid settings. "
                "Or set `sandbox.enabled` to false.",
            )
        for path in self._settings.unreadable:
            if os.access(path, os.R_OK) and b'"sandbox"' in path.read_bytes():
                reason = f"{shown(str(path))} sets up the sandbox, but is not JSON, so Claude Code runs with none"
                raise BlockedError(
                    Kind.BAD_LAUNCH_COMMAND, reason, "Mend the file. `claude doctor` says what is wrong.", str(path)
                )

    def _require_mode(self, report: Report) -> None:
        """Claude Code falls back from auto mode where it can't have it, and other rules hold in the other modes."""
        if self._settings.mode == "auto" and report.mode != "auto":
            raise BlockedError(
                Kind.CANNOT_REHEARSE,
                "the launch asks for the permission mode auto, which Claude Code does not use in a rehearsal",
                "Launch with `--permission-mode acceptEdits` and allow rules.",
            )

    def _warnings(self) -> Iterator[str]:
        for path in self._settings.unreadable:
            yield f"{shown(str(path))} is not JSON, so Claude Code ignores it."
        if self._settings.has_served_settings():
            yield "Claude Code fetches settings from your organisation with your login. A rehearsal runs without them."


def _reading_fault(path: Path, answer: Answer) -> str | None:
    if answer.is_error or (path.suffix.lower() in _IMAGES and not answer.images):
        return f"Claude Code said {said(answer)}"
    if answer.images or path.suffix.lower() == ".pdf":
        return None
    numbered = re.findall(r"(?m)^ *\d+[\t→](.*)$", answer.text)
    wanted = path.read_text("utf-8-sig", "replace")
    is_whole = "\n".join(numbered).replace("\r", "\n").split() == wanted.split()
    return None if is_whole else "Claude Code's Read tool gave only a part of it, or other content"


_PREFIX = """\
#!/bin/sh
case $1 in
*" && pwd -P >| "*)
    preflight_shell=${{SHELL:-/bin/bash}}
    for preflight_call in {calls}; do
        case $1 in
        *"$preflight_call"*)
            exec /bin/sh {relay} {run} "${{1%"$preflight_call"*}}"{replacement}"${{1##*"$preflight_call"}}"
            ;;
        esac
    done
    preflight_other=${{1##*" && eval "}}
    {refusing}
    ;;
*)
    preflight_shell=/bin/sh
    if [ -n "${{CLAUDE_PID-}}" ]; then exec {hook_filter} "$1" {run} "$1"; fi
    ;;
esac
exec {run} "$1"
"""


class ShellPrefix:
    def __init__(self, stage: Session) -> None:
        self.path, self._relay = stage.folder / "prefix", stage.relay
        self._hook_filter = stage.hook_filter.letting_through(DECIDING)
        self.chain_to("")

    def chain_to(self, own: str) -> None:
        """Have everything go on through the operator's own prefix, which is a program and maybe some flags."""
        program, dash, flags = own.rpartition(" -") if " -" in own else (own, "", "")
        self._run = f"{shlex.quote(program)}{dash}{flags}" if own else '"$preflight_shell" -c'
        self._write([], "")

    def expect(self, line: str, root: Path) -> None:
        """Only this very line is taken for the probe."""
        # Claude Code leaves out a `cd` to where it already is, and quotes all but a single word.
        commands = (line, line.removeprefix(f"cd {root} && "))
        spellings = {spelling for command in commands for spelling in (command, shlex.quote(command), f"'{command}'")}
        calls = [f" && eval {spelling}{stdin} && pwd -P" for spelling in spellings for stdin in ("", " < /dev/null")]
        # In a subshell, the probe's folder does not become that of the next call.
        self._write(calls, f" && ( {self._relay.entering}eval {shlex.quote(line)} ) && pwd -P")

    def _write(self, calls: list[str], replacement: str) -> None:
        script = _PREFIX.format(
            calls=shlex.join(calls),
            relay=shlex.quote(str(self._relay.program)),
            run=self._run,
            replacement=shlex.quote(replacement),
            refusing=self._relay.refusing('"${preflight_other% && pwd -P*}"'),
            hook_filter=self._hook_filter,
        )
        write_atomically(self.path, os.fsencode(script), mode=0o700)


SCRIPT = ClaudeScript
