"""Gemini CLI as a rehearsed launch would find it."""

import shutil
from collections.abc import Mapping

from preflight_tui.agents.base import Invocation
from preflight_tui.agents.binary import binaries
from preflight_tui.agents.gemini.credentials import credentials, missing_credential
from preflight_tui.agents.gemini.settings import Settings
from preflight_tui.agents.rehearsal.prober import AgentConfig
from preflight_tui.agents.start_up_files import sourced_by
from preflight_tui.agents.worker import Facts
from preflight_tui.common.blockers import Blocker
from preflight_tui.common.nested import dig


class GeminiConfig(AgentConfig):
    def __init__(self, invocation: Invocation, environment: Mapping[str, str]) -> None:
        self.invocation = invocation
        self._worker = worker = invocation.worker
        self._environment = environment
        self.settings = settings = Settings(worker, invocation.project.root, environment)
        self.credentials = credentials(settings, invocation.project)
        self.configured_variables = settings.loaded
        model = worker.last("--model") or settings.variables.get("GEMINI_MODEL")
        self.facts = Facts(
            role=worker.role,
            provider="gemini",
            model=model or dig(settings.effective, str, "model", "name"),
            sandbox=f"{settings.mode}{' with sandbox' if settings.has_sandbox else ''}",
            has_os_sandbox=settings.has_sandbox,
            has_network=True,
        )

    def files(self) -> list[str]:
        """Its shell is `bash -c`, which reads no start-up file but the one in BASH_ENV."""
        root, variables = self.settings.root, self.settings.variables
        names = ["bash", "node", *(["bwrap"] if self.facts.has_os_sandbox else [])]
        programs = (shutil.which(name, path=variables.get("PATH")) for name in names)
        start_up = [str(root / name)] if (name := variables.get("BASH_ENV")) else []
        start_up += sourced_by(start_up, variables)
        own = binaries(self._worker, root, self._environment, [])
        return [*own, *self.settings.files(), *filter(None, programs), *start_up]

    def missing_credential(self) -> Blocker | None:
        return missing_credential(self.settings)
