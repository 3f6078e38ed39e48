"""OpenCode as a rehearsed launch would find it."""

import os
from collections.abc import Mapping

from preflight_tui.agents.base import Invocation
from preflight_tui.agents.binary import binaries
from preflight_tui.agents.opencode.catalogue import NATIVE
from preflight_tui.agents.opencode.config import START_UP_EDIT, Configuration
from preflight_tui.agents.opencode.credentials import credentials
from preflight_tui.agents.opencode.logins import Logins
from preflight_tui.agents.rehearsal.prober import AgentConfig
from preflight_tui.agents.start_up_files import sourced_by, start_up_files
from preflight_tui.agents.worker import Facts, require_started_in
from preflight_tui.workspace.environment import resolve


class OpenCodeConfig(AgentConfig):
    start_up_edit = START_UP_EDIT

    def __init__(self, invocation: Invocation, environment: Mapping[str, str]) -> None:
        self.invocation = invocation
        self._worker, self._project, self._environment = invocation.worker, invocation.project, environment
        require_started_in(self._project.root, self._worker, "--dir")
        self.configuration = Configuration(self._worker, self._project, environment)
        self.credentials = credentials(invocation, self.configuration, environment)
        self.facts = Facts(role=self._worker.role, provider="opencode", model=self.configuration.model)

    def files(self) -> list[str]:
        root, environment = self._project.root, self._environment
        shell = resolve(self.configuration.shell or "bash", root, environment) or "/bin/sh"
        # OpenCode starts no login shell, so the only files that count are those that every shell reads.
        read = [name for name in start_up_files(shell, environment) if name.endswith("zshenv")]
        read += filter(os.path.isabs, [environment.get("BASH_ENV", "")])
        read += sourced_by(read, environment)
        configured = map(str, self.configuration.files)
        return [*binaries(self._worker, root, environment, NATIVE), *configured, shell, *read]

    def missing_credential(self) -> None:
        """Plugins and OpenCode's catalogue have a say in this, so the script asks OpenCode."""

    def logins(self) -> list[str]:
        return list(Logins(self._environment).kinds())
