"""OpenCode's permissions. Its debug command answers `ask` with yes, where an unattended run would stall."""

import json
import re

from preflight_tui.common.errors import BlockedError
from preflight_tui.common.record import Record


class Rule(Record):
    permission: str
    pattern: str
    action: str


class Policy(Record):
    name: str
    permission: tuple[Rule, ...]
    tools: dict[str, bool]
    mode: str = "primary"

    def require(self, tool: str, subject: str, *, asks_allowed: bool) -> None:
        """Raise unless an unattended agent could use the tool on the subject, and carry on afterwards."""
        rules = self._rules(tool)
        unmatched = Rule(permission=tool, pattern="*", action="ask")
        deciding = next((rule for rule in reversed(rules) if matches(rule.pattern, subject)), unmatched)
        if deciding.action == "deny" or (deciding.action == "ask" and not asks_allowed):
            raise self._refusal(tool, deciding, "allow", subject)
        if not self.tools.get(tool):
            raise BlockedError(
                f"the OpenCode agent {self.name} has no {tool} tool",
                "Turn the tool on for this agent and model, or launch another agent.",
            )
        if tool == "bash" and not asks_allowed and (rule := self._open_question("external_directory")):
            raise self._refusal("external_directory", rule, "deny")

    def _rules(self, permission: str) -> list[Rule]:
        return [rule for rule in self.permission if matches(rule.permission, permission)]

    def _open_question(self, permission: str) -> Rule | None:
        """An `ask` that no later rule covers."""
        rules = self._rules(permission)
        for index, rule in enumerate(rules):
            anything = rule.pattern.replace("*", "\0" * 256)
            if rule.action == "ask" and not any(matches(later.pattern, anything) for later in rules[index + 1 :]):
                return rule
        return None

    def _refusal(self, permission: str, rule: Rule, action: str, subject: str = "") -> BlockedError:
        setting = {"permission": {permission: action if rule.pattern == "*" else {rule.pattern: action}}}
        # Beside a wildcard, the order of keys across files would decide. The agent's own rules always come last.
        line = json.dumps(setting if rule.permission == permission else {"agent": {self.name: setting}})
        effect = "would stop to ask" if rule.action == "ask" else "is denied"
        choice = ' (or "allow")' if action == "deny" else ""
        narrow = f" To allow only this, end the {permission} rules with {_rule_for(subject)}." if subject else ""
        return BlockedError(
            f"the OpenCode agent {self.name} {effect}: its rule {rule.permission} {rule.pattern} is {rule.action}",
            f"Put {line}{choice} in opencode.json, or in the agent's own permissions if it has any.{narrow}",
            "opencode.json",
        )


def _rule_for(subject: str) -> str:
    """The source copy's folder has a new name in each attempt."""
    return json.dumps(re.sub(r"\.preflight/copy-\w+\.tmp/", ".preflight/*/", subject), ensure_ascii=False) + ': "allow"'


def matches(pattern: str, text: str) -> bool:
    expression = re.escape(pattern.replace("\\", "/").removesuffix(" *")).replace(r"\*", ".*").replace(r"\?", ".")
    optional_rest = "(?: .*)?" if pattern.endswith(" *") else ""
    return bool(re.fullmatch(expression + optional_rest, text.replace("\\", "/"), re.DOTALL))
