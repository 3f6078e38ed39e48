"""What `fix` may offer for OpenCode.

Each change goes into one variable of the role, which OpenCode merges into the `permission` of its configuration.
"""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from preflight_tui.advice.failure import Failure
from preflight_tui.advice.grant import Grant, RoleChange
from preflight_tui.agents.base import Job
from preflight_tui.agents.grants import allow_grant, patterns
from preflight_tui.agents.opencode import PERMISSION
from preflight_tui.agents.worker import Worker
from preflight_tui.common.nested import dig, merged
from preflight_tui.common.shell import commands_in
from preflight_tui.manifest.settings import Role

_COMMANDS = "bash*"
"""It matches the tool `bash`. Under that very name, a rule would displace a `"bash": "deny"`, and allow all else."""


def grants(failure: Failure, worker: Worker) -> Iterator[Grant]:
    def adding(permission: str, rules: dict[str, str]) -> RoleChange:
        return _adding(permission, rules, failure.environment)

    def commands_of(job: Job) -> list[str]:
        return commands_in(job.line) if worker.rehearsed else [job.quoted]

    was_refused = bool(failure.argv) and "OpenCode" in failure.reason  # no rule helps a command that ran and failed
    if was_refused and not worker.has("--auto"):
        yield Grant(
            "no-ask:external_directory",
            "Carry on when it names a path outside the project. That is refused, where the question would end its run.",
            adding("external_directory", {"*": "deny"}),
            may_harm=True,
        )
    is_for_editing = worker.phase == "build" or bool(worker.rehearsed and worker.rehearsed.edits)
    broad_rules = dict(re.findall(r"(?:rule|that|and) (\w[\w*-]*) \* is (ask|deny)", failure.reason))
    for tool, action in broad_rules.items():
        if action == "ask" and tool != "external_directory" and not (tool == "edit" and is_for_editing):
            effect = (
                f"Carry on when it uses {tool} with no rule. That is refused, where the question would end its run."
            )
            yield Grant(f"no-ask:{tool}", effect, adding(tool, {"*": "deny"}))
    if was_refused:
        allowed = patterns(failure, commands_of)
        grant = allow_grant(failure, allowed, adding(_COMMANDS, dict.fromkeys(allowed, "allow")), wildcards="*?")
        yield grant.but(effect=f"Run the command of {failure.name}, even where OpenCode's rules ask or deny.")
    if is_for_editing and "edit" in broad_rules:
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
