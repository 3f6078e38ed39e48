"""What `init` writes for Go modules."""

import posixpath
from collections.abc import Iterator, Sequence
from pathlib import Path

from preflight_tui.toolchains.go.modules import local_paths
from preflight_tui.toolchains.starting import (
    BUILD_SECONDS,
    Starter,
    StarterCheck,
    StarterStep,
    files_in,
    project_folders,
)

_CACHE_CHECK = StarterCheck(
    "go-cache",
    ["sh", "-c", 'cache=$(go env GOCACHE) && mkdir -p "$cache" && rm "$(mktemp "$cache/preflight.XXXXXX")"'],
    "Let the builder write to Go's build cache. A build passes without that only until a file is edited.",
    is_only_for_worker=True,
    is_about_the_sandbox=True,
)


def starters(root: Path, files: Sequence[str]) -> Iterator[Starter]:
    for number, starter in enumerate(_projects(root, files)):
        yield starter if number else starter.but(checks=[*starter.checks, _CACHE_CHECK])


def _projects(root: Path, files: Sequence[str]) -> Iterator[Starter]:
    """`./...` stops at a nested module, so each one is a project, unless a go.work joins them."""
    modules = [folder for path in files for folder in project_folders([path], ["go.mod"])]
    for folder in project_folders(files, ["go.work"]):
        own = files_in(folder, files)
        paths = map(posixpath.normpath, local_paths(root / folder / "go.work"))
        if members := [path for path in paths if posixpath.normpath(f"{path}/go.mod") in own]:
            yield _starter("a Go workspace", folder, members, own)
            modules = [module for module in modules if not Path(module).is_relative_to(folder)]
    for folder in sorted(modules):
        own = files_in(folder, files)
        if any(path.endswith(".go") for path in own):
            yield _starter("a Go module", folder, ["."], own)


def _starter(title: str, folder: str, modules: Sequence[str], files: Sequence[str]) -> Starter:
    packages = ["./..." if module == "." else f"./{module}/..." for module in modules]
    recovery = "Fix the first error that Go reports."
    check = StarterCheck("go-tests-build", ["go", "test", "-run", "^$", *packages], recovery, BUILD_SECONDS)
    sums = [f"/{path}" for module in modules if (path := posixpath.normpath(f"{module}/go.sum")) in files]
    needs_downloads = sums and "vendor/modules.txt" not in files
    setup = [StarterStep("go-modules", ["go", "mod", "download"], "", sums)] if needs_downloads else []
    return Starter(title, folder, [check], setup, caches=["GOCACHE"])
