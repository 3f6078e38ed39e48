"""Java and the JVM's other languages, with Maven or Gradle."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from preflight_tui.toolchains.base import Binding, Call, Layout, Toolchain
from preflight_tui.workspace.source import Source

if TYPE_CHECKING:
    from preflight_tui.advice.failure import Cache
    from preflight_tui.advice.rule import Rule
    from preflight_tui.toolchains.starting import Starter

GRADLE_SETTINGS = ("settings.gradle", "settings.gradle.kts")
BUILD_FILES = ("pom.xml", "build.gradle", "build.gradle.kts", *GRADLE_SETTINGS)


class Jvm(Toolchain):
    @classmethod
    def neighbours(cls, source: Source) -> Iterable[Path]:
        if not _is_used(source):
            return ()
        from preflight_tui.toolchains.jvm.building import outside_projects

        return outside_projects(source)

    def starters(self, files: Sequence[str]) -> Iterable["Starter"]:
        from preflight_tui.toolchains.jvm.starter import starters

        return starters(self.project.root, files)

    def bindings(self, call: Call, layout: Layout) -> Iterable[Binding]:
        if not _is_used(layout.source):
            return ()
        from preflight_tui.toolchains.jvm.building import tool_files

        return [Binding("JVM toolchain", tool_files(call))]

    def caches(self, environment: Mapping[str, str], layout: Layout) -> Iterable["Cache"]:
        from preflight_tui.toolchains.jvm.hints import caches

        return caches(environment, self.project.root) if _is_used(layout.source) else ()

    def hint_rules(self, layout: Layout) -> Sequence["Rule"]:
        from preflight_tui.toolchains.jvm.hints import RULES

        return RULES

    def error_patterns(self) -> Sequence[str]:
        from preflight_tui.toolchains.jvm.hints import ERROR_PATTERNS

        return ERROR_PATTERNS


def _is_used(source: Source) -> bool:
    return any(map(source.named, BUILD_FILES))


TOOLCHAIN = Jvm
