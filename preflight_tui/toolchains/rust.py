"""Rust, with Cargo."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from preflight_tui.advice.failure import Cache
from preflight_tui.advice.hints import HintRule, fails_in_workspace, fails_only_in_copy
from preflight_tui.common.nested import dig, texts_in
from preflight_tui.toolchains.base import (
    BUILD_SECONDS,
    Binding,
    Call,
    DetectedProject,
    Layout,
    StarterCheck,
    StarterStep,
    Toolchain,
    UsualCommand,
)
from preflight_tui.toolchains.project_files import (
    files_in,
    is_ignored,
    project_folders,
    reached_from,
    toml_of,
    unignored_outputs,
)
from preflight_tui.workspace import scratch
from preflight_tui.workspace.copy import Copy
from preflight_tui.workspace.environment import Variables, home_of, resolve
from preflight_tui.workspace.source import Source

_KEYS_OF_PATHS = "path", "paths", "members", "workspace", "build"
_BUILD_FOLDERS = {
    "target-dir": ("CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR"),
    "build-dir": ("CARGO_BUILD_BUILD_DIR",),
}
"""The keys under `[build]` that say where outputs go, with the variables that override them, the strongest first."""
_RULES = (
    HintRule(
        r"current package believes it's in a workspace when it's not",
        "The source copy is inside the project, so the real Cargo.toml above it claims the copy of an excluded crate.",
        'Add ".preflight" to that workspace\'s `exclude`, or give the check `copy: false`.',
        fails_only_in_copy,
    ),
    HintRule(
        r"failed to load (?:source|manifest) for dependency `([\w-]+)`(?s:.*)failed to read `.*Cargo\.toml`",
        "The crate {0} is not at the `path` that Cargo.toml gives for it.",
        "Check it out there (for a submodule, `git submodule update --init`), or correct the path.",
        fails_in_workspace,
    ),
    HintRule(
        r"failed to download|failed to get `[\w-]+` as a dependency|no matching package named(?s:.*)offline mode",
        "A crate has not been downloaded, and Cargo can't get it from here.",
        "Run `cargo fetch` where the registry can be reached.",
    ),
    HintRule(
        r"(?:undeclared crate or module|unlinked crate|maybe a missing crate|can't find crate for) `(\w+)`",
        "{0} is not among the crate's dependencies, or its name is misspelled.",
        "Correct the name, or run `cargo add {0}`.",
        lambda failure, name: not failure.is_only_in_copy and name not in ("std", "core"),
    ),
    HintRule(
        r"rustup could not choose a version of|toolchain '\S+' is not installed",
        "rustup does not have the Rust toolchain that the project needs.",
        "Run `rustup toolchain install` in the project, or `rustup default stable`.",
    ),
)
_ERROR_PATTERNS = (
    r"^(error(?:\[E\d+\])?: .+)\n +(--> .+)",
    r"^(thread '.*panicked at .+:)\n(.+)",
    r"^thread '.*panicked at .+",
)


class Rust(Toolchain):
    package_folders = ("Cargo.lock",)  # Libraries often ignore it, and without it the copy would need the network.

    @classmethod
    def neighbours(cls, source: Source) -> Iterable[Path]:
        manifests = [source.top / path for path in source.named("Cargo.toml")]
        configuration = [manifest.parent / ".cargo/config.toml" for manifest in manifests]
        return reached_from(source.top, [*manifests, *configuration], _paths_in, "Cargo.toml")

    def detect(self, files: Sequence[str]) -> Iterable[DetectedProject]:
        for folder in project_folders(files, ["Cargo.toml"]):
            yield _project(self.project.root, folder, files_in(folder, files))

    def probe_variables(self, call: Call, folder: Path, copy: Copy | None) -> Variables:
        if not copy:
            return Variables()
        start = folder / call.folder.relative_to(self.project.root)
        return Variables(_own_build_folders(call.environment, start, copy.top))

    def bindings(self, call: Call, layout: Layout) -> Iterable[Binding]:
        if layout.source.named("Cargo.toml"):
            yield Binding("Rust toolchain", _tool_files(call, layout.source))
            yield Binding("Rust crates", _downloaded_crates(call.environment, layout))

    def caches(self, environment: Mapping[str, str], layout: Layout) -> Iterable[Cache]:
        if not layout.source.named("Cargo.toml"):
            return
        yield Cache("Cargo's home", "CARGO_HOME", str(_cargo_home(environment)), needs_network=True)
        if target := environment.get("CARGO_TARGET_DIR"):
            yield Cache("Cargo's target folder", "CARGO_TARGET_DIR", target)

    def hint_rules(self, layout: Layout) -> Sequence[HintRule]:
        return _RULES

    def error_patterns(self) -> Sequence[str]:
        return _ERROR_PATTERNS


TOOLCHAIN = Rust

# What Cargo reads and writes outside the project's source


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
        for folder in file.parent.parents:
            if "workspace" in toml_of(folder / "Cargo.toml"):
                yield str(folder / "Cargo.toml")
                break


def _own_build_folders(environment: Mapping[str, str], start: Path, top: Path) -> dict[str, str]:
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


def _configured(key: str, environment: Mapping[str, str], start: Path) -> Path | None:
    for file in _configuration_files(environment, start):
        if folder := dig(toml_of(file), str, "build", key):
            return file.parent.parent / folder
    return None


def _configuration_files(environment: Mapping[str, str], start: Path) -> list[Path]:
    """Every place where Cargo looks, the strongest first."""
    folders = [*(folder / ".cargo" for folder in (start, *start.parents)), _cargo_home(environment)]
    return [folder / name for folder in folders for name in ("config", "config.toml")]


def _cargo_home(environment: Mapping[str, str]) -> Path:
    return Path(environment.get("CARGO_HOME") or home_of(environment) / ".cargo")


def _tool_files(call: Call, source: Source) -> tuple[str, ...]:
    """The compilers, and those of Cargo's configuration files that are not source."""
    environment = call.environment
    rustup = Path(environment.get("RUSTUP_HOME") or home_of(environment) / ".rustup")
    compiler = resolve(environment.get("RUSTC", "rustc"), call.folder, environment)
    files = [*filter(None, [compiler]), rustup / "settings.toml", *sorted(rustup.glob("toolchains/*/bin/rustc"))]
    for path in _configuration_files(environment, call.folder):
        if os.path.relpath(path, source.top) not in source.files:
            files.append(path)
    return tuple(map(str, files))


def _downloaded_crates(environment: Mapping[str, str], layout: Layout) -> tuple[str, ...]:
    """With any ignored lock files. Only what is already there is bound, since a check may rightly download the rest."""
    top = layout.source.top
    files = [top / link for link in layout.links if os.path.basename(link) == "Cargo.lock"]
    names = set()
    for lock in (*(top / path for path in layout.source.named("Cargo.lock")), *files):
        for package in dig(toml_of(lock), list, "package") or ():
            if (dig(package, str, "source") or "").startswith(("registry+", "sparse+")):
                names.add(f"{dig(package, str, 'name')}-{dig(package, str, 'version')}.crate")
    for registry in _cargo_home(environment).glob("registry/cache/*/"):
        files += [registry / name for name in names.intersection(os.listdir(registry))]
    return tuple(sorted(map(str, files)))


# What `init` writes


_COMMANDS = (
    UsualCommand("test", "cargo test", ["cargo test"]),
    UsualCommand("lint", "cargo clippy", ["cargo clippy"]),
    UsualCommand("build", "cargo build", ["cargo build", "cargo check"]),
)


def _project(root: Path, folder: str, files: Sequence[str]) -> DetectedProject:
    place = root / folder
    is_workspace = "workspace" in toml_of(place / "Cargo.toml")
    argv = ["cargo", "test", "--no-run", *(["--workspace"] if is_workspace else [])]
    recovery = "Fix the first error that Cargo reports."
    check = StarterCheck("cargo-tests-build", argv, recovery, BUILD_SECONDS)

    setup, notes = [], unignored_outputs(root, folder, ["target/"])
    if "Cargo.lock" in files:
        if any(key == "source" for key, _ in texts_in(toml_of(place / "Cargo.lock"))):
            setup.append(StarterStep("crates", ["cargo", "fetch", "--locked"], "", ["/Cargo.lock"]))
    elif is_ignored(place, "Cargo.lock"):
        setup.append(StarterStep("crates", ["cargo", "fetch"], "Cargo.lock", ["**/Cargo.toml"]))
    else:
        notes.append("There is no Cargo.lock, and a check must not add source. Run `cargo generate-lockfile` first.")
    title = f"Rust with {'a Cargo workspace' if is_workspace else 'Cargo'}"
    return DetectedProject(title, folder, [check], setup, notes, commands=_COMMANDS)
