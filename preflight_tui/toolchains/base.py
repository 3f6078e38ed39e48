"""What Preflight asks of a toolchain, and the table of toolchains.

Every attempt loads all of them. So none compiles a pattern as it loads, or imports a parser before it needs one.
"""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import ClassVar, Literal, Protocol

from preflight_tui.advice.failure import Cache
from preflight_tui.advice.hints import HintRule
from preflight_tui.common.blockers import Blocker
from preflight_tui.common.record import Record
from preflight_tui.manifest.settings import Settings
from preflight_tui.workspace.copy import Copy
from preflight_tui.workspace.environment import Variables
from preflight_tui.workspace.identity import Identities
from preflight_tui.workspace.project import Project
from preflight_tui.workspace.source import Source

TOOLCHAINS = ("python", "node", "rust", "go", "c", "jvm")
"""Each is a module or package beside this one, and no other code names it."""
BUILD_SECONDS = 900
"""The deadline for a check that compiles, which in the source copy starts from nothing."""


class Binding(Record):
    """Files or package folders whose change makes a result stale."""

    name: str
    """It is stored with results, and shown as in `interpreter changed`."""
    paths: tuple[str, ...]
    kind: Literal["files", "packages"] = "files"


class Layout(Protocol):
    """The repository's files. Using either property waits for Git to list them."""

    @property
    def source(self) -> Source: ...

    @property
    def links(self) -> list[str]:
        """The ignored paths that the source copy gets too, relative to the top of the repository."""


class Call(Record):
    """A check's command, as one prober would start it in the workspace."""

    argv: Sequence[str]
    executable: str | None
    """The file that its first word resolves to."""
    environment: Mapping[str, str]
    """The prober's, with the check's `env`."""
    is_runner: bool
    folder: Path
    """Where it starts in the workspace: the project's root, or the check's `cwd`."""


class StarterCheck(Record):
    """The cheapest command that shows that the tests can be built or collected, as an agent would type it."""

    id: str
    argv: list[str]
    recovery: str
    timeout_seconds: int | None = None
    env: Mapping[str, str] = {}
    is_exclusive: bool = False
    """Whether two at once would spoil each other's outputs."""
    is_only_for_worker: bool = False
    """Whether it tells nothing without an agent."""
    is_about_the_sandbox: bool = False
    """Whether it tells nothing unless the agent's command has a sandbox."""


class StarterStep(Record):
    """A `setup` step. Its paths are relative to its project's folder."""

    id: str
    argv: list[str]
    creates: str
    """It is empty if the step only fills a cache outside the project."""
    paths: list[str]
    timeout_seconds: int = 600


Purpose = Literal["test", "lint", "build"]


class UsualCommand(Record):
    """A command that an agent is likely to type."""

    purpose: Purpose
    line: str
    starts: Sequence[str]
    """Its spellings, each to be allowed with any further arguments. `line` begins with one of them."""
    folder: str = ""
    is_needed: bool = True
    """Whether it belongs in a role's `needs`. If not, it only gets rules."""

    @property
    def typed(self) -> str:
        """As it is typed at the top of the project."""
        return f"cd {shlex.quote(self.folder)} && {self.line}" if self.folder else self.line


class Recipe(Record):
    """Commands that a project has given a name: a package's script, or a target of Make or just."""

    folder: str
    name: str
    program: str
    spellings: Sequence[str]
    """The commands that start it in its folder, with the most usual first."""
    body: str
    also_runs: Sequence[str]
    """The names of those in its folder that run before or after it."""
    is_default: bool = False
    """Whether its program runs it when it is given no name."""
    other_callers: Sequence[str] = ()
    """The other programs that can start it by its name."""

    @property
    def callers(self) -> tuple[str, ...]:
        return self.program, *self.other_callers


class DetectedProject(Record):
    """A project that a toolchain has recognised, with what `init` should write for it."""

    title: str
    """Its language and tool, such as `Python with uv`."""
    folder: str
    """Where its commands start, relative to Preflight's project. It is empty for the top."""
    checks: Sequence[StarterCheck]
    setup: Sequence[StarterStep] = ()
    notes: Sequence[str] = ()
    """Sentences for the operator, such as that the build output is not ignored by Git."""
    placeholders: Mapping[str, str] = {}
    """What names in braces will stand for once its steps have run, where that is not what they stand for now."""
    caches: Sequence[str] = ()
    """The variables that move the caches without which its tools can't work, and which a sandbox keeps read-only."""
    sandbox_note: str = ""
    """A sentence for the operator, if a sandbox denies its tools something that only the operator should grant."""
    commands: Sequence[UsualCommand] = ()
    """Those of its own tools, as they are typed in its folder."""


class Toolchain(Protocol):
    """All that Preflight knows about one language's tools. Its module has this class as `TOOLCHAIN`.

    Every method has a default that does nothing, so a toolchain implements only what it needs. All toolchains are asked
    about every project, so each must be quick to load and to find that it has nothing to say.
    """

    package_folders: ClassVar[tuple[str, ...]] = ()
    """The names of the ignored folders and files that it installs. The source copy gets its own."""
    packages_binding: ClassVar[str] = ""
    """The name of its binding of the kind `packages`."""

    project: Project
    settings: Settings
    environment: Mapping[str, str]
    """The scrubbed environment."""

    def __init__(self, project: Project, settings: Settings, environment: Mapping[str, str]) -> None:
        self.project, self.settings, self.environment = project, settings, environment

    @classmethod
    def read_packages(cls, folder: str, identities: Identities) -> dict[str, str]:
        """An identity for each package in a folder, by its path. It must be far quicker than reading every file."""
        return {}

    @classmethod
    def neighbours(cls, source: Source) -> Iterable[Path]:
        """The folders outside the repository that the project reaches by a relative path, such as `../common`.

        The source copy can reach them by the same path, and their files bind every check.
        """
        return ()

    def detect(self, files: Sequence[str]) -> Iterable[DetectedProject]:
        """The projects that it recognises among the files, for `init`. It runs nothing."""
        return ()

    def recipes(self, files: Sequence[str]) -> Iterable[Recipe]:
        """The scripts that the files declare in any folder, for `init`. It runs nothing."""
        return ()

    def tool_patterns(self) -> Mapping[Purpose, str]:
        """How commands begin that start its test runners and linters. `init` looks for them in instruction files."""
        return {}

    def placeholders(self, copy: Copy | None) -> Mapping[str, str]:
        """What names in braces stand for in a check's `argv`, in the source copy or else in the workspace."""
        return {}

    def runner_environment(self, environment: Mapping[str, str]) -> Mapping[str, str]:
        """The environment of runner probes. A worker gets only what its launch would."""
        return environment

    def probe_variables(self, call: Call, folder: Path, copy: Copy | None) -> Variables:
        """Changes to the environment of a probe whose project is in `folder`."""
        return Variables()

    def bindings(self, call: Call, layout: Layout) -> Iterable[Binding]:
        """What binds the check's result, beside the source."""
        return ()

    def blockers(self, call: Call, layout: Layout) -> Iterable[Blocker]:
        """Why the check must not be probed, because passing it would prove nothing."""
        return ()

    def packages_in_use(self, source: Source) -> Iterable[str]:
        """Ignored folders of packages that probes use, whatever their names. The source copy gets its own of these too.

        They are relative to the top of the repository.
        """
        return ()

    def prepare_copy(self, copy: Copy) -> None:
        """Keep anything that was built or installed from the workspace from answering for the copy."""

    def caches(self, environment: Mapping[str, str], layout: Layout) -> Iterable[Cache]:
        """The folders outside the project that its tools write to, if the project uses those tools."""
        return ()

    def hint_rules(self, layout: Layout) -> Sequence[HintRule]:
        """Advice for this toolchain's errors."""
        return ()

    def error_patterns(self) -> Sequence[str]:
        """How its tools word the line that says why they failed, with the most telling pattern first.

        `^` and `$` match at each line. If a pattern has groups, only their text is shown.
        """
        return ()


@cache
def load_toolchains() -> tuple[type[Toolchain], ...]:
    return tuple(import_module(f"preflight_tui.toolchains.{name}").TOOLCHAIN for name in TOOLCHAINS)
