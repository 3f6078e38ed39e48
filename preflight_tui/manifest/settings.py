"""The settings beside a manifest, and the plan that they may name."""

import os
import re
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import parse_qs, urlsplit

from preflight_tui.common.record import Record
from preflight_tui.common.status import GATES, Phase
from preflight_tui.manifest.fields import (
    After,
    Argv,
    Document,
    Folder,
    Limits,
    Name,
    OneOf,
    Positive,
    Prose,
    RelativePath,
    Text,
    Word,
    repeated,
)

SETTINGS_NAME = "preflight.settings.yaml"

AGENTS = ("codex", "opencode", "claude", "gemini", "copilot")
"""Each names a program, a value of a role's `provider`, and a package in `agents`. `init` prefers the earlier."""
COMMAND = "command"
"""The `provider` of a role that launches any other program."""

Method = Literal["rehearsal", "helper"]
"""How a worker is probed: through its real launch, or through a command that its agent ships."""

Variable = Annotated[str, Limits(pattern=r"^[^=\x00]+$")]


def figma_target(url: str) -> tuple[str, str | None]:
    """The file key of a Figma URL, and its node if it names one."""
    parts = urlsplit(url)
    match = re.match(r"/(?:design|file|proto)/([A-Za-z0-9]+)(?:/|$)", parts.path)
    if not match:
        raise ValueError("must be a Figma URL with /design/KEY, /file/KEY or /proto/KEY.")
    nodes = parse_qs(parts.query).get("node-id")
    return match[1], nodes[0].replace("-", ":") if nodes else None


def _figma_url(url: str) -> str:
    figma_target(url)
    return url


def _linkable(path: str) -> str:
    if own := {".git", ".preflight"}.intersection(path.split("/")):
        raise ValueError(f"the source copy must have its own {min(own)}. Remove this entry.")
    return path


class Need(Record):
    """One entry of a role's `needs`."""

    kind: Literal["command", "server", "tool", "instructions", "skill"]
    name: str

    @property
    def gate(self) -> str:
        """Its id. No check and no other gate has a colon in its own."""
        return f"{self.kind}:{self.name}"

    @property
    def promise(self) -> str:
        """What it means that its gate is READY."""
        return {
            "command": "The agent would start this line with no question. It was not run.",
            "server": "The server started.",
            "tool": "The model is offered this tool, and may call it. It was not called.",
            "instructions": "The whole text reaches the model, with what it imports.",
            "skill": "The model is told of this skill, and may use it.",
        }[self.kind]


class Needs(Document):
    """What a role's task needs. Each entry is a gate of its own."""

    commands: list[Prose] = []
    """Lines of shell that the agent must be willing to start. They are never run."""
    servers: list[Word] | None = None
    """MCP servers that must start. If this is not set, they are those of the project's files and the launch's flags."""
    tools: list[Word] = []
    """Tools that the model must be offered, and may call. An MCP tool is `SERVER/TOOL`."""
    instructions: list[RelativePath] | None = None
    """Files whose whole text must reach the model. If this is not set, a fault in the project's own is a warning."""
    skills: list[Word] = []

    @property
    def entries(self) -> list[Need]:
        needs = [
            *(Need("command", line) for line in self.commands),
            *(Need("server", name) for name in self.servers or ()),
            *(Need("tool", name) for name in self.tools),
            *(Need("instructions", path) for path in self.instructions or ()),
            *(Need("skill", name) for name in self.skills),
        ]
        return list(dict.fromkeys(needs))


class Role(Document):
    """A worker, given as the command line that would launch it."""

    phase: Phase
    command: Argv
    env: dict[Variable, Text] = {}
    provider: Annotated[str, OneOf((*AGENTS, COMMAND))] | None = None
    probe: Method | None = None
    edits: list[Folder] = []
    """Folders in which the agent's own editing tool must be able to create a file."""
    accept: list[Word] = []
    """The hooks that a rehearsal may set off without need, and the flags that it may pass on without knowing them."""
    needs: Needs = Needs()


def _not_a_gate(name: str) -> str:
    if name in GATES:
        raise ValueError(f"{name!r} is the name of one of Preflight's gates. Give the step another id.")
    return name


class Step(Document):
    """A command that installs what the checks need. It runs in the workspace, outside any sandbox."""

    id: Annotated[Name, After(_not_a_gate)]
    argv: Argv
    creates: RelativePath | None = None
    paths: list[Word] = []
    cwd: RelativePath | None = None
    timeout_seconds: Positive = 600.0

    def lacks_result(self, root: Path) -> bool:
        """Whether what it creates is missing from the project. A step that only fills a cache creates nothing there."""
        return bool(self.creates) and not os.path.exists(f"{root}/{self.creates}")


def _with_distinct_ids(steps: list[Step]) -> list[Step]:
    if twice := repeated(step.id for step in steps):
        raise ValueError(f"the id {twice[0]!r} is repeated. Give each step its own.")
    return steps


class Settings(Document):
    """What belongs to this project's set-up, and not in a portable manifest."""

    workers: dict[Name, Role] = {}
    probe: Method | None = None
    record: bool = True
    """Whether `exec` stays as each launch's parent, to keep its output, its status and what it changed."""
    pass_env: list[Variable] = []
    python: Word | None = None
    link: list[Annotated[RelativePath, After(_linkable)]] = []
    jobs: Annotated[int, Limits(gt=0)] = 4
    exclusive: list[Word] = []
    plan: Word | None = None
    design_manifest: Word | None = None
    figma: Annotated[Word, After(_figma_url)] | None = None
    setup: Annotated[list[Step], After(_with_distinct_ids)] = []
    notify: Argv | None = None

    @property
    def binding(self) -> dict[str, object]:
        """The settings that can change what any probe does, and so bind every result."""
        return {"python": self.python, "link": self.link, "pass_env": self.pass_env}


class Criterion(Document, forbid_unknown_fields=False):
    id: Word
    verification_method: Text


class Plan(Document, forbid_unknown_fields=False):
    """The part of a plan that Preflight reads."""

    acceptance_criteria: list[Criterion]
