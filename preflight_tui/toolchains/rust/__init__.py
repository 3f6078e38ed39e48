"""Rust, with Cargo."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from preflight_tui.toolchains.base import Binding, Call, Layout, Toolchain
from preflight_tui.workspace.environment import Variables
from preflight_tui.workspace.source import Source

if TYPE_CHECKING:
    from preflight_tui.advice.failure import Cache
    from preflight_tui.advice.rule import Rule
    from preflight_tui.toolchains.starting import Starter
    from preflight_tui.workspace.copy import Copy


class Rust(Toolchain):
    package_folders = ("Cargo.lock",)  # Libraries often ignore it, and without it the copy would need the network.

    @classmethod
    def neighbours(cls, source: Source) -> Iterable[Path]:
        if not source.named("Cargo.toml"):
            return ()
        from preflight_tui.toolchains.rust.cargo import path_dependencies

        return path_dependencies(source)

    def starters(self, files: Sequence[str]) -> Iterable["Starter"]:
        from preflight_tui.toolchains.rust.starter import starters

        return starters(self.project.root, files)

    def probe_variables(self, call: Call, folder: Path, copy: "Copy | None") -> Variables:
        if not copy:
            return Variables()
        from preflight_tui.toolchains.rust.cargo import own_build_folders

        start = folder / call.folder.relative_to(self.project.root)
        return Variables(own_build_folders(call.environment, start, copy.top))

    def bindings(self, call: Call, layout: Layout) -> Iterable[Binding]:
        if not layout.source.named("Cargo.toml"):
            return ()
        from preflight_tui.toolchains.rust.cargo import bindings

        return bindings(call, layout)

    def caches(self, environment: Mapping[str, str], layout: Layout) -> Iterable["Cache"]:
        from preflight_tui.toolchains.rust.hints import caches

        return caches(environment) if layout.source.named("Cargo.toml") else ()

    def hint_rules(self, layout: Layout) -> Sequence["Rule"]:
        from preflight_tui.toolchains.rust.hints import RULES

        return RULES

    def error_patterns(self) -> Sequence[str]:
        from preflight_tui.toolchains.rust.hints import ERROR_PATTERNS

        return ERROR_PATTERNS


TOOLCHAIN = Rust
