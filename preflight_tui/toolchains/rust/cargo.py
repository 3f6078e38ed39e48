"""What Cargo reads and writes outside the project's source."""

import os
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path

from preflight_tui.common.nested import dig
from preflight_tui.toolchains.base import Binding, Call, Layout
from preflight_tui.toolchains.outside import home_of, reached_from, texts_in
from preflight_tui.toolchains.starting import toml_of
from preflight_tui.workspace import scratch
from preflight_tui.workspace.environment import resolve
from preflight_tui.workspace.source import Source

_KEYS_OF_PATHS = ("path", "paths", "members", "workspace", "build")
_BUILD_FOLDERS = {
    "target-dir": ("CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR"),
    "build-dir": ("CARGO_BUILD_BUILD_DIR",),
}
"""The keys under `[build]` that say where outputs go, with the variables that override them, the strongest first."""


def cargo_home(environment: Mapping[str, str]) -> Path:
    return Path(environment.get("CARGO_HOME") or home_of(environment) / ".cargo")


def path_dependencies(source: Source) -> Iterator[Path]:
    configuration = (f"{os.path.dirname(path)}/.cargo/config.toml".lstrip("/") for path in source.named("Cargo.toml"))
    files = [source.top / path for path in (*source.named("Cargo.toml"), *configuration)]
    return reached_from(source.top, files, _paths_in, "Cargo.toml")


def _paths_in(file: Path) -> Iterator[str]:
    """Cargo gives no meaning to what is under `metadata`."""
    config = toml_of(file)
    tables = {
        name: {key: value for key, value in table.items() if key != "metadata"} if isinstance(table, dict) else table
        for name, table in config.items()
    }
    start = ".." if file.parent.name == ".cargo" else "."
    yield from (os.path.join(start, text) for key, text in texts_in(tables) if key in _KEYS_OF_PATHS)
    if "package" in config and "workspace" not in config:  # it may inherit from a workspace above it
        above = (folder / "Cargo.toml" for folder in file.parent.parents)
        yield from islice((str(manifest) for manifest in above if "workspace" in toml_of(manifest)), 1)


def own_build_folders(environment: Mapping[str, str], start: Path, top: Path) -> dict[str, str]:
    """Variables that keep a build that starts in `start` below `top`, where it would otherwise leave.

    Cargo would find the workspace's outputs in a shared folder, and take them for the copy's.
    """
    variables = {}
    for key, names in _BUILD_FOLDERS.items():
        overrides = (start / environment[name] for name in names if environment.get(name))
        folder = next(overrides, None) or _configured(key, environment, start) or start / "target"
        is_template = "{" in str(folder.relative_to(start) if folder.is_relative_to(start) else "")
        if is_template or not Path(os.path.realpath(folder)).is_relative_to(top):
            variables[names[0]] = str(start / scratch.NAME / "target")
    return variables


def bindings(call: Call, layout: Layout) -> Iterator[Binding]:
    environment, top = call.environment, layout.source.top
    rustup = Path(environment.get("RUSTUP_HOME") or home_of(environment) / ".rustup")
    compiler = resolve(environment.get("RUSTC", "rustc"), call.folder, environment)
    tools = [*filter(None, [compiler]), rustup / "settings.toml", *sorted(rustup.glob("toolchains/*/bin/rustc"))]
    configuration = (path for path in _configuration_files(environment, call.folder) if not _is_source(path, layout))
    yield Binding("Rust toolchain", tuple(map(str, [*tools, *configuration])))

    # Only what is already there is bound, since a check may rightly download the rest.
    ignored_locks = [top / link for link in layout.links if os.path.basename(link) == "Cargo.lock"]
    locks = [*(top / path for path in layout.source.named("Cargo.lock")), *ignored_locks]
    locked = (package for lock in locks for package in dig(toml_of(lock), list, "package") or ())
    names = {f"{dig(each, str, 'name')}-{dig(each, str, 'version')}.crate" for each in locked if _is_downloaded(each)}
    registries = cargo_home(environment).glob("registry/cache/*/")
    crates = [registry / name for registry in registries for name in names.intersection(os.listdir(registry))]
    yield Binding("Rust crates", tuple(sorted(map(str, [*ignored_locks, *crates]))))


def _is_downloaded(package: object) -> bool:
    return (dig(package, str, "source") or "").startswith(("registry+", "sparse+"))


def _is_source(path: Path, layout: Layout) -> bool:
    return os.path.relpath(path, layout.source.top) in layout.source.files


def _configuration_files(environment: Mapping[str, str], start: Path) -> list[Path]:
    """Every place where Cargo looks, the strongest first."""
    folders = [*(folder / ".cargo" for folder in (start, *start.parents)), cargo_home(environment)]
    return [folder / name for folder in folders for name in ("config", "config.toml")]


def _configured(key: str, environment: Mapping[str, str], start: Path) -> Path | None:
    for file in _configuration_files(environment, start):
        if folder := dig(toml_of(file), str, "build", key):
            return file.parent.parent / folder
    return None
