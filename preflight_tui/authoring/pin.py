"""The `pin` command, which adds inputs to the manifest or refreshes those that it has."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from preflight_tui.authoring.splicing import save_text, with_inputs
from preflight_tui.common.errors import UnusableError
from preflight_tui.common.files import real_path
from preflight_tui.common.text import shown
from preflight_tui.contracts.design import file_artifacts, frames
from preflight_tui.manifest import lfs
from preflight_tui.manifest.definition import Definition, OnDisk
from preflight_tui.manifest.fields import TooLargeError
from preflight_tui.manifest.manifest import MAX_INPUTS, Input
from preflight_tui.manifest.parsing import is_yaml, parse_manifest, read_text
from preflight_tui.manifest.validation import validate
from preflight_tui.verdict.review import review
from preflight_tui.verdict.run import Run
from preflight_tui.workspace.identity import MISSING, Identities, is_file
from preflight_tui.workspace.project import kept_files

_BYTECODE = re.compile(r"(?:^|/)__pycache__/|\.py[co]$")


def pin(run: Run, paths: Sequence[Path], *, design: bool = False) -> list[str]:
    """Pins the files and returns a line for each change. If any can't be pinned, nothing is written."""
    disk = review(run).disk
    definition, root = disk.definition, run.root
    pins = {pin.path: pin for pin in definition.manifest.inputs}
    wanted = [name for path in paths for name in _files(path, root, definition)]
    if design:
        wanted += _design_files(disk)
    if not paths and not design:
        wanted = list(pins)
    changes: list[str] = []
    problems: list[str] = []
    for name in dict.fromkeys(wanted):
        try:
            old, new = pins.get(name), _measure(root, name)
        except UnusableError as error:
            problems += error.problems
            continue
        if old != new:
            fields = [key for key in ("mode", "size", "sha256") if old and getattr(old, key) != getattr(new, key)]
            changes.append(f"refreshed {shown(name)} ({', '.join(fields)})" if old else f"added {shown(name)}")
            pins[name] = new
    if problems:
        raise UnusableError(*problems)
    if changes:
        _rewrite(disk, root, list(pins.values()))
    return changes


def _files(path: Path, root: Path, definition: Definition) -> Iterator[str]:
    documents, plan = (definition.manifest_path, definition.settings_path), definition.settings.plan
    own = (*documents, *(os.path.relpath(real_path(root / name), root) for name in documents))
    place = real_path(path) if path.is_dir() else real_path(path.parent) / path.name
    if not place.is_relative_to(root):
        raise UnusableError(f"{path} is outside the project. List such a file under runtime_files.")
    name = str(place.relative_to(root))
    if name in own:
        raise UnusableError(f"{name} is covered by the approval, and can't be pinned.")
    if not place.is_dir():
        yield name
        return
    listing = kept_files(place)
    names = sorted({os.path.normpath(f"{name}/{file}") for file in listing if os.path.lexists(place / file)})
    # A pinned plan would block the planning that rewrites it.
    left_out = (*own, plan and os.path.relpath(root / plan, root))
    names = [name for name in names if name not in left_out and not _BYTECODE.search(name)]
    if not names:
        raise UnusableError(f"{name} has no files that Git would keep. Add some, or stop ignoring them.")
    yield from names
    # The folder's pinned files are included too, so that one that was deleted is reported.
    yield from (pin.path for pin in definition.manifest.inputs if (root / pin.path).is_relative_to(place))


def _design_files(disk: OnDisk) -> list[str]:
    design = disk.definition.manifest.design
    if not design:
        raise UnusableError("--design: the manifest has no design. Add it first.")
    if disk.export_problems:
        raise UnusableError(*disk.export_problems)
    names = [design.manifest, *file_artifacts(disk.definition)]
    for frame in frames(disk.definition):
        for paths in frame.to_pin.values():
            names += paths
    return names


def _measure(root: Path, name: str) -> Input:
    path = root / name
    identity = Identities().of(str(path))
    if identity == MISSING:
        raise UnusableError(f"{shown(name)} does not exist. Correct the path, or take it out of the manifest.")
    if not is_file(identity) or path.resolve() != path:
        raise UnusableError(f"{shown(name)} is not a regular, readable file with no symlink in its path.")
    if lfs.is_pointer_file(path):
        raise UnusableError(f"{shown(name)} {lfs.IS_POINTER}. {lfs.PULL}")
    mode, sha256 = identity.split()
    measured, _ = validate(Input, Input(name, "file", mode, path.stat().st_size, sha256).data())
    if not measured:
        raise UnusableError(f"{shown(name)} has a name or mode that a manifest can't hold. Change it.")
    return measured


def _rewrite(disk: OnDisk, root: Path, inputs: list[Input]) -> None:
    name, manifest = disk.definition.manifest_path, disk.definition.manifest
    path = (root / name).resolve()
    try:
        text = with_inputs(read_text(path, name), manifest.inputs, inputs, as_yaml=is_yaml(name))
        is_right = parse_manifest(text, name) == manifest.but(inputs=inputs)
    except UnusableError as error:
        if isinstance(error, TooLargeError) or len(inputs) > MAX_INPUTS:
            raise
        is_right = False
    except ValueError:
        is_right = False
    if not is_right:
        fix = "Write them out, with no YAML anchors, aliases or merges" if is_yaml(name) else "Format the JSON as usual"
        raise UnusableError(f"{name}: inputs can't be edited safely. {fix}.")
    save_text(path, name, text)
