"""Copilot CLI as a rehearsed launch would find it."""

import os
import shutil
from collections.abc import Mapping

from preflight_tui.agents.base import Invocation
from preflight_tui.agents.binary import binaries
from preflight_tui.agents.copilot.credentials import credentials, missing_credential
from preflight_tui.agents.copilot.settings import STATE, Settings
from preflight_tui.agents.rehearsal.prober import AgentConfig
from preflight_tui.agents.start_up_files import start_up_files
from preflight_tui.agents.worker import Facts
from preflight_tui.common.blockers import Blocker
from preflight_tui.common.files import digest

_NATIVE = ("copilot-*/copilot", "node_modules/@github/copilot-*/copilot")
_SHELLS = ("/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash", "/run/current-system/sw/bin/bash")
_SANDBOX_PROGRAMS = ("bwrap", "slirp4netns")


class CopilotConfig(AgentConfig):
    def __init__(self, invocation: Invocation, environment: Mapping[str, str]) -> None:
        self.invocation = invocation
        self.settings = settings = Settings(invocation.worker, invocation.project, environment)
        self.shell = settings.variable("COPILOT_BASH_PATH") or next(filter(os.path.exists, _SHELLS), "bash")
        self.credentials = credentials(settings, invocation.project)
        self.traits = {STATE: digest(settings.bearing_state()), "updates": digest(self._updates())}
        self.facts = Facts(
            role=invocation.worker.role,
            provider="copilot",
            model=settings.model,
            sandbox="rules with sandbox" if settings.has_sandbox else "rules",
            has_os_sandbox=settings.has_sandbox,
            has_network=True,
        )

    def files(self) -> list[str]:
        settings, environment = self.settings, self.settings.environment
        tools = (shutil.which(name, path=environment.get("PATH")) for name in _SANDBOX_PROGRAMS if settings.has_sandbox)
        return [
            *binaries(settings.worker, settings.root, environment, _NATIVE),
            *settings.files(),
            *start_up_files(self.shell, environment),
            *start_up_files(environment.get("SHELL") or self.shell, environment),
            *filter(None, tools),
        ]

    def missing_credential(self) -> Blocker | None:
        return missing_credential(self.settings, self.invocation)

    def _updates(self) -> list[str]:
        """The program hands over to the newest release in its cache, to which its first start adds its own.

        So only a second release there is a sign of an update.
        """
        settings = self.settings
        cache = settings.root / (settings.variable("XDG_CACHE_HOME") or settings.user_home / ".cache")
        named = filter(None, map(settings.variable, ["COPILOT_PKG_CACHE_HOME", "COPILOT_CACHE_HOME"]))
        folders = [
            *map(settings.root.joinpath, named),
            cache / "copilot",
            settings.user_home / "Library/Caches/copilot",
        ]
        releases = {path.name for folder in [*folders, settings.home] for path in folder.glob("pkg/*/[0-9]*")}
        return sorted(releases) if len(releases) > 1 else []
