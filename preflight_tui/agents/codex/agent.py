"""Codex as a rehearsed launch would find it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from preflight_tui.agents.base import Invocation, Job
from preflight_tui.agents.binary import binaries
from preflight_tui.agents.codex.login import missing_login
from preflight_tui.agents.codex.policy import NATIVE, Policy
from preflight_tui.agents.codex.shell import login_shell
from preflight_tui.agents.rehearsal.agent import AgentConfig, Script
from preflight_tui.agents.rehearsal.shells import start_up_files
from preflight_tui.agents.requirements import require_started_in
from preflight_tui.agents.worker import Facts
from preflight_tui.common.blockers import Blocker
from preflight_tui.common.nested import dig
from preflight_tui.common.status import Hint
from preflight_tui.common.text import shown
from preflight_tui.process.command import Command

if TYPE_CHECKING:
    from preflight_tui.agents.rehearsal.stage import Session


class CodexConfig(AgentConfig):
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
        return missing_login(self._policy, self._invocation, self._environment)

    def setting_behind(self, name: str) -> Hint | None:
        policy = dig(self._policy.config, dict, "shell_environment_policy") or {}
        if dig(policy, str, "set", name) is not None:
            return Hint(
                cause=f"Codex's `shell_environment_policy.set` replaces {shown(name)}, and expands no variable in it.",
                fix="Correct or remove that entry.",
            )
        if name == "PATH" and self._policy.config.get("allow_login_shell") is not False:
            return Hint(
                cause="Codex runs commands in a login shell, whose start-up files may set PATH anew.",
                fix="Launch with `-c allow_login_shell=false` to keep your PATH, or set it in your profile.",
            )
        if policy.get("inherit", "all") != "all" or policy.keys() & {"exclude", "include_only", "filters"}:
            return Hint(
                cause="Codex's `shell_environment_policy` filters the variables that a command gets.",
                fix=f"Let {shown(name)} through there.",
            )
        return None

    def script(self, stage: "Session") -> Script:
        from preflight_tui.agents.codex.script import CodexScript

        return CodexScript(stage, self._worker, self._policy, self._invocation.project.root)

    def by_hand(self, job: Job) -> Command:
        from preflight_tui.agents.codex.helper import CodexHelper

        return CodexHelper(self._invocation.but(worker=self._worker.but(wrapper=()))).by_hand(job)
