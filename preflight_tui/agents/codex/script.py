"""Rehearsing `codex exec`, which is also the twin of an interactive start."""

import json
import math
import os
import re
import shlex
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from preflight_tui.agents.base import Job
from preflight_tui.agents.codex.advice import OUTPUT, is_question, refused_command, refused_edit
from preflight_tui.agents.codex.config import OLDEST_RELEASE, CodexConfig
from preflight_tui.agents.codex.redirect import (
    IN_A_TOOL_CALL,
    Hooks,
    hidden_tokens,
    install_shell_hook,
    overrides,
    require_hookable_shell,
    require_redirectable,
)
from preflight_tui.agents.rehearsal.conversation import PROMPT
from preflight_tui.agents.rehearsal.program import PATIENCE_SECONDS, Start
from preflight_tui.agents.rehearsal.role_scripts import USE_HELPER
from preflight_tui.agents.rehearsal.script import IMAGE_SUFFIXES, Script, first_dialog, session_picker
from preflight_tui.agents.rehearsal.session import Session
from preflight_tui.agents.rehearsal.wires import Answer, Request, Responses, ToolCall
from preflight_tui.common.blockers import BlockedError, Blocker, Kind
from preflight_tui.common.files import token
from preflight_tui.common.nested import dig
from preflight_tui.common.shell import words_in
from preflight_tui.common.text import plain, quoted, shown

_BUILT_IN_PROVIDERS = ("openai", "ollama", "lmstudio", "amazon-bedrock", "amazon-bedrock-runtime", "gcp")
_EDITING_TOOLS = ("apply_patch", "Edit", "Write")
_A_DAY_IN_MS = 86_400_000
_SNAPSHOT_SECONDS = 12
"""A little more than Codex gives a login shell to start."""
_CHOOSING_A_THREAD = ("--last", "--all", "--include-non-interactive")
_THREAD_ID = r"(?i)[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}"
_TWIN_LACKS = (
    "dialogs other than those for trust and new hooks, a request to leave the sandbox after a command has failed, "
    "or the variables of a background server that is already running"
)


class CodexWire(Responses):
    def is_background_request(self, request: Request) -> bool:
        return "x-openai-subagent" in request.headers or self._is_compaction(request)

    def answer_background_request(self, request: Request) -> str | None:
        """The fork of a long thread may begin by asking for a summary of it."""
        return "The earlier work is left out." if self._is_compaction(request) else None

    def _is_compaction(self, request: Request) -> bool:
        return '"request_kind":"compaction"' in request.headers.get("x-codex-turn-metadata", "")


class CodexScript(Script):
    wire = CodexWire()
    found_hooks: Hooks

    def __init__(self, session: Session, config: CodexConfig) -> None:
        super().__init__(session)
        self._config, self._worker, self._root = config, config.worker, config.root
        self._arguments = config.worker.rehearsal.arguments
        self.twin_lacks = _TWIN_LACKS if config.is_interactive else ""

    def start(self) -> Start:
        require_redirectable(self._worker, self._config, self.session.environment)
        thread = self._thread_to_fork()
        # The name is new each time, so no configuration can add a key or a header to this provider.
        name = f"preflight-{token()}"
        hook = install_shell_hook(self.session, self._config.effective)
        settings = {**self._config.kept_sandbox, **overrides(name, self._config), **hook.settings}
        if self._config.is_interactive and (policy := self._worker.last("--ask-for-approval")):
            settings["approval_policy"] = policy  # `exec` passes over that flag
        variables = {**hidden_tokens(self.session.environment), **hook.variables}
        # Codex judges the flags after `resume` even if there is no thread, and stops before it looks for one.
        any_thread = "none" if self._worker.has("resume", "fork") else None
        self._require_redirect(name, Start(self._arguments_with(settings, any_thread, "-"), variables))
        self.found_hooks = hooks = Hooks(self._worker, self._config, self.session.project)
        self.hooks, self.must_be_killed = hooks.deciding(), hooks.has_managed_closing_hook()
        settings |= hooks.overrides()
        settings[f"model_providers.{name}.name"] = "Preflight"
        settings[f"model_providers.{name}.base_url"] = self.session.endpoint.url
        settings[f"model_providers.{name}.stream_idle_timeout_ms"] = _A_DAY_IN_MS
        return Start(self._arguments_with(settings, thread, PROMPT), variables, hidden=[IN_A_TOOL_CALL])

    def begin(self, request: Request) -> None:
        if found := re.search(r"/(\d\S*)", request.headers.get("user-agent", "")):
            self.session.version = shown(found[1])
            if (0, 0) < tuple(map(int, re.findall(r"\d+", found[1])[:2])) < OLDEST_RELEASE:
                raise self.session.too_old(f"Preflight needs {'.'.join(map(str, OLDEST_RELEASE))} or later")
        turn = None
        with suppress(ValueError):
            turn = json.loads(request.headers.get("x-codex-turn-metadata", ""))
        if self._config.facts.has_os_sandbox and dig(turn, str, "sandbox") == "none":
            raise BlockedError(
                Kind.SANDBOX_FAILED,
                f"the launch asks for the sandbox {shown(self._config.sandbox)}, but Codex runs with none",
                "Look for what overrides it, such as a script around Codex or its managed configuration.",
            )
        # A command that comes before the snapshot is ready goes without the shell's rc file. No model is that quick.
        if self._config.takes_snapshot and (thread := dig(turn, str, "session_id")):
            snapshots = self._config.home / "shell_snapshots"
            self.session.wait_until(lambda: any(snapshots.glob(f"{thread}*.sh")), _SNAPSHOT_SECONDS)
            for snapshot in snapshots.glob(f"{thread}*.sh"):  # It holds variables, and outlasts a Codex that is ended.
                self.session.supervisor.remove_at_end(snapshot)

    def run_line(self, line: str, seconds: float) -> Answer:
        require_hookable_shell()
        return self._execute(line, seconds)

    def ask_for_lines(self, lines: Sequence[str], seconds: float) -> list[Answer]:
        """Each is followed to its end. If a slow profile outlasts the session's deadline, Codex is ended."""
        require_hookable_shell()
        answers = self.ask(*(ToolCall("exec_command", {"cmd": line, "yield_time_ms": 30_000}) for line in lines))
        return [self._followed(answer, math.inf) for answer in answers]

    def require_left_to_shell(self, line: str) -> None:
        if {"apply_patch", "applypatch"} & set(words_in(line)):
            raise BlockedError(
                Kind.CANNOT_PROBE,
                "Codex takes `apply_patch` for an edit and makes it without its shell, so it can't only be asked for",
                "To prove that the agent can edit, list the folder in the role's `edits`.",
            )

    def is_question(self, answer: Answer) -> bool:
        return is_question(answer)

    def hooks_after(self, call: ToolCall) -> Sequence[str]:
        is_edit = "apply_patch <<" in str(call.arguments)
        tools = _EDITING_TOOLS if is_edit else ["view_image" if call.tool == "view_image" else "Bash"]
        return self.found_hooks.managed_after(tools)

    def reading_fault(self, path: Path) -> str | None:
        """Codex has a tool for images, and reads all else through its shell."""
        return self._view(path) if path.suffix.lower() in IMAGE_SUFFIXES else self._cat(path)

    def create(self, path: Path, content: str) -> Answer:
        """Codex takes this command for a call of its editing tool, also with a model that is not offered one."""
        patch = f"*** Begin Patch\n*** Add File: {path}\n+{content}*** End Patch"
        return self._execute(f"apply_patch <<'END'\n{patch}\nEND", PATIENCE_SECONDS)

    def refused_edit(self, answer: Answer, path: Path) -> Blocker:
        return refused_edit(answer, self._config)

    def refused_command(self, answer: Answer, line: str) -> Blocker:
        return refused_command(answer, self._config, self.session.state_directory)

    def launch_faults(self) -> Sequence[Blocker]:
        """The rehearsal has a provider of its own and writes no last message, which hides mistakes in both."""
        faults = [_output_fault(self._root, name) for _, name in self._worker.rehearsal.left_out]
        return list(filter(None, [*faults, self._provider_fault(), *self._dialogs()]))

    def _dialogs(self) -> Iterator[Blocker]:
        if not self._config.is_interactive:
            return
        if not self._config.has_trust_entry:
            yield first_dialog(self._title, "whether you trust this folder", "Start `codex` here once, and trust it.")
        if self.found_hooks.untrusted() and self._config.runs_hooks:
            yield first_dialog(self._title, "you to review its hooks", "Start `codex` here once, and review them.")

    def _thread_to_fork(self) -> str | None:
        """Even with `--ephemeral`, `resume` writes to its thread. A fork has the same approval policy and reviewer."""
        config, name = self._config, self._config.thread_name
        if not self._worker.has("resume", "fork"):
            return None
        if config.is_interactive and not name and "--last" not in self._arguments:
            raise session_picker(self._title, "a session's id, or `--last`")
        if config.thread:
            self._require_same_provider(config.thread["model_provider"])
            return str(config.thread["id"])
        if config.has_unlisted_threads():
            raise BlockedError(
                Kind.CANNOT_REHEARSE,
                "this release of Codex lists its sessions in a way that Preflight does not know",
                f"Launch a fresh session, or update Codex and Preflight. {USE_HELPER}",
            )
        if not config.is_interactive and self._worker.has("fork") and (not name or "--last" in self._arguments):
            raise BlockedError(Kind.BAD_LAUNCH_COMMAND, "`codex exec fork` needs a session's id", "Give it one.")
        # `exec resume` starts a fresh thread for a name that it does not find. All else is for Codex to refuse.
        is_forgiven = self._worker.has("resume") and not config.is_interactive and not re.fullmatch(_THREAD_ID, name)
        return None if is_forgiven or not name else name

    def _require_same_provider(self, stored: str) -> None:
        """The fork has the rehearsal's provider, which would hide this."""
        is_named = any(value.partition("=")[0].strip() == "model_provider" for value in self._worker.values("--config"))
        if is_named and self._worker.has("resume") and stored != self._config.provider:
            raise BlockedError(
                Kind.BAD_LAUNCH_COMMAND,
                f"Codex would refuse to resume a session of the provider {shown(stored)} with another",
                "Take out `-c model_provider`, or use `fork` in the place of `resume`.",
            )

    def _provider_fault(self) -> Blocker | None:
        name = self._config.provider
        defined = dig(self._config.effective, dict, "model_providers") or {}
        if name in (*_BUILT_IN_PROVIDERS, *defined):
            return None
        return Blocker(
            Kind.BAD_AGENT_CONFIG,
            f"Codex's configuration selects the provider {shown(name)}, but does not define it",
            "Correct `model_provider`, or add it to `model_providers`.",
        )

    def _arguments_with(self, settings: Mapping[str, object], thread: str | None, prompt: str) -> list[str]:
        """They start a fork of the thread or, with none, a fresh one."""
        ours = [f"--config={key}={_as_toml(value)}" for key, value in settings.items()]
        before, after = list(self._arguments), []
        if subcommand := next(filter(self._worker.has, ("resume", "fork")), None):
            own = [word for word in self._arguments if word not in _CHOOSING_A_THREAD]
            before, after = own[: own.index(subcommand)], own[own.index(subcommand) + 1 :]
        if self._config.is_interactive:  # Codex takes all of its interactive flags before `exec`.
            before, after = [*before, *after, "exec"], []
        if not thread:
            return [*before, *after, *ours, "--ephemeral", prompt]
        kept = [f"--add-dir={folder}" for folder in self._config.kept_folders]
        return [*before, *kept, "fork", *after, *ours, "--ephemeral", thread, prompt]

    def _execute(self, line: str, seconds: float) -> Answer:
        deadline = time.monotonic() + seconds
        (answer,) = self.ask(ToolCall("exec_command", {"cmd": line, "yield_time_ms": 1000}))
        return self._followed(answer, deadline)

    def _followed(self, answer: Answer, deadline: float) -> Answer:
        """The answer has the last call's header, which says how the command ended, and the output of all calls."""
        output = ""
        while True:
            header, separator, more = answer.text.partition(OUTPUT)
            output += more
            running = re.search(r"running with session ID (\d+)", header)
            # The relay ends a probe at its own deadline, so only a command that missed the hook gets as far as this.
            if not running or time.monotonic() > deadline:
                return answer.but(text=header + separator + output)
            call = ToolCall("write_stdin", {"session_id": int(running[1]), "chars": "", "yield_time_ms": 30_000})
            (answer,) = self.ask(call)

    def _require_redirect(self, provider: str, start: Start) -> None:
        """Start Codex with our provider selected but not defined, and an empty prompt. It must miss that provider."""
        ended = self.session.consult(start)
        if re.search(rf"provider `?{provider}`? not found", ended.errors):
            return
        if "No prompt provided" in ended.errors:
            raise BlockedError(
                Kind.CANNOT_REHEARSE,
                "something overrides the provider that a rehearsal sets, so it could reach a model",
                f"Look for `model_provider` in Codex's managed configuration. {USE_HELPER}",
            )
        raise self.session.did_not_start(ended)

    def _view(self, path: Path) -> str | None:
        (answer,) = self.ask(ToolCall("view_image", {"path": str(path)}))
        return None if answer.images else f"Codex said {quoted(answer.text)}"

    def _cat(self, path: Path) -> str | None:
        """The content is counted and not passed on, since Codex cuts a long answer where there is no pipe for it."""
        received = bytearray()
        job = Job(["sh", "-c", f"cat {shlex.quote(str(path))} | wc -c"], self._root, 120)
        self.probe(job, received.extend)
        text = plain(received.decode(errors="replace")).strip()
        if complaint := re.search("cat: .*", text):
            return complaint[0][-300:]
        return None if text.split()[-1:] == [str(path.stat().st_size)] else "it got other content"


def _output_fault(root: Path, name: str) -> Blocker | None:
    path = root / name
    if os.path.exists(path):
        is_writable = not path.is_dir() and os.access(path, os.W_OK)
    else:
        is_writable = os.path.isdir(path.parent) and os.access(path.parent, os.W_OK)
    if is_writable:
        return None
    return Blocker(
        Kind.BAD_LAUNCH_COMMAND,
        f"Codex could not write its last message to {shown(name)}",
        f"Create the folder {shown(os.path.dirname(name) or '.')} and make it writable, or correct `-o`.",
    )


def _as_toml(value: object) -> str:
    """All but a table is the same in JSON."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{_as_toml(key)}={_as_toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)
