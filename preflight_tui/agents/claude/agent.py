"""Claude Code as a rehearsed launch would find it."""

import os
import shutil
from collections.abc import Mapping

from preflight_tui.agents.base import Invocation
from preflight_tui.agents.binary import binaries
from preflight_tui.agents.claude import PROMPT_FILES
from preflight_tui.agents.claude.credentials import credentials, missing_credential
from preflight_tui.agents.claude.settings import Settings, variables_in
from preflight_tui.agents.rehearsal.prober import AgentConfig
from preflight_tui.agents.start_up_files import start_up_files
from preflight_tui.agents.worker import Facts
from preflight_tui.common.blockers import Blocker
from preflight_tui.common.files import digest
from preflight_tui.common.nested import dig
from preflight_tui.common.status import Hint
from preflight_tui.common.text import shown

_SANDBOX_PROGRAMS = ("bwrap", "socat")


class ClaudeConfig(AgentConfig):
    def __init__(self, invocation: Invocation, environment: Mapping[str, str]) -> None:
        self.invocation = invocation
        self._worker = worker = invocation.worker
        self._environment, self._root = environment, invocation.project.root
        self.settings = settings = Settings(worker, invocation.project, environment)
        self.credentials = credentials(settings, invocation, environment)
        self.configured_variables = variables_in(settings.effective)
        self.traits = {".claude.json": digest(settings.bearing_state())}
        has_sandbox = bool(dig(settings.effective, bool, "sandbox", "enabled"))
        model = worker.last("--model") or settings.variables.get("ANTHROPIC_MODEL")
        self.facts = Facts(
            role=worker.role,
            provider="claude",
            model=model or dig(settings.effective, str, "model"),
            sandbox=f"{settings.mode}{' with sandbox' if has_sandbox else ''}",
            has_os_sandbox=has_sandbox,
            has_network=True,
        )

    def files(self) -> list[str]:
        tools = map(self._find, _SANDBOX_PROGRAMS if self.facts.has_os_sandbox else ())
        prompts = (str(self._root / name) for flag in PROMPT_FILES for name in self._worker.values(flag))
        return [
            *binaries(self._worker, self._root, self._environment, ["bin/claude.exe"]),
            *self.settings.files(),
            *start_up_files(self._shell(), self.settings.variables),
            *filter(None, tools),
            *prompts,
        ]

    def missing_credential(self) -> Blocker | None:
        return missing_credential(self.settings, self.invocation)

    def setting_behind(self, name: str) -> Hint | None:
        for path, content in reversed(self.settings.layers):
            if (value := variables_in(content).get(name)) is not None:
                cause = f"`env` in {shown(str(path or '--settings'))} replaces {shown(name)}"
                if "$" in value:
                    fix = "Write the whole value there, or remove that entry and export it where you run Preflight."
                    return Hint(cause=f"{cause}, and a variable in its value is not expanded.", fix=fix)
                return Hint(cause=f"{cause}.", fix="Correct or remove that entry.")
        return None

    def _shell(self) -> str:
        """Claude Code uses only bash or zsh, and prefers zsh if it is told of neither."""
        named = (self.settings.variables.get(name, "") for name in ("CLAUDE_CODE_SHELL", "SHELL"))
        shell = next((path for path in named if os.path.basename(path) in ("bash", "zsh")), None)
        return shell or self._find("zsh") or self._find("bash") or "/bin/bash"

    def _find(self, program: str) -> str | None:
        return shutil.which(program, path=os.defpath + os.pathsep + self._environment.get("PATH", ""))
