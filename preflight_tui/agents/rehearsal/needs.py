"""Judging what an agent is given: against each need that its role names, by default, and in a tool check."""

import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from difflib import get_close_matches
from functools import cached_property
from typing import Any

from preflight_tui.agents.instructions import SentText
from preflight_tui.agents.inventory import InstructionFile, Server
from preflight_tui.agents.rehearsal.equipment import Equipment, Tool
from preflight_tui.agents.rehearsal.hooks import hook_warning
from preflight_tui.agents.rehearsal.script import Script, asking_for
from preflight_tui.common.blockers import BlockedError, Blocker, Kind
from preflight_tui.common.text import excerpt, listed, quoted, shown
from preflight_tui.manifest.manifest import ToolUse
from preflight_tui.manifest.settings import Need, Needs
from preflight_tui.process.command import Sink

_DROP_THE_NEED = "If the task can do without this line, take it out of the role's `needs.commands`."
_OPT_OUT = "If the task does not need it, list the servers that it does need in the role's `needs.servers`."


class NeedsJudge:
    def __init__(self, equipment: Equipment[Any, Any], needs: Needs) -> None:
        self._equipment, self._needs = equipment, needs
        self._script: Script = equipment.script
        self._title, self._root = equipment.title, equipment.config.root

    # What the role names

    def fault(self, need: Need, sink: Sink) -> Blocker | None:
        """Nothing is run or called. The agent may also raise `BlockedError`."""
        match need.kind:
            case "command":
                return None if need.name in self._permitted_together else self._command_fault(need.name, sink)
            case "server":
                return self._server_fault(need.name)
            case "tool":
                tool = self._equipment.tool_named(need.name)
                return self._absence(tool) or self._equipment.tool_refusal(tool) or self._guard(tool)
            case "instructions":
                return self._instructions_fault(need.name)
            case "skill":
                return self._skill_fault(need.name)

    def _command_fault(self, line: str, sink: Sink) -> Blocker | None:
        try:
            self._script.require_permitted(asking_for(line, self._root), sink)
        except BlockedError as error:
            if error.blocker.kind not in (Kind.COMMAND_REFUSED, Kind.WOULD_ASK):
                raise
            return error.blocker.but(recovery=f"{error.blocker.recovery} {_DROP_THE_NEED}")
        return None

    @cached_property
    def _permitted_together(self) -> list[str]:
        """Where a hook may rewrite a line, each is asked for alone, which shows that. So is any that is refused."""
        equipment, lines = self._equipment, self._needs.commands
        if len(lines) > 1 and not any(hook.event in equipment.guard_events for hook in equipment.hooks()):
            with suppress(BlockedError):
                return self._script.permitted_among(lines, asking_for(lines[0], self._root))
        return []

    def _server_fault(self, name: str) -> Blocker | None:
        servers = self._equipment.servers
        if name in servers:
            return self._blocker_of(servers[name])
        advice = "A rehearsal can't see a server that comes with your login, so leave such a one out of `needs`."
        return _unknown(f"{self._title} has no MCP server", name, servers, advice)

    def _absence(self, tool: Tool) -> Blocker | None:
        equipment = self._equipment
        if tool.server and (fault := self._server_fault(tool.server)):
            return fault
        offered = equipment.offered(equipment.servers)
        if any(each.server == tool.server and equipment.name_of(each) == equipment.name_of(tool) for each in offered):
            return None
        names = [str(each) for each in offered if each.server == tool.server or not tool.server]
        advice = "An MCP tool is SERVER/TOOL. A tool that a rule denies is not offered."
        unknown = _unknown(f"{self._title} offers the model no tool", str(tool), names, advice)
        if known := equipment.absent_tool(tool):
            return known.but(recovery=f"{known.recovery} {_nearest(unknown.subjects)}".strip())
        return unknown

    def _guard(self, tool: Tool) -> Blocker | None:
        if hooks := [hook.brief for hook in self._equipment.guards_of(tool)]:
            why = f"the hook {listed(hooks)} may refuse it"
            return self._equipment.only_a_call_can_tell(
                tool, why, f"{self._equipment.guard_advice}, or take this out of `needs`."
            )
        return None

    def _instructions_fault(self, name: str) -> Blocker | None:
        if not (self._root / name).is_file():
            present = [file.path for file in self.instructions]
            return _unknown("the project has no file", name, present, "Restore it, or correct `needs.instructions`.")
        return self._sent.fault(self._root / name)

    def _skill_fault(self, name: str) -> Blocker | None:
        equipment = self._equipment
        if name not in (skills := equipment.skills()):
            return _unknown(f"{self._title} tells the model of no skill", name, skills, equipment.skills_advice)
        guard = self._guard(Tool("", equipment.skill_tool)) if equipment.skill_tool else None
        return equipment.skill_refusal(name) or guard

    # What is looked at with no setting

    def default_faults(self) -> list[Blocker]:
        """The project's own servers that have failed, unless the role says which it needs."""
        faults = filter(None, map(self._blocker_of, self._failed_by_default()))
        return [fault.but(recovery=f"{fault.recovery} {_OPT_OUT}") for fault in faults]

    def warnings(self) -> Iterator[str]:
        equipment, config = self._equipment, self._equipment.config
        for server in equipment.servers.values() if self._needs.servers is None else ():
            is_told = server.is_turned_off or server in self._failed_by_default()
            if not is_told and (fault := self._blocker_of(server)):
                yield _sentence(fault)
        if self._needs.instructions is None:
            yield from (_sentence(file.fault) for file in self.instructions if file.fault)
        for hook in equipment.hooks():
            follows = equipment.hooks_follow_the_shell and hook.event in equipment.guard_events
            if warning := hook_warning(hook, self._root, config.user_home, follows_the_shell=follows):
                yield warning
        yield from equipment.notices()

    @cached_property
    def instructions(self) -> list[InstructionFile]:
        equipment = self._equipment
        return self._sent.files(equipment.configured_instructions(), equipment.personal_instructions())

    def _failed_by_default(self) -> list[Server]:
        servers = self._equipment.servers.values() if self._needs.servers is None else ()
        return [server for server in servers if server.is_the_projects and server.state == "failed"]

    # A tool check

    def call(self, use: ToolUse, seconds: float, sink: Sink) -> Blocker | None:
        """An agent that waits too long for the answer is ended, and can take no more calls."""
        equipment, tool = self._equipment, Tool.named(use.name)
        if absence := self._absence(tool):
            return absence
        deadline = time.monotonic() + seconds
        try:
            with equipment.session.allowing(seconds):
                answer = equipment.call(tool, use.input)
        except BlockedError:
            if time.monotonic() < deadline:
                raise
            recovery = "Mend the server, or raise the check's `timeout_seconds`."
            return Blocker(Kind.TIMED_OUT, f"{tool} gave no answer in {seconds:g}s", recovery)
        sink(f"{answer.text}\n".encode(errors="replace"))
        if not answer.is_error:
            return None
        if refusal := equipment.refused_call(tool, answer):
            return refusal.but(quoted=excerpt(answer.text))
        return Blocker(Kind.TOOL_FAILED, f"{tool} failed with {quoted(answer.text)}", quoted=excerpt(answer.text))

    @cached_property
    def _sent(self) -> SentText:
        equipment = self._equipment
        return SentText(equipment.sent_text, equipment.config, equipment.instructions_advice)

    def _blocker_of(self, server: Server) -> Blocker | None:
        name = f"the MCP server {shown(server.name)}"
        match server.state:
            case "started":
                return None
            case "failed":
                kind, reason = Kind.SERVER_FAILED, f"{name} did not start: {server.cause}"
            case "skipped":
                kind, reason = Kind.SERVER_FAILED, f"{self._title} does not start {name}: {server.cause}"
            case "unseen":
                return Blocker(Kind.UNPROVABLE, f"nothing shows that {name} starts: {server.cause}", server.recovery)
        declaration = self._equipment.declared.get(server.name)
        file = str(declaration.file) if declaration and declaration.file else None
        return Blocker(kind, reason, server.recovery, file, subjects=(server.name,))


def _unknown(lacks: str, name: str, known: Collection[str], advice: str) -> Blocker:
    nearest = tuple(get_close_matches(name, known, n=3, cutoff=0))
    return Blocker(
        Kind.UNKNOWN_NAME, f"{lacks} {shown(name)}", f"{_nearest(nearest)} {advice}".strip(), subjects=nearest
    )


def _nearest(names: Collection[str]) -> str:
    return f"The nearest that there {'is' if len(names) == 1 else 'are'}: {listed(names)}." if names else ""


def _sentence(blocker: Blocker) -> str:
    """A reason may start with a file's name, which must stay as it is."""
    text = str(blocker)
    return text[0].upper() + text[1:] if text.startswith(("the ", "nothing ")) else text
