"""JavaScript and TypeScript, with npm, pnpm or Yarn."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from preflight_tui.advice.failure import Cache
from preflight_tui.advice.hints import HintRule
from preflight_tui.toolchains.base import (
    Binding,
    Call,
    DetectedProject,
    Layout,
    Purpose,
    Recipe,
    Toolchain,
)
from preflight_tui.toolchains.node.copying import copy_variables, separate
from preflight_tui.toolchains.node.detecting import TOOL_PATTERNS, detect
from preflight_tui.toolchains.node.hints import ERROR_PATTERNS, RULES, caches
from preflight_tui.toolchains.node.installed import PNP_FILES, PNP_LOADER, read_archives, read_modules
from preflight_tui.toolchains.node.project import neighbours, scripts_in
from preflight_tui.workspace.copy import Copy
from preflight_tui.workspace.environment import Variables
from preflight_tui.workspace.identity import Identities
from preflight_tui.workspace.source import Source


class Node(Toolchain):
    package_folders = ("node_modules", *PNP_FILES)
    packages_binding = "Node packages"

    @classmethod
    def read_packages(cls, folder: str, identities: Identities) -> dict[str, str]:
        if os.path.basename(folder) == "node_modules":
            return read_modules(folder, identities)
        return read_archives(folder, identities)

    @classmethod
    def neighbours(cls, source: Source) -> Iterable[Path]:
        return neighbours(source)

    def detect(self, files: Sequence[str]) -> Iterable[DetectedProject]:
        return detect(self.project.root, files)

    def recipes(self, files: Sequence[str]) -> Iterable[Recipe]:
        return scripts_in(self.project.root, files)

    def tool_patterns(self) -> Mapping[Purpose, str]:
        return TOOL_PATTERNS

    def probe_variables(self, call: Call, folder: Path, copy: Copy | None) -> Variables:
        return copy_variables(call.environment, self.project.repository.top, copy) if copy else Variables()

    def bindings(self, call: Call, layout: Layout) -> Iterable[Binding]:
        root, top = self.project.root, self.project.repository.top
        folders = {f"{top}/{link}" for link in layout.links if os.path.basename(link) == "node_modules"}
        folders.update(os.path.join(folder, "node_modules") for folder in (root, *root.parents))
        loaders = (*layout.links, *layout.source.named(PNP_LOADER))
        folders.update(str((top / path).parent) for path in loaders if path.endswith(PNP_LOADER))
        yield Binding(self.packages_binding, tuple(sorted(folders)), "packages")

    def prepare_copy(self, copy: Copy) -> None:
        separate(self.project, copy)

    def caches(self, environment: Mapping[str, str], layout: Layout) -> Iterable[Cache]:
        return caches(environment) if layout.source.named("package.json") else ()

    def hint_rules(self, layout: Layout) -> Sequence[HintRule]:
        return RULES

    def error_patterns(self) -> Sequence[str]:
        return ERROR_PATTERNS


TOOLCHAIN = Node
