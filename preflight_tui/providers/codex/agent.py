"""Codex as a rehearsed launch would find it."""

import os
import pwd
from collections.abc import Mapping
from typing import TYPE_CHECKING

from preflight_tui.common.nested import dig
from preflight_tui.common.status import Blocker
from preflight_tui.common.text import shown
from preflight_tui.process.command import Command
from preflight_tui.providers.binary import binaries
from preflight_tui.providers.codex.policy import NATIVE, Policy
from preflight_tui.providers.protocol import Invocation, Job
from preflight_tui.providers.rehearsal.agent import Agent, Script
from preflight_tui.providers.rehearsal.shells import start_up_files
from preflight_tui.providers.requirements import require_started_in
from preflight_tui.providers.worker import Facts

if TYPE_CHECKING:
    from preflight_tui.providers.rehearsal.stage import Stage


class CodexAgent(Agent):
    def __init__(self, invocation: Invocation, environment: Mapping[str, str]) -> None:
        self._invocation, self._environment = invocation, environment
        self._worker = worker = invocation.worker
        require_started_in(invocation.project.root, worker, "--cd")
        self._policy = policy = Policy(worker, invocation.project, environment)
        self.credentials = policy.credentials
        self.facts = Facts(
            role=worker.role,
            provider="codex",
            model=policy.model,
            sandbox=policy.name,
            has_os_sandbox=policy.has_os_sandbox,
            has_network=policy.has_network,
        )

    def files(self) -> list[str]:
        return [
            *binaries(self._worker, self._invocation.project.root, self._environment, NATIVE),
            *map(str, [*self._policy.files, *self._policy.hook_files, self._policy.home / ".env"]),
            *start_up_files(login_shell(), self._environment),
        ]

    def missing_credential(self) -> Blocker | None:
        config = self._policy.config
        name = dig(config, str, "model_provider") or "openai"
        provider = dig(config, dict, "model_providers", name) or {}
        if variable := dig(provider, str, "env_key"):
            if self._has(variable):
                return None
            return Blocker(
                reason=f"Codex would find no key for its provider {shown(name)}: {shown(variable)} is not set",
                recovery=f"Export {shown(variable)} where you run Preflight.",
            )
        if name != "openai" and not provider.get("requires_openai_auth"):
            return None
        # A keyring can't be looked into without unlocking it, so it is taken to hold a login.
        has_keyring = dig(config, str, "cli_auth_credentials_store") in ("keyring", "auto")
        has_login = has_keyring or (self._policy.home / "auth.json").is_file()
        if has_login or self._has("CODEX_API_KEY") or self._has("CODEX_ACCESS_TOKEN"):
            return None
        return Blocker(
            reason="Codex would find no credential",
            recovery="Run `codex login`, or export CODEX_API_KEY where you run Preflight.",
        )

    def script(self, stage: "Stage") -> Script:
        from preflight_tui.providers.codex.script import CodexScript

        return CodexScript(stage, self._worker, self._policy, self._invocation.project.root)

    def by_hand(self, job: Job) -> Command:
        from preflight_tui.providers.codex.helper import CodexHelper

        return CodexHelper(self._invocation.but(worker=self._worker.but(wrapper=()))).by_hand(job)

    def _has(self, variable: str) -> bool:
        return bool(self._environment.get(variable, "").strip())


def login_shell() -> str:
    """Codex runs commands in the account's shell, whatever SHELL says, and in bash if it does not know that one."""
    try:
        shell = pwd.getpwuid(os.getuid()).pw_shell
    except KeyError:
        shell = ""
    return shell if os.path.basename(shell) in ("bash", "zsh", "sh") else "/bin/bash"
