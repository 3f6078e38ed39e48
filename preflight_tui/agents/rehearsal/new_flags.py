"""Flags that are newer than Preflight's table of them. The agent's own help says what they are."""

import json
import re
from collections.abc import Mapping, Sequence
from difflib import get_close_matches

from preflight_tui.agents.base import Invocation, load_agent
from preflight_tui.agents.command_line import Grammar, Parsed, parse
from preflight_tui.agents.help_text import HelpEntry, help_entries
from preflight_tui.agents.rehearsal.conversation import PROMPT
from preflight_tui.agents.rehearsal.program import AgentProgram
from preflight_tui.agents.roles import as_parsed
from preflight_tui.agents.worker import Worker, require_reproducible
from preflight_tui.common.blockers import BlockedError, Kind
from preflight_tui.common.text import listed, quoted, shown

_LEADS_ELSEWHERE = r"(?i)\b(?:cloud|remote|background|daemon|worktree|provider|endpoint|base.url|server mode)\b"
_PART_OF_A_PROMPT = r"(?i)prompt|message|task|query|instructions"
"""In the name that the help gives to a flag's value."""


def with_accepted_flags(invocation: Invocation, program: AgentProgram) -> Worker:
    """The worker, with its unknown flags among those that are passed on. Raises `BlockedError` unless all may be."""
    worker, agent = invocation.worker, load_agent(invocation.worker.provider)
    arguments = [argument for argument in program.arguments if argument != PROMPT]
    unknown = list(dict.fromkeys(agent.read_arguments(arguments).unknown))
    require_reproducible(worker.but(refused=tuple(name for name in worker.refused if name not in unknown)))
    if not unknown:
        return worker
    entries = _help(program, agent.grammar, arguments)
    for name in unknown:
        _require_acceptable(name, entries, agent.title)
    _require_accepted({name: entries[name] for name in unknown}, worker, agent.title)

    grammar = _extended(agent.grammar, {name: entries[name] for name in unknown})
    parsed = agent.parse_arguments(grammar, arguments)
    has_added_prompt = invocation.is_launch or invocation.command[-1] == PROMPT
    ends_in_prompt = has_added_prompt and program.arguments[-1] == invocation.command[-1] and not _has_prompt(parsed)
    if ends_in_prompt and (flag := parse(grammar, program.arguments[:-1]).open_flag) in unknown:
        raise BlockedError(
            Kind.CANNOT_REHEARSE,
            f"{flag} takes the command's last word for its value, and that may be the prompt",
            f"Write it as `{flag}=VALUE`.",
        )
    return as_parsed(worker, parsed, ends_in_prompt=ends_in_prompt and parsed.needs_prompt)


def _help(program: AgentProgram, grammar: Grammar, arguments: Sequence[str]) -> dict[str, HelpEntry]:
    """That of the launch's subcommand."""
    subcommand = [word for word in parse(grammar, arguments).words if word in grammar.unattended_subcommands.split()]
    ended = program.run_without_login([*subcommand[:1], "--help"])
    return help_entries(f"{ended.output}\n{ended.errors}")


def _require_acceptable(name: str, entries: Mapping[str, HelpEntry], title: str) -> None:
    if name not in entries:
        nearest = get_close_matches(name, entries)
        raise BlockedError(
            Kind.CANNOT_REHEARSE,
            f"the launch has {shown(name)}, which neither Preflight nor {title}'s help knows"
            + (f" (nearest: {listed(nearest)})" if nearest else ""),
            "Correct it, or leave it out. Put `--` before a prompt that starts with a dash.",
        )
    if re.search(_LEADS_ELSEWHERE, entries[name].text):
        raise BlockedError(
            Kind.CANNOT_REHEARSE,
            f"{name} may take {title} where a rehearsal can't follow. Its help says {quoted(entries[name].text)}",
            "Launch without it, or update Preflight.",
        )


def _require_accepted(entries: Mapping[str, HelpEntry], worker: Worker, title: str) -> None:
    if names := tuple(name for name in entries if name not in worker.rehearsal.accept):
        lines = " and ".join(quoted(entries[name].text) for name in names)
        raise BlockedError(
            Kind.FLAG_NOT_ACCEPTED,
            f"Preflight does not know {listed(names)}. {title}'s help says {lines}",
            f"If that calls no model and does no harm in a rehearsal, add `accept: {json.dumps(names)}` to the role.",
            subjects=names,
        )


def _extended(grammar: Grammar, entries: Mapping[str, HelpEntry]) -> Grammar:
    """A flag that carries a prompt is neither passed on nor stored."""
    prompts = [name for name, entry in entries.items() if re.search(_PART_OF_A_PROMPT, entry.value)]
    declared = [f"{name}{entry.value_count}" for name, entry in entries.items()]
    return grammar.but(
        other_flags=" ".join([grammar.other_flags, *declared]),
        left_out_flags=" ".join([grammar.left_out_flags, *prompts]),
    )


def _has_prompt(parsed: Parsed) -> bool:
    return parsed.has_prompt or bool(parsed.literal) or ("--prompt", "") in parsed.options
