"""Advice for what OpenCode refuses, and the changes that `fix` may offer."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from preflight_tui.advice.failure import Failure
from preflight_tui.advice.grant import Grant, RoleChange
from preflight_tui.agents.base import Job, error_line
from preflight_tui.agents.grants import allow_grant, command_of, patterns, tool_grant, tool_rules
from preflight_tui.agents.opencode.config import PERMISSION
from preflight_tui.agents.opencode.rules import Policy, refusal_kind
from preflight_tui.agents.rehearsal.wires import Answer
from preflight_tui.agents.worker import Worker
from preflight_tui.common.blockers import Blocker, Kind
from preflight_tui.common.nested import dig, merged
from preflight_tui.common.shell import commands_in
from preflight_tui.common.text import quoted
from preflight_tui.manifest.settings import Role

# Refusals


BY_RULE = r"The user has specified a rule|The user rejected permission|Model tried to call unavailable tool"
IS_BINARY = "Cannot read binary file"
BINARY_FAULT = "OpenCode reads no binary file of this kind. Export it as PNG or SVG."


def text_fault(content: bytes, received: str | None) -> str | None:
    """How the text that the tool gave falls short of the file."""
    expected = re.sub("\r\n?", "\n", content.decode("utf-8-sig", "replace")).removesuffix("\n")
    if received == expected:
        return None
    too_long = any(len(line.encode("utf-16-le")) // 2 > 2000 for line in expected.split("\n"))
    return "OpenCode cuts lines at 2000 characters. Break the long ones." if too_long else "it got other text"


def refused(answer: Answer, policy: Policy, permission: str, subjects: Iterable[str], *, asks_allowed: bool) -> Blocker:
    """`subjects` are the commands or the path that the rules for the permission were matched against."""
    if not re.search(BY_RULE, answer.text):
        return Blocker(
            refusal_kind(permission),
            f"it said {quoted(answer.text)}",
            "Look for an OpenCode plugin that guards this tool, under `plugin` in opencode.json "
            "or in a `plugins` folder.",
        )
    words = re.sub(r" (?:Here are some of the relevant rules|Available tools).*", "", answer.text, flags=re.DOTALL)
    said = f"it said {quoted(words)}"
    for subject in subjects:
        if error := policy.refusal(permission, subject, asks_allowed=asks_allowed):
            return error.blocker.but(reason=f"{error.blocker.reason}, and {said}")
    return Blocker(
        refusal_kind(permission),
        said,
        f"Look at permission.{permission} in opencode.json and, for a path outside the project, "
        "at permission.external_directory.",
        file="opencode.json",
    )


def start_failure(output: str) -> str:
    """OpenCode gives no usable reason for a fault in its arguments, so one is added in brackets."""
    if re.search(r"^Options:", output, re.MULTILINE):
        return "[only its usage, as when it refuses a flag or a flag's value]"
    error = re.search(r"^Error: .*", output, re.MULTILINE | re.DOTALL)
    return error[0] if error else error_line(output)


# Grants


_COMMANDS = "bash*"
"""It matches the tool `bash`. Under that very name, a rule would displace a `"bash": "deny"`, and allow all else."""


def grants(failure: Failure, worker: Worker) -> Iterator[Grant]:
    """Each goes into one variable of the role, which OpenCode merges into the `permission` of its configuration."""

    def adding(permission: str, rules: dict[str, str]) -> RoleChange:
        return _adding(permission, rules, failure.environment)

    def commands_of(job: Job) -> list[str]:
        return commands_in(job.line) if worker.rehearsed else [job.quoted]

    was_refused = bool(failure.argv) and failure.is_of(Kind.COMMAND_REFUSED, Kind.WOULD_ASK)
    if was_refused and not worker.has("--auto"):
        yield Grant(
            "no-ask:external_directory",
            "Carry on when it names a path outside the project. That is refused, where the question would end its run.",
            adding("external_directory", {"*": "deny"}),
            may_harm=True,
        )
    is_for_editing = worker.phase == "build" or bool(worker.rehearsed and worker.rehearsed.edits)
    for tool in failure.subjects_of(Kind.WOULD_ASK):
        if tool != "external_directory" and not (tool == "edit" and is_for_editing):
            effect = (
                f"Carry on when it uses {tool} with no rule. That is refused, where the question would end its run."
            )
            yield Grant(f"no-ask:{tool}", effect, adding(tool, {"*": "deny"}))
    if was_refused:
        allowed = patterns(failure, commands_of)
        grant = allow_grant(failure, allowed, adding(_COMMANDS, dict.fromkeys(allowed, "allow")), wildcards="*?")
        yield grant.but(effect=f"Run {command_of(failure)}, even where OpenCode's rules ask or deny.")
    if is_for_editing and "edit" in failure.subjects_of(Kind.WOULD_ASK, Kind.EDIT_REFUSED):
        yield Grant("write", "Create and edit any file in the project.", adding("edit", {"*": "allow"}))


def _adding(permission: str, rules: dict[str, str], environment: Mapping[str, str]) -> RoleChange:
    """The role's variable displaces the one that it would inherit, so it starts from that."""

    def change(role: Role) -> Role:
        old = _parsed(role.env.get(PERMISSION, environment.get(PERMISSION)) or "{}")
        if old is None:
            return role
        action = dig(old, str, permission)  # this is short for a rule about every use
        if action:
            old[permission] = {"*": action}
        new = merged([old, {permission: rules}])
        if new == old:
            return role
        if _COMMANDS in new:  # the last rule that matches decides
            new[_COMMANDS] = new.pop(_COMMANDS)
        return role.but(env={**role.env, PERMISSION: json.dumps(new, ensure_ascii=False)})

    return change


def _parsed(text: str) -> dict[str, Any] | None:
    try:
        return dig(json.loads(text), dict)
    except (ValueError, RecursionError):
        return None


def need_grants(failure: Failure) -> Iterator[Grant]:
    """Each rule is a permission and a pattern, with a space between them."""
    for rule in tool_rules(failure):
        permission, pattern = rule.split(" ", 1)
        yield tool_grant(rule.removesuffix(" *"), _adding(permission, {pattern: "allow"}, failure.environment))
