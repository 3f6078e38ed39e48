"""Reading a worker from its launch command. The settings and `exec` share this one reading."""

import os
import re
from collections.abc import Mapping, Sequence
from itertools import takewhile

from preflight_tui.agents.base import agent_of_package, load_agent
from preflight_tui.agents.command_line import Parsed
from preflight_tui.agents.worker import Rehearsed, Worker
from preflight_tui.agents.wrappers import Unwrapped, secrets_in, unwrap
from preflight_tui.common.files import digest
from preflight_tui.common.status import Phase
from preflight_tui.manifest.definition import Definition
from preflight_tui.manifest.settings import AGENTS, COMMAND, Role, Settings
from preflight_tui.workspace.environment import scrub


def configured_workers(definition: Definition, phase: Phase) -> list[Worker]:
    roles = definition.settings.workers
    return [worker_in(definition, name, role) for name, role in roles.items() if role.phase == phase]


def worker_in(definition: Definition, name: str, role: Role, added: Sequence[str] = ()) -> Worker:
    role = role.but(probe=role.probe or definition.settings.probe)
    return read_worker(name, role, added=added)


def has_worker_probes(definition: Definition, phase: Phase) -> bool:
    manifest = definition.manifest
    return bool(manifest.design) or any(each.phase == phase and each.execution == "worker" for each in manifest.checks)


def every_secret(environment: Mapping[str, str], settings: Settings) -> set[str]:
    """Those that probes and roles see, and also those that are withheld from them."""
    secrets = set(scrub(environment, settings.pass_env, extra=environment).secrets)
    for role in settings.workers.values():
        secrets |= scrub({}, settings.pass_env, extra=role.env).secrets
        secrets |= secrets_in(role.command, (), settings.pass_env)
    return secrets


def read_worker(name: str, role: Role, *, added: Sequence[str] = ()) -> Worker:
    """`added` is the command's end, from `--arg`."""
    command, parts = role.command, unwrap(role.command)
    provider = role.provider or _recognised(parts)
    if provider == COMMAND or not parts.program:
        parts = Unwrapped((), (command[0],), tuple(command[1:]))
    parsed = Parsed() if _is_indirect(parts, provider) else load_agent(provider).read_arguments(parts.arguments)
    identity: list[object] = [name, role.phase, provider, command[0], parsed.options, parsed.refused, role.env]
    is_wrapped = parts.program != (command[0],) or bool(parts.wrapper)
    if is_wrapped:
        identity += [parts.wrapper, parts.program]
    if set(parsed.unknown) & set(role.accept):  # only the agent's help tells which of the words are their values
        identity.append(command[: len(command) - len(added)])
    rehearsed = None
    if provider != COMMAND and role.probe != "helper":
        fault = _prompt_fault(parsed, added)
        rehearsed = Rehearsed(tuple(parsed.kept), tuple(role.edits), fault, tuple(parsed.left_out), tuple(role.accept))
        identity.append("rehearsal")
    return Worker(
        id=digest(identity)[:16],
        role=name,
        phase=role.phase,
        provider=provider,
        executable=command[0],
        options=tuple(parsed.options),
        refused=tuple(parsed.refused),
        env=dict(role.env),
        wrapper=parts.wrapper,
        program=parts.program if is_wrapped else (),
        rehearsed=rehearsed,
        needs=role.needs,
    )


def as_parsed(worker: Worker, parsed: Parsed, *, ends_in_prompt: bool) -> Worker:
    """A rehearsed worker with other arguments, such as those with which a script really starts its agent."""
    fault = _swallowing(parsed) if parsed.open_flag and ends_in_prompt else parsed.prompt_fault
    rehearsed = worker.rehearsal.but(arguments=tuple(parsed.kept), prompt_fault=fault, left_out=tuple(parsed.left_out))
    return worker.but(options=tuple(parsed.options), refused=tuple(parsed.refused), rehearsed=rehearsed)


def _recognised(parts: Unwrapped) -> str:
    """The provider of a role that names none."""
    if len(parts.program) > 1:
        return agent_of_package(parts.program[-1]) or COMMAND
    name = os.path.basename(parts.program[0]) if parts.program else ""
    return name if name in AGENTS else COMMAND


def _swallowing(parsed: Parsed) -> str:
    advice = f"End the role's command with `{parsed.before_prompt}`."
    return f"{parsed.open_flag} would take an added argument for its own. {advice}"


def _prompt_fault(parsed: Parsed, added: Sequence[str]) -> str:
    is_swallowed = added and not any(word.startswith("-") for word in added)
    if parsed.open_flag and (is_swallowed or (parsed.needs_prompt and not parsed.has_prompt)):
        return _swallowing(parsed)
    return parsed.prompt_fault


def _is_indirect(parts: Unwrapped, provider: str) -> bool:
    """Whether the agent, or its package, is named among the arguments of a program that is no known wrapper.

    Those arguments are then not the agent's, and only a rehearsal shows what is.
    """
    if len(parts.program) > 1 or provider in (COMMAND, os.path.basename(parts.program[0])):
        return False
    before = takewhile(lambda word: word not in ("exec", "e", "run", "--"), parts.arguments)
    return any(re.fullmatch(rf"(?:\S*/)?{provider}(?:-ai|\.js)?(?:@\S+)?(?: .*)?", word, re.DOTALL) for word in before)
