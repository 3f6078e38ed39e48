"""What a toolchain proposes to `init`, and finding its projects in a repository that mixes several."""

import posixpath
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from preflight_tui.common.record import Record
from preflight_tui.common.text import listed
from preflight_tui.workspace.git import GitCall

BUILD_SECONDS = 900
"""The deadline for a check that compiles, which in the source copy starts from nothing."""

_NOT_THE_PROJECTS_OWN = frozenset(
    {"benches", "benchmarks", "deps", "doc", "docs", "example", "examples", "extern", "external", "fixtures", "fuzz"}
    | {"samples", "templates", "test", "testdata", "tests", "third-party", "third_party", "vendor", "__tests__"}
)
_DEEPEST = 3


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
    """A `setup` step. Its paths are relative to its starter's folder."""

    id: str
    argv: list[str]
    creates: str
    """It is empty if the step only fills a cache outside the project."""
    paths: list[str]
    timeout_seconds: int = 600


class Starter(Record):
    """One recognised project."""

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


def project_folders(files: Sequence[str], markers: Collection[str]) -> list[str]:
    """The outermost folders that have a file with one of those names, apart from examples and others' code."""
    marked = {posixpath.dirname(path) for path in files if posixpath.basename(path) in markers}
    found: list[str] = []
    for folder in sorted(filter(_may_hold_a_project, marked)):
        if not any(outer == "" or folder.startswith(f"{outer}/") for outer in found):
            found.append(folder)
    return found


def files_in(folder: str, files: Sequence[str]) -> list[str]:
    """Those of the files that are below the folder, relative to it."""
    prefix = f"{folder}/" if folder else ""
    return [path.removeprefix(prefix) for path in files if path.startswith(prefix)]


def text_of(path: Path) -> str:
    """A project file's text. One that is missing or can't be read is for the project's own tools to report."""
    try:
        return path.read_text("utf-8-sig", "replace") if path.is_file() else ""
    except OSError:
        return ""


def toml_of(path: Path) -> dict[str, Any]:
    """Don't change the result, which is shared. A file that can't be parsed is for the project's tools to report."""
    return _parsed_toml(text) if (text := text_of(path)) else {}


@lru_cache(maxsize=256)
def _parsed_toml(text: str) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError):
        return {}


def is_ignored(folder: Path, path: str) -> bool:
    """Whether Git would ignore it. It need not exist, so a folder's path must end in a slash."""
    return bool(GitCall(folder, "check-ignore", "--", path).output(may_fail=True))


def unignored_outputs(root: Path, folder: str, outputs: Sequence[str]) -> list[str]:
    """A note for the operator, if a build would write there and so change the source."""
    paths = [posixpath.join(folder, output) for output in outputs]
    unignored = [path for path in paths if not is_ignored(root, path)]
    if not unignored:
        return []
    return [f"Add {listed(unignored)} to .gitignore. The build writes there, and a check must not add source."]


def _may_hold_a_project(folder: str) -> bool:
    parts = folder.split("/")
    return len(parts) <= _DEEPEST and not any(part.startswith(".") or part in _NOT_THE_PROJECTS_OWN for part in parts)
