"""What `init` writes for a Make or CMake project."""

import os
import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from preflight_tui.toolchains.c import MAKEFILES, SOURCE_ENDINGS
from preflight_tui.toolchains.starting import (
    BUILD_SECONDS,
    Starter,
    StarterCheck,
    files_in,
    is_ignored,
    project_folders,
    text_of,
)
from preflight_tui.workspace import scratch

_MARKERS = ("CMakeLists.txt", *MAKEFILES)
_COMPILES = re.compile(r"\b(?:CC|CXX|CFLAGS|CXXFLAGS|cc|gcc|clang)\b|[gc]\+\+|\.o\b")
_TEST_TARGETS = ("test", "check", "tests")
"""`tests` is last, because beside one of the others it usually only builds them."""
_BUILD_FOLDERS = ("build", "_build", "out")
_RECOVERY = "Fix the first error that the build reports."


def starters(root: Path, files: Sequence[str]) -> Iterator[Starter]:
    """Where a project has both, CMake is taken, since it keeps its outputs out of the source."""
    for folder in project_folders([path for path in files if _builds_c(root, path, files)], _MARKERS):
        own = files_in(folder, files)
        if "CMakeLists.txt" in own:
            yield _with_cmake(root, folder)
        else:
            yield _with_make(root, folder, next(name for name in MAKEFILES if name in own))


def _builds_c(root: Path, path: str, files: Sequence[str]) -> bool:
    """A Makefile may be a list of chores, whose first one nobody would want a check to run."""
    if not project_folders([path], _MARKERS):
        return False
    folder, name = posixpath.split(path)
    if name == "CMakeLists.txt":
        return bool(re.search(r"(?im)^\s*project\s*\(", text_of(root / path)))
    has_sources = any(each.endswith(SOURCE_ENDINGS) for each in files_in(folder, files))
    return has_sources and bool(_COMPILES.search(text_of(root / path)))


def _with_cmake(root: Path, folder: str) -> Starter:
    """The copy has no build folder, so configuring is part of the check, and not a set-up step."""
    own = os.path.relpath(scratch.cache(root) / "cmake" / folder, root / folder)
    build = shlex.quote(next((name for name in _BUILD_FOLDERS if is_ignored(root / folder, f"{name}/")), own))
    argv = ["sh", "-c", f"cmake -S . -B {build} && cmake --build {build}"]
    check = StarterCheck("cmake-builds", argv, _RECOVERY, BUILD_SECONDS, is_exclusive=True)
    return Starter("C or C++ with CMake", folder, [check])


def _with_make(root: Path, folder: str, makefile: str) -> Starter:
    commands, notes = {"make-builds": ["make"]}, []
    text = text_of(root / folder / makefile).replace("\\\n", " ")
    rules = (re.search(rf"(?m)^({target})[ \t]*::?(?![:=])([^#;\n]*)", text) for target in _TEST_TARGETS)
    if rule := next(filter(None, rules), None):
        target, needs = rule[1], rule[2].split()
        if needs and all(re.fullmatch(r"\w[\w./-]*", name) and name != "all" for name in needs):
            commands["make-tests-build"] = ["make", *needs]
        else:
            commands["make-tests"] = ["make", target]
            notes.append(f"The Makefile names no way to only build its tests, so a check runs `make {target}`.")
    if not is_ignored(root / folder, "main.o"):
        notes.append("A check must not add source. If Git does not ignore what `make` builds, add it to .gitignore.")
    checks = [StarterCheck(name, argv, _RECOVERY, BUILD_SECONDS, is_exclusive=True) for name, argv in commands.items()]
    return Starter("C or C++ with Make", folder, checks, notes=notes)
