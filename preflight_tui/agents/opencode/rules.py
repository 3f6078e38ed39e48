"""OpenCode's permissions.

Its debug command answers `ask` with yes. An unattended run refuses the call instead, and ends there with exit 0.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence

from preflight_tui.agents.worker import Worker
from preflight_tui.common.blockers import BlockedError, Kind
from preflight_tui.common.record import Record
from preflight_tui.common.text import listed

_EDITING_TOOLS = ("write", "apply_patch")
"""They go by the rules for `edit`."""
_TOOLS_THAT_NEVER_ASK = ("invalid", "question", "plan_enter", "plan_exit")
_WHERE = "in opencode.json, or in the agent's own permissions if it has any"
_EFFECT = "An unattended run ends at the first question, with exit 0."


class Rule(Record):
    permission: str
    pattern: str
    action: str

    @property
    def is_broad(self) -> bool:
        return set(self.pattern) == {"*"}

    def __str__(self) -> str:
        return f"{self.permission} {self.pattern} is {self.action}"


_STOCK_QUESTIONS = (Rule("read", "*.env", "ask"), Rule("read", "*.env.*", "ask"))
"""Every set-up has these, so a warning would teach operators to pass over warnings."""


class Policy(Record):
    name: str
    permission: tuple[Rule, ...]
    tools: dict[str, bool]
    mode: str = "primary"
    servers: tuple[str, ...] = ()
    """The MCP servers that are on. OpenCode does not list their tools, and names each SERVER_TOOL."""

    def require(self, tool: str, subject: str, *, asks_allowed: bool) -> None:
        """Raise unless an unattended agent could use the tool on the subject, and carry on afterwards."""
        if refusal := self.refusal(tool, subject, asks_allowed=asks_allowed):
            raise refusal
        if not self.tools.get(tool):
            raise BlockedError(
                Kind.COMMAND_REFUSED,
                f"the OpenCode agent {self.name} has no {tool} tool",
                "Turn the tool on for this agent and model, or launch another agent.",
            )
        if tool == "bash" and not asks_allowed:
            self.require_no_question_about_folders()

    def refusal(self, permission: str, subject: str, *, asks_allowed: bool) -> BlockedError | None:
        """Names the rule that would stop an unattended agent, if one does."""
        unmatched = Rule(permission=permission, pattern="*", action="ask")
        deciding = next((rule for rule in self._rules(permission)[::-1] if matches(rule.pattern, subject)), unmatched)
        if deciding.action == "deny" or (deciding.action == "ask" and not asks_allowed):
            return self._refusal(permission, deciding, "allow", subject)
        return None

    def with_tools(self, names: Iterable[str]) -> "Policy":
        """OpenCode does not offer a tool whose last rule denies every use."""
        tools = {}
        for name in names:
            rules = self._rules("edit" if name in _EDITING_TOOLS else name)
            tools[name] = not (rules and rules[-1].pattern == "*" and rules[-1].action == "deny")
        return self.but(tools=tools)

    def require_no_question_about_folders(self) -> None:
        """Any command of the agent's may name a folder outside the project."""
        if rule := next(self._open_questions("external_directory"), None):
            raise self._refusal("external_directory", rule, "deny")

    def require_no_broad_question(self) -> None:
        """Raise if any of the agent's tools asks by default, whether or not a probe uses that tool."""
        rules = [rule for rule in self._questions_of_tools() if rule.is_broad]
        if not rules:
            return
        named = f"rule {rules[0]}" if len(rules) == 1 else f"rules say that {' and '.join(map(str, rules))}"
        line = json.dumps({"permission": {rule.permission: self._allowing(rule) for rule in rules}})
        raise BlockedError(
            Kind.WOULD_ASK,
            f"the OpenCode agent {self.name} would stop to ask: its {named}",
            f'Put {line} (or "deny") {_WHERE}. Or launch with `--auto`. {_EFFECT}',
            "opencode.json",
            subjects=_broad_permissions(rules),
        )

    def warnings(self) -> list[str]:
        """One for each tool that asks about some of its uses, which the task may never need."""
        patterns: dict[str, list[str]] = {}
        for rule in self._questions_of_tools():
            if not rule.is_broad and rule not in _STOCK_QUESTIONS:
                patterns.setdefault(rule.permission, []).append(json.dumps(rule.pattern, ensure_ascii=False))
        return [
            f"The OpenCode agent {self.name} asks before it uses {permission} for {listed(own, 10)}. {_EFFECT} "
            'With "deny" in place of "ask", it would carry on.'
            for permission, own in patterns.items()
        ]

    def _questions_of_tools(self) -> list[Rule]:
        questions = (rule for name in self._tool_permissions() for rule in self._open_questions(name))
        return list(dict.fromkeys(questions))

    def _tool_permissions(self) -> Iterator[str]:
        """The names under which the agent's tools ask. `doom_loop` and `external_directory` are not among them."""
        for tool, is_on in self.tools.items():
            if is_on and tool not in _TOOLS_THAT_NEVER_ASK:
                yield "edit" if tool in _EDITING_TOOLS else tool
        for server in self.servers:
            prefix = re.sub(r"[^a-zA-Z0-9_-]", "_", server) + "_"
            yield f"{prefix}*"
            yield from {rule.permission: None for rule in self.permission if rule.permission.startswith(prefix)}

    def _rules(self, permission: str) -> list[Rule]:
        return [rule for rule in self.permission if matches(rule.permission, permission)]

    def _open_questions(self, permission: str) -> Iterator[Rule]:
        """Each `ask` that no later rule covers."""
        rules = self._rules(permission)
        return (rule for i, rule in enumerate(rules) if rule.action == "ask" and not _is_covered(rule, rules[i + 1 :]))

    def _allowing(self, rule: Rule) -> str | dict[str, str]:
        """The setting that changes this rule alone. A bare "allow" would replace the tool's other patterns too."""
        rules = [each for each in self.permission if each.permission == rule.permission]
        return "allow" if rules[-1] == rule else {rule.pattern: "allow"}

    def _refusal(self, permission: str, rule: Rule, action: str, subject: str = "") -> BlockedError:
        setting = {"permission": {permission: action if rule.pattern == "*" else {rule.pattern: action}}}
        # Beside a wildcard, the order of keys across files would decide. The agent's own rules always come last.
        line = json.dumps(setting if rule.permission == permission else {"agent": {self.name: setting}})
        effect = "would stop to ask" if rule.action == "ask" else "is denied"
        choice = ' (or "allow")' if action == "deny" else ""
        narrow = f" To allow only this, end the {permission} rules with {_rule_for(subject)}." if subject else ""
        return BlockedError(
            Kind.WOULD_ASK if rule.action == "ask" else refusal_kind(permission),
            f"the OpenCode agent {self.name} {effect}: its rule {rule}",
            f"Put {line}{choice} {_WHERE}.{narrow}",
            "opencode.json",
            subjects=_broad_permissions([rule]),
        )


def refusal_kind(permission: str) -> Kind:
    return {"edit": Kind.EDIT_REFUSED, "read": Kind.READ_REFUSED}.get(permission, Kind.COMMAND_REFUSED)


def _broad_permissions(rules: Iterable[Rule]) -> tuple[str, ...]:
    """The permissions that these rules decide for every use. `fix` can set each of those anew."""
    return tuple(rule.permission for rule in rules if rule.pattern == "*" and re.match(r"\w", rule.permission))


def require_named_agent(worker: Worker) -> None:
    if worker.has("--continue", "--session") and not worker.has("--agent"):
        raise BlockedError(
            Kind.CANNOT_REHEARSE, "a continued OpenCode run may use any agent", "Name it with `--agent NAME`."
        )


def _is_covered(rule: Rule, later: Sequence[Rule]) -> bool:
    anything = rule.pattern.replace("*", "\0" * 256)
    return any(matches(each.pattern, anything) for each in later)


def _rule_for(subject: str) -> str:
    """The source copy's folder has another number while a second run is probing."""
    return json.dumps(re.sub(r"\.preflight/\d+/", ".preflight/*/", subject), ensure_ascii=False) + ': "allow"'


def matches(pattern: str, text: str) -> bool:
    expression = re.escape(pattern.replace("\\", "/").removesuffix(" *")).replace(r"\*", ".*").replace(r"\?", ".")
    optional_rest = "(?: .*)?" if pattern.endswith(" *") else ""
    return bool(re.fullmatch(expression + optional_rest, text.replace("\\", "/"), re.DOTALL))
