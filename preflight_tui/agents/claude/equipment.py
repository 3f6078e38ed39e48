"""What Claude Code is given. Its debug log tells how its MCP servers fare, and it lists its own rules and hooks."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from preflight_tui.agents.claude.advice import said
from preflight_tui.agents.claude.config import ClaudeConfig
from preflight_tui.agents.claude.rules import judged_parts, literal_rule
from preflight_tui.agents.claude.script import ClaudeScript
from preflight_tui.agents.credentials import Layer
from preflight_tui.agents.instructions import FRONT_MATTER
from preflight_tui.agents.inventory import Server
from preflight_tui.agents.rehearsal.equipment import Declaration, Equipment, Tool
from preflight_tui.agents.rehearsal.hooks import Hook
from preflight_tui.agents.rehearsal.program import Start, stream_text
from preflight_tui.agents.rehearsal.script import asking_for
from preflight_tui.agents.rehearsal.wires import Answer
from preflight_tui.common.blockers import BlockedError, Blocker, Kind
from preflight_tui.common.files import text_of
from preflight_tui.common.nested import dig
from preflight_tui.common.text import listed, quoted, shown
from preflight_tui.process.command import discard

_NEVER_ASK = ("Agent", "Glob", "Grep", "Read", "Skill", "TaskStop", "TodoWrite", "ToolSearch")
_EDITING = ("Edit", "Write", "NotebookEdit")
_ALWAYS_ASK = (*_EDITING, "WebFetch", "WebSearch")
_REFUSAL = r"haven't granted|requires approval|Permission to use .* denied|^PreToolUse\b|(?:Blocked|Denied) by .*hook"
_AROUND_A_REPORT = r":$|^Fix each problem listed"
_EVERY_USE = r"\((?:domain:\*|\*|(?:\./|/)?\*\*)\)$"
_ASKING_KEYS = r"""(?m)^["']?(?:allowed-tools|disallowed-tools|hooks)["']? *:(?! *\[ *\])"""
_LINES_OF_A_SKILL = r"(?<!\S)!`([^`]+)`|```!\s(.*?)```"


class ClaudeEquipment(Equipment[ClaudeScript, ClaudeConfig]):
    name_format = "mcp__{server}__{tool}"
    guard_events = ("PreToolUse",)
    skill_tool = "Skill"
    hooks_follow_the_shell = True
    instructions_advice = "Keep it short, and look for `--bare`, `--setting-sources` and `claudeMdExcludes`."
    skills_advice = (
        "Claude Code reads .claude/skills/NAME/SKILL.md, and not .agents/skills. "
        "It hides a skill that has `disable-model-invocation`."
    )

    def server_tables(self) -> Iterator[Layer]:
        return ((path, dig(content, dict, "mcpServers") or {}) for path, content in self.config.servers)

    def revealing(self, start: Start) -> Start:
        """Left alone, it goes on after two seconds, and adds a slow server's tools later."""
        limit = self.config.variables.get("MCP_TIMEOUT", "")
        seconds = 10 + (int(limit) / 1000 if limit.isdecimal() else 30)
        variables = {
            **start.variables,
            "CLAUDE_CODE_MCP_STARTUP_WAIT_MS": str(round(seconds * 1000)),
            "CLAUDE_CODE_MCP_AUTO_BACKGROUND_MS": "0",  # a call that is left running would look like a success
        }
        arguments = [f"--debug-file={self._log_path}", *start.arguments]
        return start.but(arguments=arguments, variables=variables, server_seconds=seconds)

    def server_states(self) -> Iterator[Server]:
        lines: dict[str, list[str]] = {name: [] for name in self.declared}
        for name, line in re.findall(r'\] MCP server "(.*?)":? (.*)', stream_text(self._log_path)):
            lines.setdefault(name, []).append(line)
        for name, own in lines.items():
            yield self._server(self.declared.get(name) or Declaration(name, {}, None, False), "\n".join(own))

    def tool_names(self) -> list[str]:
        """Each deferred tool has a line, on which a few words may follow its name."""
        listing = self.sent_text.partition("The following deferred tools")[2].partition("\n\n")[0]
        return [*super().tool_names(), *re.findall(r"\n([\w-]+)", listing)]

    def tool_refusal(self, tool: Tool) -> Blocker | None:
        name, mode = self.name_of(tool), self.script.report.mode
        names = [name, *(["Edit"] if name in _EDITING else []), *([self._prefix_of(tool)] if tool.server else [])]
        if refusal := self._refusal_by_rule(tool, names):
            return refusal
        if mode == "plan" and name not in _NEVER_ASK:
            return self.only_a_call_can_tell(tool, "it is in plan mode", "Launch with `--permission-mode acceptEdits`.")
        is_free = mode == "bypassPermissions" or name in _NEVER_ASK or (name in _EDITING and mode == "acceptEdits")
        if is_free or self._rules_for("allow", names):
            return None
        if mode == "auto":
            return self.only_a_call_can_tell(tool, "auto mode leaves that to a model", _allow(name), name)
        if name == "Bash":
            return self.only_a_call_can_tell(tool, "it depends on the line", "Name the lines in `needs.commands`.")
        has_narrow_rule = any(rule.startswith(f"{name}(") for rule in self._rules("allow"))
        if has_narrow_rule or not (tool.server or name in _ALWAYS_ASK):
            return self.only_a_call_can_tell(tool, "it depends on the input", _allow(name), name)
        return self.would_ask(tool, _allow(name), name)

    def refused_call(self, tool: Tool, answer: Answer) -> Blocker | None:
        if not re.search(_REFUSAL, answer.text):
            return None
        name, reason = self.name_of(tool), f"Claude Code did not call it, and said {said(answer)}"
        if "hook" in answer.text:
            return Blocker(Kind.TOOL_REFUSED, reason, "Change that hook, in Claude Code's settings or in a plugin.")
        return Blocker(Kind.TOOL_REFUSED, reason, _allow(name), subjects=(name,))

    def skills(self) -> list[str]:
        """A description may have several lines, so only the names that Claude Code also lists as commands count."""
        listing = self.sent_text.partition("The following skills are available")[2]
        names = re.findall(r"(?m)^- (\S+?)(?::? |:?$)", listing)
        return [name for name in dict.fromkeys(names) if name in self.script.report.commands]

    def skill_refusal(self, name: str) -> Blocker | None:
        """It asks before a skill that brings permissions or hooks of its own."""
        what, rule = f"the skill {shown(name)}", f"Skill({name})"
        names = ["Skill", rule, f"Skill({name}:*)", f"Skill({name} *)"]
        if refusal := self._refusal_by_rule(what, names):
            return refusal
        path = next(filter(Path.is_file, self._skill_files(name)), None)
        if self.script.report.mode != "bypassPermissions" and not self._rules_for("allow", names):
            if not path:
                reason = f"only a real use can tell whether Claude Code would ask before {what}"
                return Blocker(Kind.UNPROVABLE, reason, _allow(rule), subjects=(rule,))
            if re.search(_ASKING_KEYS, _front_matter(path)):
                return self.would_ask(what, _allow(rule), rule)
        return self._refused_line_of(what, path) if path else None

    def hooks(self) -> list[Hook]:
        return [] if self.config.effective.get("disableAllHooks") else self._listed_hooks()

    def notices(self) -> Iterator[str]:
        lines = filter(str.strip, self.session.errors().splitlines())
        yield from (self.reported(line) for line in lines if not re.search(_AROUND_A_REPORT, line))
        for path, content in self.config.servers:
            if path and path.name == ".mcp.json" and content and dig(content, dict, "mcpServers") is None:
                yield f"{self.config.name_of(path)} has no `mcpServers` object, so Claude Code starts nothing from it."
        if self.config.effective.get("disableAllHooks") and (names := [hook.brief for hook in self._listed_hooks()]):
            yield f"Claude Code skips the hook {listed(names)}, since `disableAllHooks` is set."

    def configured_instructions(self) -> list[Path]:
        """A rule that has `paths` is loaded only along with a file that it is about."""
        rules = sorted(self.config.root.glob(".claude/rules/**/*.md"))
        return [path for path in rules if path.is_file() and not re.search(r"(?m)^paths *:", _front_matter(path))]

    def personal_instructions(self) -> list[Path]:
        return [self.config.home / "CLAUDE.md"]

    @property
    def _log_path(self) -> Path:
        return self.session.folder / "debug.log"

    def _server(self, declaration: Declaration, log: str) -> Server:
        name = declaration.name
        if failures := re.findall(r"(?m)^(?:Connection failed|Failed to fetch tools)[^:]*: (.*)", log):
            printed = re.findall(r"(?m)^Server stderr: (.*)", log)
            return declaration.failed(". It printed: ".join([failures[-1], *printed[-1:]]))
        if "Successfully connected" in log:
            return Server(name, "started")
        if log:
            return declaration.failed(log.rpartition("\n")[2])
        for key in ("disabledMcpjsonServers", "disabledMcpServers"):
            layers = (*self.config.layers, *self.config.servers)
            if any(name in (dig(content, list, key) or ()) for _, content in layers):
                return self.turned_off(name, f"`{key}`")
        recovery = "Look for `--strict-mcp-config`, `--bare` and `deniedMcpServers`, and try `claude mcp list`."
        return self.skipped(name, "a flag, a setting or a mistake in its entry leaves it out", recovery)

    def _prefix_of(self, tool: Tool) -> str:
        return self.name_of(tool.but(name="")).removesuffix("__")

    def _rules(self, behaviour: str) -> list[str]:
        """A resumed session reports with all tools denied. Such a rule of its own would leave none on offer."""
        own = (each for each in self.script.report.rules if dig(each, str, "behavior") == behaviour)
        return [rule for each in own if (rule := dig(each, str, "rule")) and (behaviour, rule) != ("deny", "*")]

    def _rules_for(self, behaviour: str, names: list[str]) -> list[str]:
        """Those that hold for every use of a tool with one of the names."""
        return [
            rule
            for rule in self._rules(behaviour)
            if any(fnmatchcase(name, re.sub(_EVERY_USE, "", rule)) for name in names)
        ]

    def _refusal_by_rule(self, what: Tool | str, names: list[str]) -> Blocker | None:
        if denying := self._rules_for("deny", names):
            reason = f"Claude Code's rule {shown(denying[0])} denies {what}"
            return Blocker(Kind.TOOL_REFUSED, reason, "Take it out of `permissions.deny` or `--disallowedTools`.")
        if asking := self._rules_for("ask", names):
            return self.would_ask(what, f"Take {shown(asking[0])} out of `permissions.ask`. It outranks any other.", "")
        return None

    def _refused_line_of(self, skill: str, path: Path) -> Blocker | None:
        """A skill may have lines of shell that run as it is loaded, and it fails if one would ask."""
        for line in map("".join, re.findall(_LINES_OF_A_SKILL, text_of(path), re.DOTALL)):
            try:
                self.script.require_permitted(asking_for(line.strip(), self.config.root), discard)
            except BlockedError as error:
                has_own_rules = "allowed-tools" in _front_matter(path)
                return Blocker(
                    Kind.UNPROVABLE if has_own_rules else Kind.TOOL_REFUSED,
                    f"{skill} runs {quoted(line)} as it is loaded, and on its own {error.blocker.reason}",
                    error.blocker.recovery,
                    subjects=tuple(map(literal_rule, judged_parts(line.strip()))),
                )
        return None

    def _skill_files(self, name: str) -> Iterator[Path]:
        """A plugin's skill has the plugin's name and a colon before its own."""
        plugin, _, own_name = name.rpartition(":")
        folders = [self.config.home, *(folder / ".claude" for folder in reversed(self.config.project.lineage))]
        for folder in map(Path, self.script.report.plugin_folders) if plugin else folders:
            yield from (folder / "skills" / own_name / "SKILL.md", folder / "commands" / f"{own_name}.md")

    def _listed_hooks(self) -> list[Hook]:
        return list(map(_hook, self.script.report.hooks or ()))


def _hook(entry: object) -> Hook:
    event, text, matcher = (dig(entry, str, key) or "" for key in ("event", "commandText", "matcher"))
    return Hook(event, text, matcher, is_command=dig(entry, str, "type") == "command")


def _allow(rule: str) -> str:
    return f"Add `{shown(rule)}` to `--allowedTools`, or to `permissions.allow` in Claude Code's settings."


def _front_matter(path: Path) -> str:
    found = re.match(FRONT_MATTER, text_of(path), re.DOTALL)
    return found[0] if found else ""
