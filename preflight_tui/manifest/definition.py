"""All that an operator approves, and reading it from disk."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from preflight_tui.common.errors import UnusableError
from preflight_tui.common.verdict import Record
from preflight_tui.manifest.design import Export
from preflight_tui.manifest.manifest import Manifest, faults_across_fields
from preflight_tui.manifest.settings import SETTINGS_NAME, Plan, Settings
from preflight_tui.manifest.syntax import read_data

Model = TypeVar("Model", bound=BaseModel)


class Definition(Record):
    """The manifest, settings, plan and export manifest, by meaning."""

    manifest_path: str
    """Relative to the project where it lies inside, so that it holds in every worktree."""
    manifest: Manifest
    settings: Settings
    has_settings: bool
    plan: Plan | None = None
    export: Export | None = None

    @property
    def settings_path(self) -> str:
        return settings_beside(self.manifest_path)

    @property
    def export_path(self) -> str | None:
        return self.settings.design_manifest or (self.manifest.design and self.manifest.design.manifest) or None


@dataclass(frozen=True)
class OnDisk:
    """A definition as it is saved now. A faulty plan or export blocks a gate, and no more."""

    definition: Definition
    plan_problems: tuple[str, ...] = ()
    export_problems: tuple[str, ...] = ()


def settings_beside(manifest_path: str) -> str:
    return os.path.join(os.path.dirname(manifest_path), SETTINGS_NAME)


def load(
    model: type[Model],
    root: Path,
    name: str,
    more_faults: Callable[[dict[str, Any]], Iterable[str]] = lambda _: (),
) -> Model:
    """Read one file, or raise with every fault in it."""
    data, problems = read_data(root / name, name)
    data = {} if data is None else data
    faults = list(more_faults(data)) if isinstance(data, dict) else []
    try:
        document = model.model_validate(data)
    except ValidationError as error:
        from preflight_tui.manifest.explain import explain

        faults[:0] = explain(error, model)
    if problems or faults:
        raise UnusableError(*problems, *(f"{name}: {fault}" for fault in faults))
    return document


def load_manifest(root: Path, name: str) -> Manifest:
    return load(Manifest, root, name, faults_across_fields).model_copy(update={"schema_url": None})


def read_definition(root: Path, manifest_path: str) -> OnDisk:
    settings_path = settings_beside(manifest_path)
    has_settings = os.path.lexists(root / settings_path)
    manifest, problems = _attempt(lambda: load_manifest(root, manifest_path))
    settings, more = _attempt(lambda: load(Settings, root, settings_path) if has_settings else Settings())
    if manifest and settings:
        known = {check.id for check in manifest.checks}
        more = tuple(
            f"{settings_path}: exclusive[{index}]: no check has the id {name!r}. Correct or remove it."
            for index, name in enumerate(settings.exclusive)
            if name not in known
        )
    if not manifest or not settings or more:
        raise UnusableError(*problems, *more)
    bare = Definition(manifest_path=manifest_path, manifest=manifest, settings=settings, has_settings=has_settings)
    plan, plan_problems = _optional(Plan, root, settings.plan)
    export, export_problems = _optional(Export, root, bare.export_path)
    return OnDisk(bare.but(plan=plan, export=export), plan_problems, export_problems)


def _optional(model: type[Model], root: Path, name: str | None) -> tuple[Model | None, tuple[str, ...]]:
    return _attempt(lambda: load(model, root, name)) if name else (None, ())


def _attempt(read: Callable[[], Model]) -> tuple[Model | None, tuple[str, ...]]:
    try:
        return read(), ()
    except UnusableError as error:
        return None, error.problems
