"""Codex as a rehearsed launch would find it."""

from collections.abc import Mapping

from preflight_tui.agents.base import Invocation, Job
from preflight_tui.agents.binary import binaries
from preflight_tui.agents.codex.login import missing_login
from preflight_tui.agents.codex.policy import NATIVE, Policy
from preflight_tui.agents.codex.shell import login_shell
from preflight_tui.agents.rehearsal.prober import AgentConfig
from preflight_tui.agents.start_up_files import start_up_files
from preflight_tui.agents.worker import Facts, require_started_in
from preflight_tui.common.blockers import Blocker
from preflight_tui.common.nested import dig
from preflight_tui.common.status import Hint
from preflight_tui.common.text import shown
from preflight_tui.process.command import Command


class CodexConfig(AgentConfig):
    def __init__(self, invocation: Invocation, environment: Mapping[str, str]) -> None:
        self.invocation, self._environment = invocation, environment
        self._worker = worker = invocation.worker
        require_started_in(invocation.project.root, worker, "--cd")
        self.policy = policy = Policy(worker, invocation.project, environment)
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
            *binaries(self._worker, self.invocation.project.root, self._environment, NATIVE),
            *map(str, [*self.policy.files, *self.policy.hook_files, self.policy.home / ".env"]),
            *start_up_files(login_shell(), self._environment),
        ]

    def missing_credential(self) -> Blocker | None:
        return missing_login(self.policy, self.invocation, self._environment)

    def setting_behind(self, name: str) -> Hint | None:
        policy = dig(self.policy.config, dict, "shell_environment_policy") or {}
        if dig(policy, str, "set", name) is not None:
            return Hint(
                cause=f"Codex's `shell_environment_policy.set` replaces {shown(name)}, and expands no variable in it.",
                fix="Correct or remove that entry.",
            )
        if name == "PATH" and self.policy.config.get("allow_login_shell") is not False:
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

    def by_hand(self, job: Job) -> Command:
        from preflight_tui.agents.codex.helper import CodexHelper

        return CodexHelper(self.invocation.but(worker=self._worker.but(wrapper=()))).by_hand(job)
