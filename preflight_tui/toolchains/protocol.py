"""What Preflight asks of every toolchain."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal, Protocol

from preflight_tui.common.record import Record
from preflight_tui.manifest.settings import Settings
from preflight_tui.workspace.identity import Identities
from preflight_tui.workspace.project import Project
from preflight_tui.workspace.variables import Variables

if TYPE_CHECKING:
    from preflight_tui.advice.rule import Rule
    from preflight_tui.workspace.copy import Copy


class Binding(Record):
    """Files or package folders whose change makes a result stale."""

    name: str
    """It is stored with results, and shown as in `interpreter changed`."""
    paths: tuple[str, ...]
    kind: Literal["files", "packages"] = "files"


class StarterCheck(Record):
    """A check that `init` proposes."""

    id: str
    argv: list[str]
    recovery: str


class Toolchain(Protocol):
    """All that Preflight knows about one language's tools. Its module has this class as `TOOLCHAIN`.

    Every method has a default that does nothing, so a toolchain implements only what it needs.
    """

    package_folders: ClassVar[tuple[str, ...]] = ()
    """The names of the ignored folders that it installs packages in. The source copy gets them."""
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

    def starter_checks(self, files: Sequence[str]) -> Iterable[StarterCheck]:
        """The cheapest checks that show that the tests can be built or collected, judging from the project's files."""
        return ()

    def placeholders(self) -> Mapping[str, str]:
        """What names in braces stand for in a check's `argv`."""
        return {}

    def runner_environment(self, environment: Mapping[str, str]) -> Mapping[str, str]:
        """The environment of runner probes. A worker gets only what its launch would."""
        return environment

    def probe_variables(self, folder: Path, copy: "Copy | None", *, is_runner: bool) -> Variables:
        """Changes to the environment of a probe whose project is in `folder`."""
        return Variables()

    def bindings(
        self, executable: str | None, environment: Mapping[str, str], links: Callable[[], Sequence[str]]
    ) -> Iterable[Binding]:
        """What binds a check that starts `executable` in that environment.

        `links` gives the ignored folders that the source copy gets, and waits for Git to list the source.
        """
        return ()

    def prepare_copy(self, copy: "Copy") -> None:
        """Keep anything that was built or installed from the workspace from answering for the copy."""

    def hint_rules(self) -> Sequence["Rule"]:
        """Advice for this toolchain's errors."""
        return ()
