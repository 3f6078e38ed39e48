"""Reading a worker from its launch command. The settings and `exec` share this one reading."""

import os
import re
from collections.abc import Mapping, Sequence
from itertools import takewhile

from preflight_tui.common.files import digest
from preflight_tui.common.status import Phase
from preflight_tui.manifest.settings import Settings
from preflight_tui.providers.flags import Parsed
from preflight_tui.providers.table import AGENTS, COMMAND, load_provider
from preflight_tui.providers.worker import INDIRECT, Worker


def read_worker(
    role: str,
    phase: Phase,
    command: Sequence[str],
    env: Mapping[str, str] | None = None,
    provider: str | None = None,
) -> Worker:
    program = os.path.basename(command[0])
    provider = provider or (program if program in AGENTS else COMMAND)
    if _is_indirect(command, provider):
        parsed = Parsed(options=[(INDIRECT, "")])
    else:
        parsed = load_provider(provider).read_arguments(command[1:])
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


def configured_workers(settings: Settings, phase: Phase) -> list[Worker]:
    return [
        read_worker(name, role.phase, role.command, role.env, role.provider)
        for name, role in settings.workers.items()
        if role.phase == phase
    ]


def _is_indirect(command: Sequence[str], provider: str) -> bool:
    """Whether the agent, or its package, is named among the arguments of some other program."""
    if provider in (COMMAND, os.path.basename(command[0])):
        return False
    before = takewhile(lambda word: word not in ("exec", "e", "run", "--"), command[1:])
    return any(re.fullmatch(rf"(?:\S*/)?{provider}(?:-ai|\.js)?(?:@\S+)?", word) for word in before)
