"""Advice for what Claude Code refuses and what its sandbox denies, and the changes that `fix` may offer."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from preflight_tui.advice.failure import DENIED_SOCKET, DENIED_WRITE, Failure
from preflight_tui.advice.grant import Grant, RoleChange
from preflight_tui.advice.hints import HintRule, sandboxed_write
from preflight_tui.agents.claude.rules import exact_rule, fits_in_flag, judged_parts, literal_rule, rule_for
from preflight_tui.agents.grants import (
    adding,
    allow_grant,
    command_line,
    jobs_of,
    patterns,
    replacing,
    tool_grant,
    tool_rules,
)
from preflight_tui.agents.rehearsal.wires import Answer
from preflight_tui.agents.roles import read_worker
from preflight_tui.agents.worker import Worker
from preflight_tui.common.blockers import Blocker, Kind
from preflight_tui.common.nested import dig, merged
from preflight_tui.common.text import quoted
from preflight_tui.manifest.settings import Role

# Refusals


BY_HOOK = r"^PreToolUse\b|^(?:Blocked|Denied) by .*hook"
BY_RULE = r"with command .* has been denied|denied by your permission settings"
NO_TOOL = r"No such tool"
_CAUSES = {
    BY_HOOK: "Change that hook, in Claude Code's settings or in a plugin.",
    NO_TOOL: "Give the agent that tool: see `--tools`, `--disallowedTools`, `--agent` and `permissions.deny`.",
    BY_RULE: "Remove or narrow the rule in `permissions.deny` or `--disallowedTools`. An allow rule can't outrank it.",
    r"in plan mode": "Launch with `--permission-mode acceptEdits`.",
}
_TO_EDIT = (
    "Launch with `--permission-mode acceptEdits`, or allow `Edit(FOLDER/**)`. Claude Code always asks before it edits "
    "in .git or .claude, and for an `ask` rule."
)


def said(answer: Answer) -> str:
    return quoted(own_words(answer.text))


def own_words(text: str) -> str:
    """A tool's answer, without what is added for the model."""
    return re.sub(r"(?s)</?tool_use_error>|<system-reminder>.*|IMPORTANT: .*", "", text) or text


def how_to_allow(line: str, rule_of: Callable[[str], str] = exact_rule) -> str:
    rules = [rule_of(part) for part in judged_parts(line)]
    flag = ", or to `--allowedTools`" if all(map(fits_in_flag, rules)) else ""
    entries = ", ".join(json.dumps(rule, ensure_ascii=False) for rule in rules)
    return f"Add {entries} to `permissions.allow` in Claude Code's settings{flag}."


def refused_edit(answer: Answer) -> Blocker:
    return Blocker(Kind.EDIT_REFUSED, f"Claude Code said {said(answer)}", _cause(answer) or _TO_EDIT)


def refused_command(answer: Answer, line: str, notes: str, state_directory: str) -> Blocker:
    """`notes` is what Claude Code printed as it started."""
    if not answer.is_error:
        return Blocker(
            Kind.SHELL_FAILED,
            f"Claude Code did not run the command through Preflight's shell prefix: {said(answer)}",
            "If you set CLAUDE_CODE_SHELL_PREFIX, it must run the command on this machine.",
        )
    if answer.text.startswith("Exit code"):
        return Blocker(
            Kind.SHELL_FAILED,
            f"Claude Code's shell failed before the command began: {said(answer)}",
            f"Mend its shell's set-up, or its sandbox, which must be able to read {state_directory}.",
        )
    advice = f"Nobody can approve it in an unattended run. {how_to_allow(line)} An `ask` rule outranks it."
    if "working directories" in answer.text:
        advice = (
            "Nobody can approve it in an unattended run. Launch with `--add-dir FOLDER` for the path that it names."
        )
    if untrusted := re.search(r"Ignoring .* not been trusted.*", notes):
        advice += f" Claude Code also said {quoted(untrusted[0])}"
    return Blocker(
        Kind.COMMAND_REFUSED, f"Claude Code did not run it, and said {said(answer)}", _cause(answer) or advice
    )


def is_question(answer: Answer) -> bool:
    """A question has many wordings, so it is what remains when the other causes are ruled out."""
    return answer.is_error and not answer.text.startswith("Exit code") and not _cause(answer)


def _cause(answer: Answer) -> str | None:
    return next((advice for pattern, advice in _CAUSES.items() if re.search(pattern, answer.text, re.DOTALL)), None)


# Hints


_OUT_OF_REACH = r"Connection refused|ECONNREFUSED|Network is unreachable|blocked-by-allowlist|CONNECT tunnel failed"
SANDBOX_SIGNS = f"{DENIED_WRITE}|{DENIED_SOCKET}|{_OUT_OF_REACH}"
HINT_RULES = (
    HintRule(
        r"bwrap: ",
        "Claude Code can't make its sandbox here, usually because user namespaces are off.",
        "Allow unprivileged user namespaces. In a container, try `sandbox.enableWeakerNestedSandbox`.",
    ),
    HintRule(
        r"can only add regular files",
        "The sandbox puts stand-ins for files such as .bashrc in the project, and Git can't stage those.",
        "Name the files to stage, in the place of `git add -A` or `git add .`.",
        lambda failure, _: bool(failure.sandbox),
    ),
    HintRule(
        DENIED_WRITE,
        "The sandbox refused a write to {0}. It allows writes only in the project and its own temporary folder.",
        "Add the folder to `sandbox.filesystem.allowWrite` in Claude Code's settings, or launch with `--add-dir DIR`.",
        sandboxed_write,
    ),
    HintRule(
        DENIED_SOCKET,
        "The sandbox denies Unix sockets.",
        "Set `sandbox.network.allowAllUnixSockets` in Claude Code's settings.",
        lambda failure, _: bool(failure.sandbox),
    ),
    HintRule(
        _OUT_OF_REACH,
        "The sandbox has a network of its own, so even a server on this machine is out of reach.",
        "Add the host to `sandbox.network.allowedDomains` in Claude Code's settings, or the command to "
        "`sandbox.excludedCommands`.",
        lambda failure, _: bool(failure.sandbox),
    ),
)


# Grants


_MODES_THAT_EDIT = ("acceptEdits", "auto", "bypassPermissions")


def grants(failure: Failure, worker: Worker) -> Iterator[Grant]:
    """Nothing here skips permissions or takes a command out of the sandbox."""
    if not failure.has_started:
        return
    was_refused = bool(failure.argv) and failure.is_of(Kind.COMMAND_REFUSED, Kind.LEFT_TO_MODEL)
    if was_refused:
        lines = patterns(failure, lambda job: judged_parts(command_line(job, failure.project.root)))
        rules = list(map(rule_for, lines))
        if failure.is_of(Kind.LEFT_TO_MODEL):  # Auto mode passes over a rule with a wildcard in a script's path.
            typed = (command_line(job, failure.project.root) for job in jobs_of(failure))
            rules = list(dict.fromkeys(literal_rule(part) for line in typed for part in judged_parts(line)))
        yield allow_grant(failure, [rule.removeprefix("Bash(")[:-1] for rule in rules], _allowing(rules))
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


def need_grants(failure: Failure) -> Iterator[Grant]:
    return (tool_grant(rule, _allowing([rule])) for rule in tool_rules(failure))
