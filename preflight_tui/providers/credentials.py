"""The variables that a launch keeps for its agent, although they look like secrets.

An agent can write to its repository. So only configuration outside it can keep a variable, or one run could help the
next to any secret of the operator's.
"""

import os
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from preflight_tui.common.nested import merged
from preflight_tui.common.record import Record
from preflight_tui.common.text import listed
from preflight_tui.workspace.environment import Environment
from preflight_tui.workspace.project import Project

Layer = tuple[Path | None, dict[str, Any]]
"""One layer of an agent's configuration, with its file. A layer from a flag or a variable has none."""


class Credentials(Record):
    """Names of variables. It does no harm to list one that is not set, or that would not be withheld."""

    keys: Collection[str] = ()
    """They are kept, and are masked whatever their names."""
    named: Collection[str] = ()
    """What else the configuration outside the repository needs. They are kept, and masked if they look secret."""
    asked: Collection[str] = ()
    """What the whole configuration needs, the project's own included. The operator is told of any that is withheld."""


def outside_repository(project: Project, layers: Iterable[Layer]) -> dict[str, Any]:
    """The part of an agent's configuration that may keep a variable."""
    return merged(content for path, content in layers if content and not (path and is_in_repository(project, path)))


def is_in_repository(project: Project, path: Path) -> bool:
    """A link counts whichever way it points, and so does the main checkout of a worktree."""
    tops = filter(None, [project.repository.top, project.repository.main_checkout])
    places = [Path(os.path.realpath(each)) for each in (path, *Path(os.path.normpath(path)).parents)]
    return any(place.is_relative_to(top) for top in tops for place in places)


def asked_warnings(environment: Environment) -> list[str]:
    if not (names := environment.asked):
        return []
    them = listed(names, len(names))
    return [
        f"The project's own configuration of the agent asks for {them}, which only configuration outside the "
        f"repository can keep. If the agent may have that, add `pass_env: [{', '.join(names)}]` to the settings."
    ]
