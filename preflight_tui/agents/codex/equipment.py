"""What Codex is given. It starts its MCP servers in the background, so each is asked for something, which waits."""

import json
import re
import shlex
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from preflight_tui.agents.codex.advice import OUTPUT
from preflight_tui.agents.codex.config import TRUST_FIX, CodexConfig
from preflight_tui.agents.codex.script import CodexScript
from preflight_tui.agents.config_files import read_layer
from preflight_tui.agents.credentials import Layer
from preflight_tui.agents.inventory import Server
from preflight_tui.agents.rehearsal.equipment import Declaration, Equipment, Tool
from preflight_tui.agents.rehearsal.hooks import Hook
from preflight_tui.agents.rehearsal.program import PATIENCE_SECONDS, Start
from preflight_tui.agents.rehearsal.wires import Answer, ToolCall
from preflight_tui.common.blockers import BlockedError, Blocker, Kind
from preflight_tui.common.nested import dig
from preflight_tui.common.text import listed, quoted, shown

_LIST_ALL = "text(JSON.stringify(ALL_TOOLS.map(tool => tool.name)))"
_WOULD_ASK = r"^(?:Wall time.*\n)?(?:Output:\n)?.{0,40}MCP tool call (?:cancelled|requires approval)"
_BY_HOOK = r"blocked by \w+ hook"
_ABOUT_THE_REHEARSAL = r"--dangerously-bypass-hook-trust|Model metadata for|project instruction budget"
"""The first is the operator's own flag, the second follows from the redirect, and the third is told by the file."""
_SECONDS_TO_PRINT = 5


class CodexEquipment(Equipment[CodexScript, CodexConfig]):
    name_format = "mcp__{server}__{tool}"
    replaced_in_names = (r"[^A-Za-z0-9_]", "_")
    guard_events = ("PreToolUse",)
    instructions_advice = (
        "Codex loads 32 KiB in all, unless `-c project_doc_max_bytes=N` gives it more, "
        "and nothing in a project that is marked `untrusted`."
    )
    skills_advice = "Codex reads .agents/skills/NAME/SKILL.md, which must begin with its `name` and `description`."

    def server_tables(self) -> Iterator[Layer]:
        """It passes over the files of a project that it does not trust, so those come first."""
        for path in (folder / ".codex/config.toml" for folder in self.config.project.lineage):
            with suppress(BlockedError):
                yield path, dig(read_layer(path, tomllib.loads), dict, "mcp_servers") or {}
        yield from ((path, dig(layer, dict, "mcp_servers") or {}) for path, layer in self.config.sourced)

    def revealing(self, start: Start) -> Start:
        return start.but(server_seconds=max(map(_limit, self.declared.values()), default=0))

    def server_states(self) -> Iterator[Server]:
        return map(self._server, self.declared.values())

    def tool_names(self) -> list[str]:
        return self._tool_names

    def absent_tool(self, tool: Tool) -> Blocker | None:
        if tool.server or not tool.name.startswith("web"):
            return None
        reason = f"a rehearsal can't see {tool}, since Codex gets its web tools from its provider"
        return Blocker(Kind.UNPROVABLE, reason, "Take it out of `needs`.")

    def tool_refusal(self, tool: Tool) -> Blocker | None:
        if not tool.server:
            if tool.name in ("exec_command", "apply_patch"):
                recovery = "Name the lines in `needs.commands`, and the folders in `edits`."
                return self.only_a_call_can_tell(tool, "it depends on the input", recovery)
            return None
        entry = self._entries[tool.server]
        if self.config.worker.has("--dangerously-bypass-approvals-and-sandbox"):
            return None
        # A tool's own setting goes by the server's spelling. Where Codex has `_`, that may be any sign.
        modes = {
            name: mode
            for name, table in (dig(entry, dict, "tools") or {}).items()
            if self.name_of(tool.but(name=name)) == self.name_of(tool) and (mode := dig(table, str, "approval_mode"))
        }
        is_spelled_surely = "_" not in tool.name
        has_own_mode = is_spelled_surely and tool.name in modes
        possible = {modes[tool.name]} if has_own_mode else {*modes.values(), entry.get("default_tools_approval_mode")}
        if possible == {"approve"}:
            return None
        way_forward = _how_to_allow(tool.server, tool.name if is_spelled_surely else None)
        if possible == {"prompt"}:
            return self.would_ask(tool, *way_forward)
        why = "it does not show how the server spells it" if modes else "it asks, unless the server marks it read-only"
        return self.only_a_call_can_tell(tool, why, *way_forward)

    def call(self, tool: Tool, arguments: Mapping[str, Any]) -> Answer:
        """The model is not told whether the server reported an error, but Codex prints how each call ended."""
        namespace = self._namespace(tool.server)
        before = len(self._endings(tool.server))
        call = ToolCall(self.name_of(tool).removeprefix(f"{namespace}__"), arguments, namespace)
        (answer,) = self.script.ask(call)
        self.session.wait_until(lambda: len(self._endings(tool.server)) > before, _SECONDS_TO_PRINT)
        text = answer.text.partition(OUTPUT)[2] or answer.text
        endings = [ending for _, ending in self._endings(tool.server)[before:]]
        return answer.but(text=text, is_error=endings != ["completed"])

    def refused_call(self, tool: Tool, answer: Answer) -> Blocker | None:
        reason = f"Codex did not call it, and said {quoted(answer.text)}"
        if re.search(_BY_HOOK, answer.text):
            return Blocker(Kind.TOOL_REFUSED, reason, "Change that hook, in Codex's hooks.json or config.toml.")
        if re.search(_WOULD_ASK, answer.text):
            endings = self._endings(tool.server)
            recovery, setting = _how_to_allow(tool.server, endings[-1][0] if endings else tool.name)
            return Blocker(Kind.TOOL_REFUSED, reason, recovery, subjects=(setting,))
        return None

    def skills(self) -> list[str]:
        """A resumed thread also has its earlier lists."""
        listing = self.sent_text.rpartition("<skills_instructions>")[2].partition("</skills_instructions>")[0]
        return re.findall(r"(?m)^- (\S+): .*\(file: ", listing)

    def skill_refusal(self, name: str) -> Blocker | None:
        """The model reads a skill's file through the shell."""
        if "exec_command" in self.tool_names():
            return None
        return Blocker(Kind.TOOL_REFUSED, "Codex has no shell to read a skill with", "Turn `features.shell_tool` on.")

    def hooks(self) -> list[Hook]:
        return self.script.found_hooks.in_force() if self.config.runs_hooks else []

    def notices(self) -> Iterator[str]:
        errors = self.session.errors()
        said = re.findall(r"(?m)^warning: (.*(?:\n  .*)*)|ERROR \S+ (failed to load skill .*)", errors)
        yield from (self.reported(words) for words in map("".join, said) if not re.search(_ABOUT_THE_REHEARSAL, words))
        found = self.script.found_hooks
        if not self.config.runs_hooks and (names := [hook.brief for hook in (*found.in_force(), *found.untrusted())]):
            yield f"Codex skips the hook {listed(names)}, since `features.hooks` is off."
        elif names := [hook.brief for hook in found.untrusted()]:
            yield f"Codex skips the hook {listed(names)} until you trust it. Start `codex` here once, and review it."

    def personal_instructions(self) -> list[Path]:
        return [self.config.home / name for name in self.session.agent.instruction_files(self.config.home)]

    def _server(self, declaration: Declaration) -> Server:
        name = declaration.name
        if self._entries.get(name, declaration.entry).get("enabled") is False:
            return self.turned_off(name, "`enabled = false`")
        if name not in self._entries:
            return self.skipped(name, "it reads a project's own configuration only once that is trusted", TRUST_FIX)
        with self.session.allowing(PATIENCE_SECONDS + _limit(declaration)):
            (answer,) = self.script.ask(ToolCall("list_mcp_resources", {"server": name}))
        if failure := re.search(r"failed to get client: (?:MCP startup failed: )?(.*)", answer.text, re.DOTALL):
            return declaration.failed(re.sub(r"Send message error Transport \[.*?\] error: ", "", failure[1]))
        if re.search(r'resources/list failed for |"resources":', answer.text):  # either way, the server has answered
            return Server(name, "started")
        return Server(name, "unseen", f"Codex said {quoted(answer.text)}", "See what `codex mcp list` says of it.")

    @cached_property
    def _tool_names(self) -> list[str]:
        """By its model, Codex lists the tools in a script, finds them by a search, or offers them all at once."""
        at_once = super().tool_names()
        if "exec" in at_once:
            (answer,) = self.script.ask(ToolCall("exec", _LIST_ALL))
            return [*at_once, *re.findall(r'"(\w+)"', answer.text)]
        if "tool_search" in at_once and self.declared:
            searches = ({"query": f"{name} {self._namespace(name)}", "limit": 1000} for name in self.declared)
            self.script.ask(*(ToolCall("tool_search", search) for search in searches))
        body = self.session.latest_request.body
        groups = [group for holder in (body, *body["input"]) for group in holder.get("tools") or ()]
        return [name for group in groups for name in _names_in(group)]

    @property
    def _entries(self) -> dict[str, Any]:
        """The servers as Codex has them, without what a project that it does not trust says."""
        return dig(self.config.effective, dict, "mcp_servers") or {}

    def _namespace(self, server: str) -> str:
        return self.name_of(Tool(server, "")).removesuffix("__")

    def _endings(self, server: str) -> list[tuple[str, str]]:
        """Each call so far: the tool as the server spells it, and how it ended."""
        pattern = rf"(?m)^mcp: {re.escape(server)}/(?!list_mcp_resources )(.*) \((completed|failed)\)$"
        return re.findall(pattern, self.session.errors())


def _names_in(group: Mapping[str, Any]) -> list[str]:
    """A tool, or a namespace of them."""
    name = group.get("name") or group["type"]
    prefix = f"{name}__" if name.startswith("mcp__") else ""
    return [prefix + tool["name"] for tool in group.get("tools") or ()] or [name]


def _limit(declaration: Declaration) -> float:
    return declaration.seconds("startup_timeout_sec", 1, default=30)


def _how_to_allow(server: str, tool: str | None) -> tuple[str, str]:
    """The advice and its setting, for one tool or for all of a server's."""
    keys = ["mcp_servers", server, *(["tools", tool, "approval_mode"] if tool else ["default_tools_approval_mode"])]
    value = '"approve"'
    while any("." in key for key in keys):  # an override can spell such a key only inside a table
        value = f"{{{json.dumps(keys.pop())}={value}}}"
    setting = f"{'.'.join(keys)}={value}"
    return f"Add `-c {shown(shlex.quote(setting))}` to the role's command.", setting
