"""What Gemini CLI is given. It waits for its MCP servers, and offers only the tools that a rule allows."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from preflight_tui.agents.credentials import Layer
from preflight_tui.agents.gemini.advice import said
from preflight_tui.agents.gemini.config import GeminiConfig
from preflight_tui.agents.gemini.rules import SHELL_TOOL
from preflight_tui.agents.gemini.script import GeminiScript
from preflight_tui.agents.inventory import Server
from preflight_tui.agents.rehearsal.equipment import Declaration, Equipment, Tool
from preflight_tui.agents.rehearsal.hooks import Hook
from preflight_tui.agents.rehearsal.program import Start
from preflight_tui.agents.rehearsal.wires import Answer
from preflight_tui.common.blockers import Blocker, Kind
from preflight_tui.common.nested import dig
from preflight_tui.common.text import listed, shown

_SKILL_TOOL = "activate_skill"
_THAT_ASK = (_SKILL_TOOL, "replace", "web_fetch", "write_file")
_STOCK_WARNINGS = r"color support|True color|--allowed-tools cli argument"


class GeminiEquipment(Equipment[GeminiScript, GeminiConfig]):
    name_format = "mcp_{server}_{tool}"
    replaced_in_names = (r"[^A-Za-z0-9_.:-]", "_")
    guard_events = ("BeforeTool",)
    skill_tool = _SKILL_TOOL
    instructions_advice = "Look at `context.fileName` in its settings, and see that it trusts the folder."
    skills_advice = (
        "Gemini CLI reads skills/NAME/SKILL.md in .gemini and .agents, which must begin with its `name` and "
        "`description`."
    )

    def server_tables(self) -> Iterator[Layer]:
        files = (*self.config.extension_manifests, *self.config.layers)
        return ((path, dig(content, dict, "mcpServers") or {}) for path, content in files)

    def revealing(self, start: Start) -> Start:
        if not self.declared:
            return start
        seconds = max(declaration.seconds("timeout", 0.001, default=600) for declaration in self.declared.values())
        return start.but(arguments=["--debug", *start.arguments], server_seconds=seconds)

    def server_states(self) -> Iterator[Server]:
        return map(self._server, self.declared.values())

    def absent_tool(self, tool: Tool) -> Blocker | None:
        if not tool.server and tool.name not in _THAT_ASK:
            return None
        name = self.name_of(tool)
        return Blocker(
            Kind.TOOL_REFUSED,
            f"Gemini CLI does not offer {tool}: no rule allows it, or there is no such tool",
            f"If the name is right, add `--allowed-tools {shown(name)}` before the command's `-p`.",
            subjects=(name,),
        )

    def tool_refusal(self, tool: Tool) -> Blocker | None:
        if tool == Tool("", SHELL_TOOL):
            return self.only_a_call_can_tell(tool, "it depends on the line", "Name the lines in `needs.commands`.")
        return None

    def call(self, tool: Tool, arguments: Mapping[str, Any]) -> Answer:
        answer = super().call(tool, arguments)
        return answer.but(text=re.sub(r"</?untrusted_context[^>]*>", "", answer.text).strip())

    def refused_call(self, tool: Tool, answer: Answer) -> Blocker | None:
        if not re.search(r"^Tool execution (?:denied|blocked)|requires user confirmation", answer.text):
            return None
        reason = f"Gemini CLI did not call it: {said(answer)}"
        return Blocker(Kind.TOOL_REFUSED, reason, "Look at its policies, and at its BeforeTool hooks.")

    def skills(self) -> list[str]:
        return self.listed_skills()

    def skill_refusal(self, name: str) -> Blocker | None:
        if _SKILL_TOOL in self.tool_names():
            return None
        recovery = f"Add `--allowed-tools {_SKILL_TOOL}` before the command's `-p`."
        return self.would_ask(f"the skill {shown(name)}", recovery, _SKILL_TOOL)

    def hooks(self) -> list[Hook]:
        return [] if self._are_hooks_off else self._configured_hooks()

    def notices(self) -> Iterator[str]:
        warnings = re.findall(r"(?m)^(?:Warning: |(?=Invalid configuration))(.*)", self.session.errors())
        yield from (self.reported(words) for words in warnings if not re.search(_STOCK_WARNINGS, words))
        if self._are_hooks_off and (names := [hook.brief for hook in self._configured_hooks()]):
            yield f"Gemini CLI skips the hook {listed(names)}, since `hooksConfig.enabled` is false."

    def personal_instructions(self) -> list[Path]:
        return [self.config.folder / "GEMINI.md"]

    def model(self) -> str:
        return self.config.facts.model or "auto"

    def _server(self, declaration: Declaration) -> Server:
        name, errors = declaration.name, self.session.errors()
        if failure := re.search(rf"Error .* MCP server '{re.escape(name)}'.*?: (.*?)(?: _?\w*Error: .*)?\n", errors):
            printed = re.findall(rf"\[MCP STDERR \({re.escape(name)}\)\]: +(.*)", errors)
            return declaration.failed(". It printed: ".join([failure[1], *printed[-1:]]))
        if f"Registering notification handlers for server '{name}'" in errors:
            return Server(name, "started")
        if name in (dig(self.config.effective, list, "mcp", "excluded") or ()):
            return self.turned_off(name, "`mcp.excluded`")
        recovery = "Look at `mcp.allowed` and `--allowed-mcp-server-names`, and try `gemini mcp list`."
        return self.skipped(name, "it is turned off, or needs a login", recovery)

    @property
    def _are_hooks_off(self) -> bool:
        return dig(self.config.effective, bool, "hooksConfig", "enabled") is False

    def _configured_hooks(self) -> list[Hook]:
        contents = [content for _, content in self.config.layers]
        for manifest, _ in self.config.extension_manifests:
            with suppress(OSError, ValueError):
                contents.append(json.loads((manifest.parent / "hooks/hooks.json").read_bytes()))
        return [
            Hook(event, dig(hook, str, "command") or "", dig(group, str, "matcher") or "")
            for content in contents
            for event in dig(content, dict, "hooks") or ()
            for group in dig(content, list, "hooks", event) or ()
            for hook in dig(group, list, "hooks") or ()
        ]
