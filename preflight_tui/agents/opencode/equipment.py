"""What OpenCode is given. It waits for its MCP servers, logs those that fail, and prints how each call ended."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from preflight_tui.agents.credentials import Layer
from preflight_tui.agents.inventory import Server
from preflight_tui.agents.opencode.advice import BY_RULE
from preflight_tui.agents.opencode.config import OpenCodeConfig
from preflight_tui.agents.opencode.script import OpenCodeScript
from preflight_tui.agents.rehearsal.equipment import Declaration, Equipment, Tool, without_option
from preflight_tui.agents.rehearsal.hooks import Hook
from preflight_tui.agents.rehearsal.program import Start
from preflight_tui.agents.rehearsal.wires import Answer
from preflight_tui.common.blockers import Blocker, Kind
from preflight_tui.common.nested import dig, merged
from preflight_tui.common.text import quoted

_SECONDS_TO_PRINT = 10


class OpenCodeEquipment(Equipment[OpenCodeScript, OpenCodeConfig]):
    name_format = "{server}_{tool}"
    guard_events = ("plugin",)
    guard_advice = "Launch with `--pure`, which loads no plugin"
    skill_tool = "skill"
    instructions_advice = "Name it under `instructions` in opencode.json."
    skills_advice = (
        "OpenCode reads skills/NAME/SKILL.md in .opencode, .agents and .claude, which must begin with its `name` and "
        "`description`. It hides a skill that `permission.skill` denies."
    )

    def server_tables(self) -> Iterator[Layer]:
        return ((path, dig(content, dict, "mcp") or {}) for path, content in self.config.layers())

    def revealing(self, start: Start) -> Start:
        if not self.declared:
            return start
        arguments = without_option(start.arguments, "--format", ["default", "json"])
        place = arguments.index("run") + 1
        arguments[place:place] = ["--format=json", "--print-logs"]
        seconds = max(declaration.seconds("timeout", 0.001, default=30) for declaration in self.declared.values())
        return start.but(arguments=arguments, server_seconds=2 * seconds)  # it has that long again to list the tools

    def server_states(self) -> Iterator[Server]:
        serving = {tool.server for tool in self.offered(self.declared)}
        for name, declaration in self.declared.items():
            yield Server(name, "started") if name in serving else self._without_tools(declaration)

    def absent_tool(self, tool: Tool) -> Blocker | None:
        return self._refusal(tool, "*") if tool.server else None

    def tool_refusal(self, tool: Tool) -> Blocker | None:
        return self._refusal(tool, "*")

    def call(self, tool: Tool, arguments: Mapping[str, Any]) -> Answer:
        answer = super().call(tool, arguments)
        self.session.wait_until(lambda: bool(self._status_of(answer)), _SECONDS_TO_PRINT)
        return answer.but(is_error=self._status_of(answer) != "completed")

    def refused_call(self, tool: Tool, answer: Answer) -> Blocker | None:
        if not re.search(BY_RULE, answer.text):
            return None
        reason = f"OpenCode did not call it, and said {quoted(answer.text)}"
        return self._refusal(tool, "*") or Blocker(Kind.TOOL_REFUSED, reason, "Look at `permission` in opencode.json.")

    def skills(self) -> list[str]:
        return self.listed_skills()

    def skill_refusal(self, name: str) -> Blocker | None:
        return self._refusal(Tool("", self.skill_tool), name)

    def hooks(self) -> list[Hook]:
        """What a plugin does is not known, so each counts as a guard of every tool."""
        return [Hook("plugin", name.removeprefix("plugin: "), is_command=False) for name in self.script.hooks]

    def notices(self) -> Iterator[str]:
        if self.script.is_pure and self.config.has_plugins:
            yield "OpenCode skips your plugins, and any guard among them, since it runs with `--pure` or OPENCODE_PURE."

    def configured_instructions(self) -> list[Path]:
        """A pattern may match nothing, and a URL is not the project's."""
        names = dig(merged(content for _, content in self.config.layers()), list, "instructions") or ()
        return [self.config.root / str(name) for name in names if not re.search(r"[*?{\[]|://|^~", str(name))]

    def personal_instructions(self) -> list[Path]:
        return [
            Path(self.config.environment.get("XDG_CONFIG_HOME") or self.config.user_home / ".config")
            / "opencode/AGENTS.md"
        ]

    def model(self) -> str:
        model = self.script.survey.model
        return f"{model.provider}/{model.id}"

    def _without_tools(self, declaration: Declaration) -> Server:
        name = declaration.name
        if declaration.entry.get("enabled") is False:
            return self.turned_off(name, '`"enabled": false`')
        pattern = rf'message="server unavailable" key="?{re.escape(name)}"? .*status=(\w+)'
        if not (logged := re.search(pattern, self.session.errors())):
            recovery = "If it has tools, look for a rule under `permission` or `tools` that denies them."
            return Server(name, "unseen", "OpenCode offers the model no tool of it, and reports no failure", recovery)
        return self.behind_a_login(name) if logged[1].startswith("needs_") else declaration.failed("server unavailable")

    def _refusal(self, tool: Tool, subject: str) -> Blocker | None:
        permission = "edit" if self.name_of(tool) in ("write", "apply_patch") else self.name_of(tool)
        error = self.script.survey.policy.refusal(permission, subject, asks_allowed=self.config.worker.has("--auto"))
        return error.blocker.but(kind=Kind.TOOL_REFUSED, subjects=(f"{permission} {subject}",)) if error else None

    def _status_of(self, answer: Answer) -> str | None:
        own = (event for event in self.session.events() if dig(event, str, "part", "callID") == answer.id)
        return dig(next(own, None), str, "part", "state", "status")
