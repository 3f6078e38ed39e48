"""Advice for Cargo's errors."""

from collections.abc import Iterator, Mapping

from preflight_tui.advice.failure import Cache
from preflight_tui.advice.rule import Rule
from preflight_tui.toolchains.rust.cargo import cargo_home


def caches(environment: Mapping[str, str]) -> Iterator[Cache]:
    yield Cache("Cargo's home", "CARGO_HOME", str(cargo_home(environment)), needs_network=True)
    if target := environment.get("CARGO_TARGET_DIR"):
        yield Cache("Cargo's target folder", "CARGO_TARGET_DIR", target)


RULES = (
    Rule(
        r"current package believes it's in a workspace when it's not",
        "The source copy is inside the project, so the real Cargo.toml above it claims the copy of an excluded crate.",
        'Add ".preflight" to that workspace\'s `exclude`, or give the check `copy: false`.',
        lambda failure, _: failure.is_only_in_copy,
    ),
    Rule(
        r"failed to load (?:source|manifest) for dependency `([\w-]+)`(?s:.*)failed to read `.*Cargo\.toml`",
        "The crate {0} is not at the `path` that Cargo.toml gives for it.",
        "Check it out there (for a submodule, `git submodule update --init`), or correct the path.",
        lambda failure, _: not failure.is_only_in_copy,
    ),
    Rule(
        r"failed to download|failed to get `[\w-]+` as a dependency|no matching package named(?s:.*)offline mode",
        "A crate has not been downloaded, and Cargo can't get it from here.",
        "Run `cargo fetch` where the registry can be reached.",
    ),
    Rule(
        r"(?:undeclared crate or module|unlinked crate|maybe a missing crate|can't find crate for) `(\w+)`",
        "{0} is not among the crate's dependencies, or its name is misspelled.",
        "Correct the name, or run `cargo add {0}`.",
        lambda failure, name: not failure.is_only_in_copy and name not in ("std", "core"),
    ),
    Rule(
        r"rustup could not choose a version of|toolchain '\S+' is not installed",
        "rustup does not have the Rust toolchain that the project needs.",
        "Run `rustup toolchain install` in the project, or `rustup default stable`.",
    ),
)


ERROR_PATTERNS = (
    r"^(error(?:\[E\d+\])?: .+)\n +(--> .+)",
    r"^(thread '.*panicked at .+:)\n(.+)",
    r"^thread '.*panicked at .+",
)
