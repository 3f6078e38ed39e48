"""The table of providers. Each is imported only when a worker needs it."""

import re
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from preflight_tui.agents.base import Agent

AGENTS = (
    "codex",
    "opencode",
    "claude",
    "gemini",
    "copilot",
)
"""Each is the name of a program, a value of a role's `provider`, and a package here. `init` prefers the earlier."""

COMMAND = "command"
"""The provider of every other program."""

PROVIDERS = (*AGENTS, COMMAND)


@cache
def load_agent(name: str) -> "Agent":
    provider: Agent = import_module(f"preflight_tui.agents.{name}").AGENT
    return provider


def agent_of_package(word: str) -> str | None:
    """The agent that npx would start for this word, which may have a version."""
    package = re.sub(r"(?<=.)@.*", "", word)
    return next((agent for agent in AGENTS if package in (agent, load_agent(agent).package)), None)


def agent_titles() -> str:
    """Every agent's name, for a sentence."""
    *others, last = (load_agent(name).title for name in AGENTS)
    return f"{', '.join(others)} or {last}"
