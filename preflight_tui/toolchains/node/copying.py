"""Keeping the workspace's Node packages from answering for the source copy's."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from preflight_tui.common.files import write_atomically
from preflight_tui.toolchains.node.installed import PNP_LOCATION, PNP_MAPS, PNP_VIRTUAL, real_location
from preflight_tui.workspace.copy import Copy
from preflight_tui.workspace.environment import Variables
from preflight_tui.workspace.project import Project

_NO_TYPES = "ignored-by-git.d.ts"
_BARRIER = {"types": _NO_TYPES, "exports": {path: {"types": f"./{_NO_TYPES}"} for path in (".", "./*")}}


def separate(project: Project, copy: Copy) -> None:
    top = project.repository.top
    for path in copy.packages:
        name = os.path.basename(path)
        if name in PNP_MAPS:
            original, own = top / path, copy.top / path
            text = os.fsdecode(original.read_bytes())
            _replace(own, _relocated_map(text, original.parent, top, own.parent))
        elif name == "node_modules":
            for script in _program_scripts(copy.top / path):
                text = os.fsdecode(script.read_bytes())
                _replace(script, _relocated(text, top, copy))
    _hide_linked_packages(project, copy)


def copy_variables(environment: Mapping[str, str], top: Path, copy: Copy) -> Variables:
    # pnpm would notice the new path and reinstall. The same check has already been probed in the workspace.
    values = {"pnpm_config_verify_deps_before_run": "false"} if _uses_pnpm(copy) else {}
    for name in ("NODE_PATH", "NODE_OPTIONS"):
        if f"{top}/" in environment.get(name, ""):
            values[name] = _relocated(environment[name], top, copy)
    folders = [each for each in environment.get("PATH", "").split(os.pathsep) if "/node_modules/.bin" in each]
    programs = tuple(_relocated(each, top, copy) for each in folders if each.startswith(f"{top}/"))
    return Variables(values, {"PATH": programs} if programs else {})


def _uses_pnpm(copy: Copy) -> bool:
    return any(os.path.isfile(copy.top / path / ".modules.yaml") for path in copy.packages)


def _program_scripts(modules: Path) -> Iterable[Path]:
    """Before release 12, pnpm starts each program through a script that has absolute paths in NODE_PATH."""
    folders = [modules / ".bin", modules / ".pnpm/node_modules/.bin"]
    own = (folder for folder in folders if folder.is_dir() and os.path.realpath(folder) == str(folder))
    return [path for folder in own for path in folder.iterdir() if not path.is_symlink() and _is_shell_script(path)]


def _is_shell_script(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(10) == b"#!/bin/sh\n"


def _relocated(text: str, top: Path, copy: Copy) -> str:
    """The copy is inside the workspace, so a path that is already the copy's is matched first."""
    return re.sub(f"{re.escape(str(copy.top))}/|{re.escape(str(top))}/", lambda _: f"{copy.top}/", text)


def _relocated_map(text: str, folder: Path, top: Path, new_folder: Path) -> str:
    """A Plug'n'Play map for a copy of its folder. Places outside the repository, such as Yarn's cache, stay put."""

    def relocated(match: re.Match[str]) -> str:
        place = Path(os.path.normpath(folder / real_location(match[0])))
        if place.is_relative_to(top):
            return match[0]
        virtual = re.fullmatch(PNP_VIRTUAL, match[0])
        if not virtual:
            return f"{os.path.relpath(place, new_folder)}/"
        steps = os.path.relpath(place, new_folder / virtual[1]).split("/")
        return f"{virtual[1]}{virtual[2]}/{steps.count('..')}/{'/'.join(steps[steps.count('..') :])}/"

    return re.sub(PNP_LOCATION, relocated, text)


def _replace(path: Path, text: str) -> None:
    if (content := os.fsencode(text)) != path.read_bytes():
        write_atomically(path, content, mode=path.stat().st_mode & 0o777)


def _hide_linked_packages(project: Project, copy: Copy) -> None:
    """If `require("shop/dist/a")` finds nothing in the copy, it goes on upward, and reaches the workspace's `shop`.

    It stops at a package that exports nothing, so one is put above the copy for each of the project's own.
    TypeScript would go on even then, and stops only at a declaration file that declares nothing.
    """
    top, barrier = project.repository.top, copy.guard.parent / "node_modules"
    if barrier.is_symlink():
        return  # it is a neighbour's
    for folder in (project.root, *project.root.parents):
        if folder.is_relative_to(top):
            for name in _linked_packages(folder / "node_modules"):
                write_atomically(barrier / name / "package.json", json.dumps(_BARRIER).encode(), mode=0o644)
                write_atomically(barrier / name / _NO_TYPES, b"", mode=0o644)


def _linked_packages(modules: Path) -> Iterator[str]:
    """The names of those that are links to source, and not to an installed package."""
    for path in (*modules.glob("*"), *modules.glob("@*/*")):
        if path.is_symlink() and "node_modules" not in Path(os.path.realpath(path)).parts:
            yield str(path.relative_to(modules))
