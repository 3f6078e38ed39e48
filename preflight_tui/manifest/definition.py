"""All that an operator approves, and reading it from disk."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from preflight_tui.common import release
from preflight_tui.common.errors import UnusableError
from preflight_tui.common.files import digest
from preflight_tui.common.record import Record
from preflight_tui.manifest.export import Export
from preflight_tui.manifest.manifest import Manifest
from preflight_tui.manifest.parsing import is_yaml, parse_export, parse_manifest, parse_plan, parse_settings, read_text
from preflight_tui.manifest.settings import SETTINGS_NAME, Settings

T = TypeVar("T")


class Definition(Record):
    """The manifest, settings, plan and export manifest, by meaning."""

    manifest_path: str
    """Relative to the project where it lies inside, so that it holds in every worktree."""
    manifest: Manifest
    settings: Settings
    has_settings: bool
    plan: dict[str, Any] | None = None
    export: Export | None = None
    texts: dict[str, str] = {}
    """For each of those four fields, a digest of the text that it was read from and the release that validated it."""

    @property
    def settings_path(self) -> str:
        return settings_beside(self.manifest_path)

    @property
    def export_path(self) -> str | None:
        return self.settings.design_manifest or (self.manifest.design and self.manifest.design.manifest) or None

    def with_plan_of(self, other: "Definition") -> "Definition":
        return self.but(plan=other.plan, texts=self.texts | {"plan": other.texts.get("plan", "")})


class OnDisk(Record):
    """A definition as it is saved now. A faulty plan or export blocks a gate, and no more."""

    definition: Definition
    plan_problems: tuple[str, ...] = ()
    export_problems: tuple[str, ...] = ()
    contents: dict[str, str] = {}
    """The text of the manifest and of the settings, by the definition's field."""


def settings_beside(manifest_path: str) -> str:
    return os.path.join(os.path.dirname(manifest_path), SETTINGS_NAME)


def read_definition(root: Path, manifest_path: str, *known: Definition) -> OnDisk:
    """A file whose text this release has already read into one of `known` is not parsed again."""
    reader, settings_path = _Reader(root, known), settings_beside(manifest_path)
    has_settings = os.path.lexists(root / settings_path)
    manifest, problems = reader.read("manifest", manifest_path, parse_manifest)
    settings, more = reader.read("settings", settings_path, parse_settings) if has_settings else (Settings(), ())
    if not has_settings:
        more = tuple(_misnamed_settings(root, settings_path))
    elif manifest and settings:
        more = tuple(_faulty_ids(manifest, settings, settings_path))
    if not manifest or not settings or more:
        raise UnusableError(*problems, *more, file=settings_path if has_settings and not problems else manifest_path)
    contents = dict(reader.contents)
    bare = Definition(manifest_path, manifest, settings, has_settings)
    plan, plan_problems = reader.read("plan", settings.plan, parse_plan)
    export, export_problems = reader.read("export", bare.export_path, parse_export)
    return OnDisk(bare.but(plan=plan, export=export, texts=reader.texts), plan_problems, export_problems, contents)


def read_export(root: Path, name: str, known: Definition) -> tuple[Export | None, tuple[str, ...]]:
    return _Reader(root, [known]).read("export", name, parse_export)


def _misnamed_settings(root: Path, settings_path: str) -> Iterator[str]:
    for name in (settings_path.removesuffix("yaml") + suffix for suffix in ("yml", "json")):
        if (root / name).exists():
            yield f"{name}: is not read. Rename it to {SETTINGS_NAME}."


def _faulty_ids(manifest: Manifest, settings: Settings, settings_path: str) -> Iterator[str]:
    ids = {check.id for check in manifest.checks}
    for index, name in enumerate(settings.exclusive):
        if name not in ids:
            yield f"{settings_path}: exclusive[{index}]: no check has the id {name!r}. Correct or remove it."
    for index, step in enumerate(settings.setup):
        if step.id in ids:
            yield f"{settings_path}: setup[{index}].id: a check has the id {step.id!r} too. Give the step another."


class _Reader:
    def __init__(self, root: Path, known: Sequence[Definition]) -> None:
        self._root, self._known = root, known
        self.texts: dict[str, str] = {}
        self.contents: dict[str, str] = {}

    def read(self, field: str, name: str | None, parse: Callable[[str, str], T]) -> tuple[T | None, tuple[str, ...]]:
        """What the file holds for that field of a definition, or its problems."""
        if not name:
            return None, ()
        try:
            text = read_text(self._root / name, name)
            mark = digest([release.__version__, is_yaml(name), text])
            known = next((each for each in self._known if each.texts.get(field) == mark), None)
            document: T = getattr(known, field) if known else parse(text, name)
        except UnusableError as error:
            return None, error.problems
        self.texts[field], self.contents[field] = mark, text
        return document, ()
