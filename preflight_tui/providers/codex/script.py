"""Rehearsing `codex exec`."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from preflight_tui.common.errors import BlockedError
from preflight_tui.common.files import token
from preflight_tui.common.nested import dig
from preflight_tui.common.status import Blocker
from preflight_tui.common.text import plain, shown
from preflight_tui.providers.codex import THREAD_COMMANDS
from preflight_tui.providers.codex.policy import SYSTEM, Policy
from preflight_tui.providers.codex.shell_hook import install_hook
from preflight_tui.providers.protocol import Job
from preflight_tui.providers.rehearsal.agent import Script, Start
from preflight_tui.providers.rehearsal.responses import Responses
from preflight_tui.providers.rehearsal.stage import Stage, quoted
from preflight_tui.providers.rehearsal.wire import Answer, Call, Request
from preflight_tui.providers.worker import Worker

_USE_HELPER = "Or set `probe: helper` on the role."
_IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
_A_DAY_IN_MS = 86_400_000
_REFUSALS = {
    r"blocked by \w+ hook": "Change that hook, in Codex's hooks.json or config.toml, or change the check.",
    r"approval|policy|rejected by user": "Nobody can approve it in an unattended run. Codex asks for a "
    "`prompt` rule in its `.rules` files, for a command such as `rm -rf`, and in a project that is marked `untrusted`.",
    r"rejected: ": "Remove or narrow the `forbidden` rule in Codex's `.rules` files, or launch with `--ignore-rules`.",
    r"unsupported call": "Turn Codex's shell tool on: `features.shell_tool` and `features.unified_exec`.",
}


class CodexScript(Script):
    wire = Responses()

    def __init__(self, stage: Stage, worker: Worker, policy: Policy, root: Path) -> None:
        assert worker.rehearsed
        self._stage, self._worker, self._policy, self._root = stage, worker, policy, root
        self._arguments = worker.rehearsed.arguments

    def start(self) -> Start:
        self._require_rehearsable()
        # The name is new each time, so no configuration can add a key or a header to this provider.
        name = f"preflight-{token()}"
        settings = self._settings(name)
        self._require_pin(name, settings)
        settings[f"model_providers.{name}.name"] = "Preflight"
        settings[f"model_providers.{name}.base_url"] = self._stage.url
        settings[f"model_providers.{name}.stream_idle_timeout_ms"] = _A_DAY_IN_MS
        return Start([*self._arguments, *_flags(settings), "--", self._stage.prompt])

    def begin(self, request: Request) -> None:
        if found := re.search(r"/(\d\S*)", request.headers.get("user-agent", "")):
            self.version = shown(found[1])
        with suppress(ValueError):
            sandbox = dig(json.loads(request.headers.get("x-codex-turn-metadata", "")), str, "sandbox")
            if self._policy.has_os_sandbox and sandbox == "none":
                raise BlockedError(
                    f"the launch asks for the sandbox {shown(self._policy.name)}, but Codex runs with none",
                    "Look for what overrides it, such as a script around Codex or its managed configuration.",
                )

    def run(self, line: str, seconds: float) -> Answer:
        (answer,) = self._stage.ask(Call("exec_command", {"cmd": line, "yield_time_ms": 30_000}))
        text = answer.text
        while running := re.search(r"running with session ID (\d+)", answer.text.partition("\nOutput:")[0]):
            poll = {"session_id": int(running[1]), "chars": "", "yield_time_ms": 30_000}
            (answer,) = self._stage.ask(Call("write_stdin", poll))
            text += answer.text.partition("\nOutput:\n")[2]
        return answer.but(text=text)

    def read(self, paths: Sequence[Path]) -> Iterator[str | None]:
        """Codex has a tool for images, and reads all else through its shell."""
        for path in paths:
            try:
                yield self._view(path) if path.suffix.lower() in _IMAGES else self._cat(path)
            except BlockedError as error:
                yield f"{error.blocker.reason}. {error.blocker.recovery}"

    def create(self, path: Path, content: str) -> Answer:
        """Codex takes this command for a call of its editing tool, also with a model that is not offered one."""
        patch = f"*** Begin Patch\n*** Add File: {path}\n+{content}*** End Patch"
        return self.run(f"apply_patch <<'END'\n{patch}\nEND", 0)

    def refusal(self, answer: Answer, line: str | None) -> Blocker:
        header, has_run, output = answer.text.partition("Output:\n")
        if line is None:
            return Blocker(
                reason=f"Codex said {quoted(output or header)}",
                recovery="Launch with `--sandbox workspace-write`, in a project that is not marked `untrusted`. "
                "Codex never edits in .git or .codex.",
            )
        if has_run and "exited with code 0" in header:
            return Blocker(
                reason="Codex ran the command without Preflight's start-up hook, so nothing shows where or how it ran",
                recovery="A rehearsal needs bash as the account's login shell, start-up files that don't `exec` "
                f"another shell, and a sandbox that can read the state folder. {_USE_HELPER}",
            )
        advice = next((text for pattern, text in _REFUSALS.items() if re.search(pattern, header)), "")
        return Blocker(
            reason=f"Codex did not run it, and said {quoted(output or header)}",
            recovery=advice or "Make `codex sandbox -- true` work with the launch's flags.",
        )

    def start_failure(self, output: str) -> str:
        errors = [line for line in output.splitlines() if re.match(r"(?i)error\b", line)]
        return errors[0] if errors else Script.start_failure(self, output)

    def is_aside(self, request: Request) -> bool:
        return "x-openai-subagent" in request.headers

    def _require_rehearsable(self) -> None:
        if not {"exec", "e"} & set(self._arguments) or set(THREAD_COMMANDS) & set(self._arguments):
            raise BlockedError(
                "only a fresh, unattended run of Codex can be rehearsed", f"Launch `codex exec PROMPT`. {_USE_HELPER}"
            )
        if self._worker.has("--oss", "--local-provider"):
            raise BlockedError(
                "--oss overrides the provider that a rehearsal sets, so it could reach a model",
                f"Name the local provider with `-c model_provider=NAME` instead. {_USE_HELPER}",
            )
        if "model_provider" in self._policy.managed:
            raise BlockedError(
                f"{SYSTEM}/managed_config.toml overrides the provider that a rehearsal sets, so it could reach a model",
                f"Have `model_provider` moved to {SYSTEM}/config.toml. {_USE_HELPER}",
            )

    def _settings(self, provider: str) -> dict[str, object]:
        settings: dict[str, object] = {
            "model_provider": provider,
            # Without these two, Codex refreshes a saved login and fetches plugins with it.
            "cli_auth_credentials_store": "ephemeral",
            "features.plugins": False,
            "notify": [],
            "analytics.enabled": False,
        }
        for name, server in (dig(self._policy.config, dict, "mcp_servers") or {}).items():
            if dig(server, str, "command"):  # a server gets only the variables that its entry names
                settings[f"mcp_servers.{name}.env.PREFLIGHT_REHEARSAL"] = "1"
        return settings | install_hook(self._stage, self._policy.config)

    def _require_pin(self, provider: str, settings: Mapping[str, object]) -> None:
        """Start Codex with our provider selected but not defined, and with no prompt. It must miss that provider."""
        ended = self._stage.consult(Start([*self._arguments, *_flags(settings)]))
        if re.search(rf"provider `?{provider}`? not found", ended.errors):
            return
        if "No prompt provided" in ended.errors:
            raise BlockedError(
                "something overrides the provider that a rehearsal sets, so it could reach a model",
                f"Look for `model_provider` in a script around Codex, or in its managed configuration. {_USE_HELPER}",
            )
        what_it_did = "did not start in time" if ended.exit.timed_out else "did not start"
        raise self._stage.blocked(what_it_did, self.start_failure(ended.errors))

    def _view(self, path: Path) -> str | None:
        (answer,) = self._stage.ask(Call("view_image", {"path": str(path)}))
        return None if answer.images else f"Codex said {quoted(answer.text)}"

    def _cat(self, path: Path) -> str | None:
        received = bytearray()
        ending = self._stage.run(Job(["cat", str(path)], self._root, 120), received.extend)
        if ending.code != 0:
            return plain(received.decode(errors="replace")).strip()[-300:] or "the read did not finish"
        return None if received.endswith(path.read_bytes()) else "it got other content"


def _flags(settings: Mapping[str, object]) -> list[str]:
    """These values are the same in JSON and in TOML."""
    pairs = (("-c", f"{key}={json.dumps(value, ensure_ascii=False)}") for key, value in settings.items())
    return ["--ephemeral", *(word for pair in pairs for word in pair)]
