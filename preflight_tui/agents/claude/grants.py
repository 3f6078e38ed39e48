"""What `fix` may offer for Claude Code. Nothing here skips permissions or takes a command out of the sandbox."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from preflight_tui.advice.failure import DENIED_SOCKET, Failure
from preflight_tui.advice.grant import Grant, RoleChange
from preflight_tui.agents.claude.commands import fits_in_flag, judged_parts, rule_for
from preflight_tui.agents.grants import adding, allow_grant, command_line, patterns, replacing
from preflight_tui.agents.roles import read_worker
from preflight_tui.agents.worker import Worker
from preflight_tui.common.nested import dig, merged
from preflight_tui.manifest.settings import Role

_MODES_THAT_EDIT = ("acceptEdits", "auto", "bypassPermissions")


def grants(failure: Failure, worker: Worker) -> Iterator[Grant]:
    if not failure.has_started:
        return
    was_refused = bool(failure.argv) and "Claude Code" in failure.reason  # no rule helps a command that ran and failed
    if was_refused:
        lines = patterns(failure, lambda job: judged_parts(command_line(job, failure.project.root)))
        yield allow_grant(failure, lines, _allowing([rule_for(line) for line in lines]))
    needs_to_write = was_refused or (worker.rehearsed and worker.rehearsed.edits)
    if needs_to_write and worker.last("--permission-mode") not in _MODES_THAT_EDIT:
        yield Grant(
            "write",
            "Create, edit and remove files in the project without asking.",
            replacing(["--permission-mode"], "acceptEdits"),
        )
    if failure.argv and failure.sandbox:
        yield Grant(
            "sockets",
            "Use Unix sockets in its sandbox.",
            _setting({"sandbox": {"network": {"allowAllUnixSockets": True}}}),
            warning="That includes those of Docker and of an SSH agent, which act outside the sandbox.",
            is_guess=not failure.shows(DENIED_SOCKET),
        )


def _allowing(rules: Sequence[str]) -> RoleChange:
    def change(role: Role) -> Role:
        worker = _worker(role)
        settings = _inline_settings(worker) or {}
        listed = dig(settings, list, "permissions", "allow") or []
        new = [rule for rule in rules if rule not in (*listed, *worker.values("--allowedTools"))]
        if all(map(fits_in_flag, new)):
            return adding(*(("--allowedTools", rule) for rule in new), takes_several=True)(role)
        return _setting({"permissions": {"allow": [*listed, *new]}})(role)

    return change


def _setting(added: dict[str, Any]) -> RoleChange:
    """Only the last `--settings` counts, so the role's own is extended. One that names a file is left as it is."""

    def change(role: Role) -> Role:
        own = _inline_settings(_worker(role))
        if own is None or merged([own, added]) == own:
            return role
        return replacing(["--settings"], json.dumps(merged([own, added]), ensure_ascii=False))(role)

    return change


def _worker(role: Role) -> Worker:
    return read_worker("", role.but(provider="claude"))


def _inline_settings(worker: Worker) -> dict[str, Any] | None:
    try:
        return dig(json.loads(worker.last("--settings") or "{}"), dict)
    except (ValueError, RecursionError):
        return None
