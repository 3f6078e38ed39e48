"""What `init` writes for a Cargo project."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from preflight_tui.toolchains.outside import texts_in
from preflight_tui.toolchains.starting import (
    BUILD_SECONDS,
    Starter,
    StarterCheck,
    StarterStep,
    files_in,
    is_ignored,
    project_folders,
    toml_of,
    unignored_outputs,
)


def starters(root: Path, files: Sequence[str]) -> Iterator[Starter]:
    for folder in project_folders(files, ["Cargo.toml"]):
        yield _starter(root, folder, files_in(folder, files))


def _starter(root: Path, folder: str, files: Sequence[str]) -> Starter:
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
    return Starter(f"Rust with {'a Cargo workspace' if is_workspace else 'Cargo'}", folder, [check], setup, notes)
