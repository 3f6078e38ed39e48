"""The rules that hold for every agent and toolchain. No hint is better than a wrong one."""

import json
import os
import re
import shlex
from collections.abc import Iterable

from preflight_tui.advice import only_in_copy
from preflight_tui.advice.failure import Failure
from preflight_tui.advice.rule import PROGRAM_NOT_FOUND, Rule, first_hint
from preflight_tui.common.status import Hint
from preflight_tui.common.text import listed, shown
from preflight_tui.workspace.environment import secrets_among

_ABOUT_A_CREDENTIAL = (
    r"(?i)\b(?:password|passphrase|credentials?|authenticat\w+|unauthori[sz]ed|publickey|private key|agent socket)\b"
)


def hints_for(failure: Failure, provider_rules: Iterable[Rule], toolchain_rules: Iterable[Rule]) -> tuple[Hint, ...]:
    """The hint of the first rule that applies, trying them from the most specific to the most general."""
    hint = _denied_cache(failure) or first_hint(
        (*provider_rules, *_CAUSED_BY_PREFLIGHT, *toolchain_rules, *_GENERAL), failure
    )
    return (hint,) if hint else ()


def unknown_cause(check_id: str, denials: str) -> Hint:
    """For a worker's check that no rule explains. `denials` is the provider's sentence on what the worker can't do."""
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


def secrets_named(failure: Failure, text: str) -> list[str]:
    return [name for name in secrets_among(failure.withheld) if re.search(rf"\b{re.escape(name)}\b", text)]


def is_about_a_credential(failure: Failure) -> bool:
    """Only the key line counts, since the source in a traceback may well mention a password."""
    return not failure.is_only_in_copy and bool(re.search(_ABOUT_A_CREDENTIAL, failure.key_line))


def _withheld_name(failure: Failure, _: str) -> str | None:
    return next(iter(secrets_named(failure, failure.text)), None)


def _withheld_credentials(failure: Failure, _: str) -> str | None:
    return listed(secrets_among(failure.withheld), 10) if is_about_a_credential(failure) else None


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


# What Preflight itself kept from a probe would otherwise be taken for a package that is not installed.
_CAUSED_BY_PREFLIGHT = (
    *only_in_copy.WITH_EVIDENCE,
    Rule(
        "",
        "{0} is withheld from probes and workers, because it looks like a secret.",
        "If they may see it, add `pass_env: [{0}]` to the settings and approve.",
        _withheld_name,
    ),
)

_GENERAL = (
    Rule(
        r"Executable doesn't exist|Playwright has no browser|executable: .* is not (?:on PATH|an executable file)",
        "The browser is not installed.",
        "Install Chromium, and set `executable` in the browser config if it is not on PATH.",
    ),
    Rule(
        PROGRAM_NOT_FOUND,
        "The script's first line names {0}, which does not exist.",
        "Correct that line, and save the script with LF line ends.",
        _missing_interpreter,
    ),
    Rule(
        PROGRAM_NOT_FOUND,
        "{0} is not installed, or not on the probe's PATH.",
        "Install it, or give its full path in the check's argv.",
        lambda failure, name: not failure.is_only_in_copy and "/" not in name,
    ),
    Rule(
        r"could not start (\S+) \(Permission denied\)|\d: (?:exec: )?(\S+): Permission denied",
        "{0} is not executable.",
        "Run `chmod +x {0}`.",
        _lacks_mode,
    ),
    Rule(
        r"Address already in use|EADDRINUSE",
        "Another process has the port, perhaps a check running beside this one.",
        "Stop that process, use port 0, or list this check under `exclusive` in the settings.",
    ),
    Rule(
        r"\Atimed out",
        "It printed nothing before its deadline, so it is probably waiting for a lock or the network.",
        "Try it in the console's shell (s). If it is only slow, raise timeout_seconds.",
        lambda failure, _: not failure.output.strip(),
    ),
    Rule(
        "",
        "The error is about a credential, and Preflight withheld {0}.",
        "If it needs one and may see it, add the name to `pass_env` in the settings and approve.",
        _withheld_credentials,
    ),
    only_in_copy.WITHOUT_EVIDENCE,
)
