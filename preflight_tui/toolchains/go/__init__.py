"""Go, with modules."""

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


class Go(Toolchain):
    @classmethod
    def neighbours(cls, source: Source) -> Iterable[Path]:
        if not source.named("go.mod"):
            return ()
        from preflight_tui.toolchains.go.modules import local_modules

        return local_modules(source)

    def starters(self, files: Sequence[str]) -> Iterable["Starter"]:
        from preflight_tui.toolchains.go.starter import starters

        return starters(self.project.root, files)

    def probe_variables(self, call: Call, folder: Path, copy: "Copy | None") -> Variables:
        if not copy:
            return Variables()
        from preflight_tui.toolchains.go.modules import own_work_file

        return Variables(own_work_file(call, self.project.repository.top, copy.top))

    def bindings(self, call: Call, layout: Layout) -> Iterable[Binding]:
        if not layout.source.named("go.mod"):
            return ()
        from preflight_tui.toolchains.go.modules import bindings

        return bindings(call, layout.source)

    def caches(self, environment: Mapping[str, str], layout: Layout) -> Iterable["Cache"]:
        from preflight_tui.toolchains.go.hints import caches

        return caches(environment) if layout.source.named("go.mod") else ()

    def hint_rules(self, layout: Layout) -> Sequence["Rule"]:
        from preflight_tui.toolchains.go.hints import RULES

        return RULES

    def error_patterns(self) -> Sequence[str]:
        from preflight_tui.toolchains.go.hints import ERROR_PATTERNS

        return ERROR_PATTERNS


TOOLCHAIN = Go
