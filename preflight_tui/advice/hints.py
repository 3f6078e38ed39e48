"""Hints: a rule turns one known kind of failure into its likely cause and its fix. No hint is better than a wrong one.

The rules here hold for every agent and toolchain, and those add rules of their own.
"""

import json
import os
import re
import shlex
from collections.abc import Callable, Iterable, Mapping

from preflight_tui.advice.failure import (
    PROGRAM_NOT_FOUND,
    Failure,
    Sign,
    is_about_a_credential,
    missing_in_copy,
    named_among,
    secrets_named,
)
from preflight_tui.common.blockers import Kind
from preflight_tui.common.record import Record
from preflight_tui.common.status import Hint
from preflight_tui.common.text import listed, shown
from preflight_tui.workspace.environment import secrets_among


class HintRule(Record):
    """It applies if the failure shows `sign`, and `when` agrees. The sign "" is in every failure.

    `when` gets the failure and what the sign is about, as `Failure.find` gives it. In `cause` and `fix`, `{0}` stands
    for that, or for the text that `when` returned in its place. Other names in braces come from `values`.
    """

    sign: Sign | str
    cause: str
    fix: str
    when: Callable[[Failure, str], bool | str | None] = lambda failure, found: True
    values: Callable[[Failure], Mapping[str, str]] = lambda failure: {}

    def hint(self, failure: Failure) -> Hint | None:
        found = failure.find(self.sign)
        if found is None:
            return None
        answer = self.when(failure, found)
        if not answer:
            return None
        subject, values = shown(answer if isinstance(answer, str) else found), self.values(failure)
        return Hint(cause=self.cause.format(subject, **values), fix=self.fix.format(subject, **values))


def hints_for(
    failure: Failure, agent_rules: Iterable[HintRule], toolchain_rules: Iterable[HintRule]
) -> tuple[Hint, ...]:
    """The hint of the first rule that applies, trying them from the most specific to the most general."""
    if hint := _denied_cache(failure):
        return (hint,)
    for rule in (*agent_rules, *_CAUSED_BY_PREFLIGHT, *toolchain_rules, *_GENERAL):
        if hint := rule.hint(failure):
            return (hint,)
    return ()


def unknown_cause(check_id: str, denials: str) -> Hint:
    """For a worker's check that no rule explains. `denials` is the agent's sentence on what the worker can't do."""
    return Hint(
        cause=f"No known cause. {denials}",
        fix=f"Run `preflight fix {shlex.quote(check_id)}` to learn whether the agent is the cause, and what helps.",
    )


def _denied_cache(failure: Failure) -> Hint | None:
    """Moving a cache is safer than opening its folder, which may hold credentials and start-up scripts."""
    if not failure.sandbox or "read-only" in failure.sandbox:
        return None
    denied = [cache for cache in failure.caches if cache.is_blamed_in(failure.text)]
    if not denied:
        return None
    values = {cache.variable: cache.private_value for cache in denied}
    cause = f"The sandbox can't write to {' or '.join(f'{cache.title} ({shown(cache.path)})' for cache in denied)}"
    fix = f"Give the role its own in the settings: `env: {json.dumps(values, ensure_ascii=False)}`."
    if failure.network_fix and any(cache.needs_network for cache in denied):
        return Hint(
            cause=f"{cause}, and it denies the sockets that the tool needs.", fix=f"{fix} {failure.network_fix}"
        )
    return Hint(cause=f"{cause}.", fix=fix)


# Conditions for any rule's `when`


def fails_in_workspace(failure: Failure, _: str) -> bool:
    return not failure.is_only_in_copy


def fails_only_in_copy(failure: Failure, _: str) -> bool:
    return failure.is_only_in_copy


def sandboxed_write(failure: Failure, _: str) -> str | None:
    """For a rule about a write that a sandbox refused: the path, as far as the output tells."""
    return str(failure.refused_write or "a path") if failure.sandbox else None


# What Preflight itself kept from a probe. These come early, or it would be taken for a package that is not installed.


_SKIP_THE_COPY = "give the check `copy: false`, to probe it in the workspace only"
# Most programs say that the path is too long. Node and Go call it invalid, or cut it short and then find it in use.
_SOCKET_PATH_TOO_LONG = (
    r"(?im)AF_UNIX path too long|shorter than SUN_LEN|unix.domain (?:socket )?path .*too long|socket .*path.* too long"
    r"|too long for unix domain socket|error (?:connecting to|creating) /.{100,} \(File name too long\)"
    r"|listen E(?:INVAL|ADDRINUSE): [a-z ]+ /.{104,}|(?:listen|dial) unix /.{100,}: invalid argument"
)


def _ignored_file(failure: Failure, _: str) -> str | None:
    return next(map(shlex.quote, named_among(missing_in_copy(failure), failure)), None)


def _withheld_name(failure: Failure, _: str) -> str | None:
    return next(iter(secrets_named(failure, failure.mentions)), None)


_CAUSED_BY_PREFLIGHT = (
    # The copy's path comes first, since a failure that it causes may also mention an ignored file, such as the socket.
    HintRule(
        _SOCKET_PATH_TOO_LONG,
        "The source copy's path is longer than the workspace's, and a socket's path there outgrows the system's limit "
        "(108 bytes on Linux).",
        f"Put the socket in a temporary folder, or {_SKIP_THE_COPY}.",
        fails_only_in_copy,
    ),
    HintRule(
        r"(direnv): error .*\.envrc is blocked",
        "{0} trusts a folder by its path, and the source copy has another.",
        f"Leave {{0}} out of the command, or {_SKIP_THE_COPY}.",
        fails_only_in_copy,
    ),
    HintRule(
        "",
        "It seems to need {0}, which Git ignores and a clean checkout lacks.",
        "If it is generated or only for this machine, add `link: [{0}]` to the settings. "
        "If it is source, run `git add -f {0}`.",
        _ignored_file,
    ),
    HintRule(
        "",
        "{0} is withheld from probes and workers, because it looks like a secret.",
        "If they may see it, add `pass_env: [{0}]` to the settings and approve.",
        _withheld_name,
    ),
)


# The last rules to be tried


def _missing_interpreter(failure: Failure, script: str) -> str | None:
    if "/" not in script or failure.is_only_in_copy:
        return None
    try:
        with open(failure.project.root / script, "rb") as file:
            match = re.match(rb"#! *([^ \t\n]+)", file.read(256))
    except (OSError, ValueError):
        return None
    return os.fsdecode(match[1]) if match and not os.path.exists(match[1]) else None


def _lacks_mode(failure: Failure, name: str) -> bool:
    path = failure.project.root / name
    return "/" in name and os.path.isfile(path) and not os.access(path, os.X_OK)


def _withheld_credentials(failure: Failure, _: str) -> str | None:
    return listed(secrets_among(failure.withheld), 10) if is_about_a_credential(failure) else None


def _command_fails_only_in_copy(failure: Failure, _: str) -> bool:
    """A deadline, a broken contract or an agent's refusal says nothing about what the copy lacks."""
    kinds = (Kind.COMMAND_FAILED, Kind.PROGRAM_NOT_FOUND, Kind.NOT_EXECUTABLE, Kind.NOT_STARTED)
    return failure.is_only_in_copy and any(blocker.kind in kinds for blocker in failure.blockers[:1])


_GENERAL = (
    HintRule(
        r"Executable doesn't exist|Playwright has no browser|executable: .* is not (?:on PATH|an executable file)",
        "The browser is not installed.",
        "Install Chromium, and set `executable` in the browser config if it is not on PATH.",
    ),
    HintRule(
        PROGRAM_NOT_FOUND,
        "The script's first line names {0}, which does not exist.",
        "Correct that line, and save the script with LF line ends.",
        _missing_interpreter,
    ),
    HintRule(
        PROGRAM_NOT_FOUND,
        "{0} is not installed, or not on the probe's PATH.",
        "Install it, or give its full path in the check's argv.",
        lambda failure, name: not failure.is_only_in_copy and "/" not in name,
    ),
    HintRule(
        Sign(r"\d: (?:exec: )?(\S+): Permission denied", Kind.NOT_EXECUTABLE),
        "{0} is not executable.",
        "Run `chmod +x {0}`.",
        _lacks_mode,
    ),
    HintRule(
        r"Address already in use|EADDRINUSE",
        "Another process has the port, perhaps a check running beside this one.",
        "Stop that process, use port 0, or list this check under `exclusive` in the settings.",
    ),
    HintRule(
        Sign(kind=Kind.TIMED_OUT),
        "It printed nothing before its deadline, so it is probably waiting for a lock or the network.",
        "Try it in the console's shell (s). If it is only slow, raise timeout_seconds.",
        lambda failure, _: not failure.output.strip(),
    ),
    HintRule(
        "",
        "The error is about a credential, and Preflight withheld {0}.",
        "If it needs one and may see it, add the name to `pass_env` in the settings and approve.",
        _withheld_credentials,
    ),
    HintRule(
        "",
        "It passes in the workspace, so it probably needs an ignored file, which the source copy lacks, or the "
        "workspace's own path.",
        "Look for the file with `git status --ignored`, and add it to `link` in the settings or to Git. "
        f"If it is the path, {_SKIP_THE_COPY}.",
        _command_fails_only_in_copy,
    ),
)
