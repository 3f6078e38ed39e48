"""Changing the agent's flags in a role's command."""

from collections.abc import Sequence
from itertools import pairwise

from preflight_tui.advice.grant import RoleChange
from preflight_tui.agents.wrappers import unwrap
from preflight_tui.manifest.settings import Role


def adding(*pairs: tuple[str, str], takes_several: bool = False) -> RoleChange:
    """Add each flag with its value. One that `takes_several` would swallow a prompt, so `--` must follow it."""

    def change(role: Role) -> Role:
        lead, flags, rest = _parts(role.command)
        added = [word for pair in pairs if pair not in pairwise(flags) for word in pair]
        if added and takes_several:
            rest = rest or ["--"]
        return role.but(command=[*lead, *flags, *added, *rest])

    return change


def leading(change: RoleChange) -> RoleChange:
    """Put the flags that a change adds first, for a command that ends in the flag which takes the prompt."""

    def moved(role: Role) -> Role:
        count = len(_parts(role.command)[1])
        changed = change(role)
        lead, flags, rest = _parts(changed.command)
        return changed.but(command=[*lead, *flags[count:], *flags[:count], *rest])

    return moved


def replacing(aliases: Sequence[str], value: str) -> RoleChange:
    """Give a flag another value where it stands, or else add it under the first of its names."""

    def change(role: Role) -> Role:
        lead, flags, rest = _parts(role.command)
        places = [(index, alias) for index, word in enumerate(flags) for alias in aliases if _is_flag(word, alias)]
        for index, alias in places:
            if flags[index] == alias:
                flags[index + 1 : index + 2] = [value]
            else:
                flags[index] = f"{alias}={value}"
        return role.but(command=[*lead, *flags, *([] if places else [aliases[0], value]), *rest])

    return change


def _is_flag(word: str, alias: str) -> bool:
    is_short = not alias.startswith("--")
    return word == alias or word.startswith(alias if is_short else f"{alias}=")


def _parts(command: Sequence[str]) -> tuple[list[str], list[str], list[str]]:
    """The wrappers and the program, the agent's arguments before any `--`, and the rest."""
    parts = unwrap(command)
    arguments = list(parts.arguments)
    end = arguments.index("--") if "--" in arguments else len(arguments)
    return [*parts.wrapper, *parts.program], arguments[:end], arguments[end:]
