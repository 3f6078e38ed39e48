"""What Copilot CLI is given. Its events tell how its MCP servers fare, and how each call ended."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from preflight_tui.agents.copilot.config import CopilotConfig, read
from preflight_tui.agents.copilot.script import CopilotScript
from preflight_tui.agents.credentials import Layer
from preflight_tui.agents.inventory import Server
from preflight_tui.agents.rehearsal.equipment import Declaration, Equipment, Tool, without_option
from preflight_tui.agents.rehearsal.hooks import Hook
from preflight_tui.agents.rehearsal.program import Start
from preflight_tui.agents.rehearsal.wires import Answer
from preflight_tui.common.blockers import BlockedError, Blocker, Kind
from preflight_tui.common.nested import dig
from preflight_tui.common.text import listed, quoted, shown

_EDITING = ("apply_patch", "create", "edit")
_TRUST_FIX = (
    "Put `--trust-folder` before `-p` in the role's command, or start `copilot` here once and trust the folder."
)
_SECONDS_FOR_SERVERS = 60
_SECONDS_TO_PRINT = 10


class CopilotEquipment(Equipment[CopilotScript, CopilotConfig]):
    name_format = "{server}-{tool}"
    replaced_in_names = (r"[^A-Za-z0-9_-]", "-")
    guard_events = ("preToolUse", "preMcpToolCall")
    skill_tool = "skill"
    instructions_advice = "Launch without `--no-custom-instructions`, and see what `copilot instruction list` names."
    skills_advice = (
        "Copilot CLI reads skills/NAME/SKILL.md in .github, .agents and .claude, which must begin with its `name` and "
        "`description`. It hides a skill that has `disable-model-invocation`."
    )

    def server_tables(self) -> Iterator[Layer]:
        return ((path, dig(content, dict, "mcpServers") or {}) for path, content in self.config.servers)

    def revealing(self, start: Start) -> Start:
        if not self.declared:
            return start
        arguments = ["--output-format=json", *without_option(start.arguments, "--output-format", ["text", "json"])]
        limits = (declaration.seconds("timeout", 0.001, default=0) for declaration in self.declared.values())
        return start.but(arguments=arguments, server_seconds=max(_SECONDS_FOR_SERVERS, *limits))

    def server_states(self) -> Iterator[Server]:
        if not self.declared:
            return
        self.session.wait_until(self._are_servers_settled, _SECONDS_FOR_SERVERS + _SECONDS_TO_PRINT)
        for name, report in (dict.fromkeys(self.declared) | self._server_reports()).items():
            yield self._server(self.declared.get(name) or Declaration(name, {}, None, False), report)

    def absent_tool(self, tool: Tool) -> Blocker | None:
        if tool.server or not tool.name.startswith("web_"):
            return None
        reason = f"a rehearsal can't see {tool}, since it runs Copilot CLI offline"
        return Blocker(Kind.UNPROVABLE, reason, "Take it out of `needs`.")

    def tool_refusal(self, tool: Tool) -> Blocker | None:
        if tool == Tool("", "bash"):
            return self.only_a_call_can_tell(tool, "it depends on the line", "Name the lines in `needs.commands`.")
        if not tool.server and tool.name not in _EDITING:
            return None
        rule = self._rule_for(tool)
        if denying := self._rules_for(tool, "--deny-tool"):
            reason = f"Copilot CLI's rule {shown(denying[0])} denies {tool}"
            return Blocker(Kind.TOOL_REFUSED, reason, "Take it out of `--deny-tool`. An allow rule can't outrank it.")
        allows_all = self.config.worker.has("--allow-all-tools", "--allow-all")
        if allows_all or self.config.variable("COPILOT_ALLOW_ALL") == "true" or self._rules_for(tool, "--allow-tool"):
            return None
        if not tool.server:
            return self.would_ask(tool, _allow(rule), rule)
        return self.only_a_call_can_tell(tool, "it asks, unless the server marks it as read-only", _allow(rule), rule)

    def call(self, tool: Tool, arguments: Mapping[str, Any]) -> Answer:
        answer = super().call(tool, arguments)
        self.session.wait_until(lambda: bool(self._ending_of(answer)), _SECONDS_TO_PRINT)
        return answer.but(is_error=not dig(self._ending_of(answer), bool, "success"))

    def refused_call(self, tool: Tool, answer: Answer) -> Blocker | None:
        if dig(self._ending_of(answer), str, "error", "code") != "denied":
            return None
        reason, rule = f"Copilot CLI did not call it, and said {quoted(answer.text)}", self._rule_for(tool)
        if "no interactive user response" in answer.text:
            return Blocker(Kind.TOOL_REFUSED, reason, _allow(rule), subjects=(rule,))
        return Blocker(Kind.TOOL_REFUSED, reason, "Look at `--deny-tool`, its hooks and its managed settings.")

    def skills(self) -> list[str]:
        return self.listed_skills()

    def skill_refusal(self, name: str) -> Blocker | None:
        if self.skill_tool in self.tool_names():
            return None
        recovery = "See `--available-tools`, `--excluded-tools` and `--agent`."
        return Blocker(Kind.TOOL_REFUSED, "Copilot CLI does not offer its tool for skills", recovery)

    def hooks(self) -> list[Hook]:
        """It lists each hook by its file, which has the command."""
        hooks = []
        for entry in self.script.listed_hooks:
            event, source = entry["hookType"], self.script.source_of(entry)
            hooks += [hook for hook in self._hooks_in(source) if hook.event == event] or [
                Hook(event, source, is_command=False)
            ]
        return list(dict.fromkeys(hooks))

    def notices(self) -> Iterator[str]:
        yield from (self.reported(dig(data, str, "message") or "") for data in self._events("session.warning"))
        yield from map(self.reported, re.findall(r"(?m)^(?:Warning:|!) +(.*)", self.session.errors()))
        files = sorted(self.config.project.repository.top.glob(".github/hooks/*.json"))
        in_force = self.hooks()
        if names := [hook.brief for path in files for hook in self._hooks_in(str(path)) if hook not in in_force]:
            yield f"Copilot CLI skips the hook {listed(names)}, as in any folder that it does not trust. {_TRUST_FIX}"

    def personal_instructions(self) -> list[Path]:
        return [self.config.home / "copilot-instructions.md"]

    def model(self) -> str:
        return self.config.model or "your account's default"

    def _are_servers_settled(self) -> bool:
        """It does not wait for a server whose tools it remembers from an earlier run."""
        is_pending = any(report.get("status") == "pending" for report in self._server_reports().values())
        return bool(self._events("session.tools_updated")) and not is_pending

    def _server_reports(self) -> dict[str, dict[str, Any]]:
        """The latest of each, by name."""
        loaded = (report for data in self._events("session.mcp_servers_loaded") for report in data["servers"])
        changes = self._events("session.mcp_server_status_changed")
        return {report["name"]: report for report in loaded} | {report["serverName"]: report for report in changes}

    def _server(self, declaration: Declaration, report: object) -> Server:
        name = declaration.name
        match dig(report, str, "status"):
            case "connected":
                return Server(name, "started")
            case "disabled":
                return self.turned_off(name, "`--disable-mcp-server` or a setting")
            case "needs-auth":
                return self.behind_a_login(name)
            case None:
                return self.skipped(name, "it does not trust the folder, or refuses the server's entry", _TRUST_FIX)
            case status:
                return declaration.failed(dig(report, str, "error") or f"it is still {status}")

    def _rules_for(self, tool: Tool, flag: str) -> list[str]:
        rules = (rule.strip() for value in self.config.worker.values(flag) for rule in value.split(","))
        return [rule for rule in rules if rule in (tool.server or "write", self._rule_for(tool))]

    def _rule_for(self, tool: Tool) -> str:
        """A rule must spell the tool as Copilot CLI does, and not as the server does."""
        respelled = self.name_of(tool).removeprefix(self.name_of(tool.but(name="")))
        return f"{tool.server}({respelled})" if tool.server else "write"

    def _hooks_in(self, source: str) -> Iterator[Hook]:
        with suppress(BlockedError):
            events = dig(read(self.config.project.repository.top / source), dict, "hooks") or {}
            for event in events:
                for hook in dig(events, list, event) or ():
                    line = dig(hook, str, "bash") or dig(hook, str, "command")
                    starts_in_project = dig(hook, str, "cwd") in (None, ".")
                    yield Hook(event, line or source, dig(hook, str, "matcher") or "", bool(line) and starts_in_project)

    def _events(self, kind: str) -> list[dict[str, Any]]:
        return [dig(event, dict, "data") or {} for event in self.session.events() if dig(event, str, "type") == kind]

    def _ending_of(self, answer: Answer) -> object:
        return next(
            (data for data in self._events("tool.execution_complete") if data.get("toolCallId") == answer.id), None
        )


def _allow(rule: str) -> str:
    return f"Put `--allow-tool '{shown(rule)}'` before `-p` in the role's command."
