"""Keeps Python in the source copy from importing the workspace.

An editable install points at the workspace through a `.pth` file or an import hook, and would supply
the very modules that the copy lacks. Copy probes load this file as `sitecustomize`, with `places.json`
beside it, and each such look-up goes to the same place in the copy instead.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

HERE = os.path.dirname(os.path.abspath(__file__))


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder + os.sep)


class Guard:
    """An import finder that asks the others, and moves their answer into the copy."""

    def __init__(self, checkouts: list[str], copy: str, runtime: str) -> None:
        self.checkouts, self.copy = checkouts, copy
        environments = map(os.path.realpath, (sys.prefix, sys.base_prefix, runtime))
        self.exempt = [copy, HERE, *(path for path in environments if not within(checkouts[0], path))]

    def moved(self, path: str) -> str:
        real = os.path.realpath(path)
        checkout = next((folder for folder in self.checkouts if within(real, folder)), None)
        if not checkout or any(within(real, folder) for folder in self.exempt):
            return path
        twin = self.copy + real[len(checkout) :]
        is_linked = os.path.realpath(twin) == real
        return path if is_linked or "site-packages" in real.split(os.sep) else twin

    def find_spec(self, name: str, path: list[str] | None = None, target: None = None) -> ModuleSpec | None:
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:  # type: ignore[arg-type]
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec:
                return self.in_copy(spec)
        return None

    def in_copy(self, spec: ModuleSpec) -> ModuleSpec:
        folders = list(spec.submodule_search_locations or ())
        if not spec.has_location or not spec.origin:
            if folders != [self.moved(folder) for folder in folders]:
                spec.submodule_search_locations = [self.moved(folder) for folder in folders]
            return spec
        twin = self.moved(spec.origin)
        if twin == spec.origin:
            return spec
        from importlib.util import spec_from_file_location

        found = spec_from_file_location(spec.name, twin) if os.path.exists(twin) else None
        if not found:
            raise ModuleNotFoundError(f"No module named {spec.name!r}", name=spec.name)
        return found


def install() -> None:
    import json

    with open(os.path.join(HERE, "places.json"), encoding="utf-8") as file:
        guard = Guard(**json.load(file))
    sys.path[:] = [guard.moved(entry) for entry in sys.path if os.path.abspath(entry) != HERE]
    sys.meta_path.insert(0, guard)  # type: ignore[arg-type]
    shadowed = PathFinder.find_spec("sitecustomize")
    if shadowed and shadowed.loader:
        from importlib.util import module_from_spec

        shadowed.loader.exec_module(module_from_spec(shadowed))


if __name__ == "sitecustomize":
    install()
