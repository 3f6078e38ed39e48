"""How a rehearsal sees what its agent is given: MCP servers, tools, skills, instruction files and hooks.

Each agent's package fills in what is particular to it. `needs` judges what is found.
"""

import re
import shlex
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from preflight_tui.agents.base import AgentConfig
from preflight_tui.agents.credentials import Layer, is_in_repository
from preflight_tui.agents.inventory import Server
from preflight_tui.agents.rehearsal.hooks import Hook
from preflight_tui.agents.rehearsal.program import Start
from preflight_tui.agents.rehearsal.script import Script
from preflight_tui.agents.rehearsal.wires import Answer, Request, ToolCall
from preflight_tui.common.blockers import Blocker, Kind
from preflight_tui.common.nested import dig, texts_in
from preflight_tui.common.record import Record
from preflight_tui.common.text import excerpt, quoted, shown
from preflight_tui.process.redaction import Redactor
from preflight_tui.workspace.typed_secrets import secrets_in_text

USE_A_TOOL_CHECK = "Or prove it with a check that has `tool`, which makes a real call, in the place of this need."


class Declaration(Record):
    """An MCP server as the agent's configuration has it."""

    name: str
    entry: Mapping[str, Any]
    file: Path | None
    """It has none if a flag or a variable declares it."""
    is_the_projects: bool
    place: str = "its configuration"
    """The same for a person."""

    def failed(self, words: str) -> Server:
        """`words` are the agent's own. The entry's command is not repeated, since it may hold a key."""
        step = "Run its command by hand" if self.entry.get("command") else "Try its address and its login"
        recovery = f"{step}, as {self.place} has it. If it is only slow, raise the agent's limit for its start."
        return Server(self.name, "failed", quoted(Redactor(self.secrets).text(words)), recovery)

    @property
    def secrets(self) -> frozenset[str]:
        """Those among its variables, headers, flags and address, which may well be printed as it fails."""
        tables = (dig(self.entry, dict, key) or {} for key in ("env", "environment", "headers", "http_headers"))
        named = [(str(name), str(value)) for table in tables for name, value in table.items()]
        words = [text for _, text in texts_in([self.entry.get(key) for key in ("command", "args", "url", "httpUrl")])]
        return secrets_in_text(shlex.join(words), named)

    def seconds(self, key: str, unit: float, default: float) -> float:
        """Its limit under that key, where `unit` is the seconds that 1 stands for."""
        value = self.entry.get(key)
        return value * unit if isinstance(value, int | float) else default


class Tool(Record):
    """A tool as the operator names it."""

    server: str
    """It is empty for one of the agent's own."""
    name: str

    @classmethod
    def named(cls, text: str) -> "Tool":
        server, _, name = text.rpartition("/")
        return cls(server, name)

    def __str__(self) -> str:
        return shown(f"{self.server}/{self.name}" if self.server else self.name)


AnyScript = TypeVar("AnyScript", bound=Script)
AnyConfig = TypeVar("AnyConfig", bound=AgentConfig)


class Equipment(ABC, Generic[AnyScript, AnyConfig]):
    """Call `revealing` before the agent starts, and `begin` with its first request, before all else."""

    name_format: ClassVar[str]
    """How the agent names an MCP tool, from its `server` and its `tool`."""
    replaced_in_names: ClassVar[tuple[str, str]] = (r"[^A-Za-z0-9_-]", "_")
    """The characters that it does not allow there, and what it puts for each."""
    guard_events: ClassVar[Sequence[str]]
    """The events at which a hook can refuse a call."""
    guard_advice: ClassVar[str] = "Narrow that hook's matcher"
    skill_tool: ClassVar[str] = ""
    """The tool that loads a skill, if it has one."""
    hooks_follow_the_shell: ClassVar[bool] = False
    """Whether its hooks start in the folder that its shell has moved to."""
    instructions_advice: ClassVar[str]
    """What has it drop or cut an instruction file."""
    skills_advice: ClassVar[str]
    """Where it looks for skills."""
    request: Request

    def __init__(self, script: AnyScript, config: AnyConfig) -> None:
        self.script, self.config, self.session = script, config, script.session
        self.title = script.session.agent.title

    # What each agent supplies

    @abstractmethod
    def server_tables(self) -> Iterable[Layer]:
        """Each table of MCP servers by name, with its file. A later entry outranks an earlier one."""

    @abstractmethod
    def revealing(self, start: Start) -> Start:
        """The start, changed so that the agent waits for its servers and tells how they fare. It permits no more."""

    @abstractmethod
    def server_states(self) -> Iterable[Server]:
        """Each declared server, and any other that the agent has tried. `servers` adds their tools."""

    @abstractmethod
    def tool_refusal(self, tool: Tool) -> Blocker | None:
        """Why a call of an offered tool would be refused, or why only a real one can tell. Hooks are left aside."""

    @abstractmethod
    def skills(self) -> list[str]:
        """The names of those that the model is told of."""

    @abstractmethod
    def skill_refusal(self, name: str) -> Blocker | None:
        """Why the model could not use a skill that it is told of."""

    @abstractmethod
    def hooks(self) -> list[Hook]:
        """Those that the real launch would run, at any event."""

    @abstractmethod
    def notices(self) -> Iterable[str]:
        """Warnings: what the agent has reported as it started, and each hook that it silently skips."""

    def tool_names(self) -> list[str]:
        """Every tool that the model is offered, at once or deferred, as the agent names it."""
        return self.script.wire.tools(self.request)

    def absent_tool(self, tool: Tool) -> Blocker | None:
        """Why a tool is not offered, if more is known than that no tool has its name."""
        return None

    def call(self, tool: Tool, arguments: Mapping[str, Any]) -> Answer:
        """Have the agent call an MCP tool. The answer is an error if it was refused, or if the server reported one."""
        return self.script.ask(ToolCall(self.name_of(tool), arguments))[0]

    def refused_call(self, tool: Tool, answer: Answer) -> Blocker | None:
        """For an answer that is an error. It is None if the call reached the server."""
        return None

    def configured_instructions(self) -> list[Path]:
        """The project's instruction files that it should load, beyond the usual ones."""
        return []

    def personal_instructions(self) -> list[Path]:
        """Where it looks for the user's own."""
        return []

    def model(self) -> str:
        return dig(self.request.body, str, "model") or ""

    # What is the same for every agent

    def begin(self, request: Request) -> None:
        self.request = request

    @cached_property
    def sent_text(self) -> str:
        """All that the model is told in the first request."""
        return "\n".join(text for _, text in texts_in(self.request.body))

    @cached_property
    def declared(self) -> dict[str, Declaration]:
        found: dict[str, Declaration] = {}
        for path, table in self.server_tables():
            for name, entry in table.items():
                is_the_projects = (
                    not path or is_in_repository(self.config.project, path) or self._is_named_by_a_flag(path)
                )
                earlier = found[name].entry if name in found else {}
                found[name] = Declaration(
                    name,
                    {**earlier, **(dig(entry, dict) or {})},
                    path,
                    is_the_projects,
                    self.config.name_of(path) if path else "the launch",
                )
        return found

    @cached_property
    def servers(self) -> dict[str, Server]:
        states = {server.name: server for server in self.server_states()}
        offered = self.offered(states) if states else []
        return {
            name: server.but(
                tools=tuple(tool.name for tool in offered if tool.server == name),
                is_the_projects=name in self.declared and self.declared[name].is_the_projects,
            )
            for name, server in states.items()
        }

    def offered(self, servers: Iterable[str]) -> list[Tool]:
        """One server's name may begin with another's, so the longest that fits is taken."""
        prefixes = {self.name_of(Tool(server, "")): server for server in sorted(servers, key=len, reverse=True)}
        tools = []
        for name in dict.fromkeys(self.tool_names()):
            prefix = next((prefix for prefix in prefixes if name.startswith(prefix)), "")
            tools.append(Tool(prefixes.get(prefix, ""), name.removeprefix(prefix)))
        return tools

    def tool_named(self, text: str) -> Tool:
        """The agent joins a server's name to a tool's, so a name from a transcript may be split wrongly."""
        tool = Tool.named(text)
        if tool.server and tool.server not in self.servers:
            for server in sorted(self.servers, key=len, reverse=True):
                if self.name_of(tool).startswith(prefix := self.name_of(Tool(server, ""))):
                    return Tool(server, self.name_of(tool).removeprefix(prefix))
        return tool

    def name_of(self, tool: Tool) -> str:
        if not tool.server:
            return tool.name
        pattern, replacement = self.replaced_in_names
        return re.sub(pattern, replacement, self.name_format.format(server=tool.server, tool=tool.name))

    def guards_of(self, tool: Tool) -> list[Hook]:
        return [hook for hook in self.hooks() if hook.event in self.guard_events and hook.matches([self.name_of(tool)])]

    def listed_skills(self) -> list[str]:
        """For an agent that lists them in the usual tags."""
        return re.findall(r"<skill>\s*<name>(.*?)</name>", self.sent_text)

    def skipped(self, name: str, cause: str, recovery: str) -> Server:
        return Server(name, "skipped", cause, recovery)

    def turned_off(self, name: str, where: str) -> Server:
        return Server(name, "skipped", f"{where} turns it off", "Turn it on there.", is_turned_off=True)

    def behind_a_login(self, name: str) -> Server:
        recovery = f"Start {self.title} by hand to see that it connects, and take it out of `needs`."
        return Server(name, "unseen", "it needs a login, which a rehearsal hides", recovery)

    def would_ask(self, what: Tool | str, recovery: str, rule: str) -> Blocker:
        reason = f"{self.title} would stop and ask before it uses {what}"
        return Blocker(Kind.TOOL_REFUSED, reason, recovery, subjects=(rule,) if rule else ())

    def only_a_call_can_tell(self, tool: Tool, why: str, recovery: str, rule: str = "") -> Blocker:
        reason = f"only a real call can tell whether {self.title} allows {tool}: {why}"
        recovery = f"{recovery} {USE_A_TOOL_CHECK}" if tool.server else recovery
        return Blocker(Kind.UNPROVABLE, reason, recovery, subjects=(rule,) if rule else ())

    def reported(self, words: str) -> str:
        return f"{self.title} reports: {excerpt(words)}"

    def _is_named_by_a_flag(self, path: Path) -> bool:
        return any(self.config.root / value.removeprefix("@") == path for _, value in self.config.worker.options)


def without_option(arguments: Sequence[str], flag: str, values: Sequence[str]) -> list[str]:
    """The arguments without that flag, where it has one of those values. With any other, the agent must refuse it."""
    kept: list[str] = []
    for argument in arguments:
        if kept[-1:] == [flag] and argument in values:
            kept.pop()
        elif argument not in (f"{flag}={value}" for value in values):
            kept.append(argument)
    return kept
