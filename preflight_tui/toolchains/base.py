"""What Preflight asks of every toolchain."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal, Protocol

from preflight_tui.common.blockers import Blocker
from preflight_tui.common.record import Record
from preflight_tui.manifest.settings import Settings
from preflight_tui.workspace.environment import Variables
from preflight_tui.workspace.identity import Identities
from preflight_tui.workspace.project import Project
from preflight_tui.workspace.source import Source

if TYPE_CHECKING:
    from preflight_tui.advice.failure import Cache
    from preflight_tui.advice.rule import Rule
    from preflight_tui.toolchains.starting import Starter
    from preflight_tui.workspace.copy import Copy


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

    def starters(self, files: Sequence[str]) -> Iterable["Starter"]:
        """What `init` writes for each project that this toolchain recognises among the files. It runs nothing."""
        return ()

    def placeholders(self, copy: "Copy | None") -> Mapping[str, str]:
        """What names in braces stand for in a check's `argv`, in the source copy or else in the workspace."""
        return {}

    def runner_environment(self, environment: Mapping[str, str]) -> Mapping[str, str]:
        """The environment of runner probes. A worker gets only what its launch would."""
        return environment

    def probe_variables(self, call: Call, folder: Path, copy: "Copy | None") -> Variables:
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

    def prepare_copy(self, copy: "Copy") -> None:
        """Keep anything that was built or installed from the workspace from answering for the copy."""

    def caches(self, environment: Mapping[str, str], layout: Layout) -> Iterable["Cache"]:
        """The folders outside the project that its tools write to, if the project uses those tools."""
        return ()

    def hint_rules(self, layout: Layout) -> Sequence["Rule"]:
        """Advice for this toolchain's errors."""
        return ()

    def error_patterns(self) -> Sequence[str]:
        """How its tools word the line that says why they failed, with the most telling pattern first.

        `^` and `$` match at each line. If a pattern has groups, only their text is shown.
        """
        return ()
