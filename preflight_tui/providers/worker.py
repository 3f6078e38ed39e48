"""A worker, read from a launch command line. The settings and `exec` share this one reading."""

import os
import re
from collections.abc import Mapping, Sequence
from itertools import takewhile

from preflight_tui.common.files import digest
from preflight_tui.common.record import Record
from preflight_tui.common.status import Phase
from preflight_tui.manifest.settings import Provider, Settings
from preflight_tui.providers import flags

INDIRECT = "indirect"
"""An option that marks the executable as a launcher, such as `npx`, with the provider among its arguments."""


class Worker(Record):
    """It leaves out the prompt and the output flags, which don't change what the agent may do."""

    id: str
    role: str
    phase: Phase
    provider: Provider
    executable: str
    options: tuple[flags.Option, ...] = ()
    refused: tuple[str, ...] = ()
    """Flags that may change permissions, and that a probe can't reproduce."""
    env: dict[str, str] = {}

    def values(self, flag: str) -> list[str]:
        return [value for name, value in self.options if name == flag]

    def last(self, flag: str) -> str | None:
        return next(reversed(self.values(flag)), None)

    def has(self, *names: str) -> bool:
        return any(name in names for name, _ in self.options)


class Facts(Record):
    """What an attempt learned of a worker."""

    role: str
    provider: Provider
    model: str | None = None
    sandbox: str | None = None
    has_os_sandbox: bool = False
    has_network: bool = False
    """Whether that sandbox lets sockets be made."""
    withheld: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.role}: " + ", ".join(filter(None, (self.provider, self.sandbox)))


def read_worker(
    role: str,
    phase: Phase,
    command: Sequence[str],
    env: Mapping[str, str] | None = None,
    provider: Provider | None = None,
) -> Worker:
    names: dict[str, Provider] = {"codex": "codex", "opencode": "opencode"}
    provider = provider or names.get(os.path.basename(command[0]), "command")
    parsed = flags.Parsed()
    if _is_indirect(command, provider):
        parsed.options.append((INDIRECT, ""))
    elif provider == "codex":
        parsed = flags.parse(flags.CODEX, command[1:])
        subcommand = parsed.words[1:2] if parsed.words[:1] in (["exec"], ["e"]) else parsed.words[:1]
        parsed.options += [(word, "") for word in subcommand if word in ("resume", "fork")]
    elif provider == "opencode":
        parsed = flags.parse(flags.OPENCODE, command[1:])
        if parsed.words and parsed.words[0] not in ("run", *parsed.refused):  # `opencode FOLDER`
            parsed.options.append(("--dir", parsed.words[0]))
    identity = [role, phase, provider, command[0], parsed.options, parsed.refused, dict(env or {})]
    return Worker(
        id=digest(identity)[:16],
        role=role,
        phase=phase,
        provider=provider,
        executable=command[0],
        options=tuple(parsed.options),
        refused=tuple(parsed.refused),
        env=dict(env or {}),
    )


def _is_indirect(command: Sequence[str], provider: Provider) -> bool:
    if provider == "command" or os.path.basename(command[0]) == provider:
        return False
    before = takewhile(lambda word: word not in ("exec", "e", "run", "--"), command[1:])
    return any(re.fullmatch(rf"(?:\S*/)?{provider}(?:-ai|\.js)?(?:@\S+)?", word) for word in before)


def configured_workers(settings: Settings, phase: Phase) -> list[Worker]:
    return [
        read_worker(name, role.phase, role.command, role.env, role.provider)
        for name, role in settings.workers.items()
        if role.phase == phase
    ]
