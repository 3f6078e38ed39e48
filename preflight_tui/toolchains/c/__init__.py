"""C and C++, with Make or CMake."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from preflight_tui.toolchains.base import Binding, Call, Layout, Toolchain
from preflight_tui.workspace.source import Source

if TYPE_CHECKING:
    from preflight_tui.advice.failure import Cache
    from preflight_tui.advice.rule import Rule
    from preflight_tui.toolchains.starting import Starter

MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
"""In the order in which Make looks for them."""
SOURCE_ENDINGS = (".c", ".cc", ".cpp", ".cxx")


class C(Toolchain):
    @classmethod
    def neighbours(cls, source: Source) -> Iterable[Path]:
        if not (files := _build_files(source)):
            return ()
        from preflight_tui.toolchains.c.building import outside_sources

        return outside_sources(source.top, files)

    def starters(self, files: Sequence[str]) -> Iterable["Starter"]:
        from preflight_tui.toolchains.c.starter import starters

        return starters(self.project.root, files)

    def bindings(self, call: Call, layout: Layout) -> Iterable[Binding]:
        if not _build_files(layout.source):
            return ()
        from preflight_tui.toolchains.c.building import programs

        return [Binding("C toolchain", programs(call))]

    def caches(self, environment: Mapping[str, str], layout: Layout) -> Iterable["Cache"]:
        from preflight_tui.toolchains.c.hints import caches

        return caches(environment)

    def hint_rules(self, layout: Layout) -> Sequence["Rule"]:
        from preflight_tui.toolchains.c.hints import RULES

        return RULES

    def error_patterns(self) -> Sequence[str]:
        from preflight_tui.toolchains.c.hints import ERROR_PATTERNS

        return ERROR_PATTERNS


def _build_files(source: Source) -> list[str]:
    """Projects in any language have Makefiles, so those count only beside C or C++."""
    makefiles = [path for name in MAKEFILES for path in source.named(name)]
    has_c = makefiles and any(path.endswith(SOURCE_ENDINGS) for path in source.files)
    return [*source.named("CMakeLists.txt"), *(makefiles if has_c else ())]


TOOLCHAIN = C
