"""JavaScript and TypeScript, with npm, pnpm or Yarn."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from preflight_tui.toolchains.base import Binding, Call, Layout, Toolchain
from preflight_tui.toolchains.node import plug_and_play
from preflight_tui.toolchains.node.installed import read_modules
from preflight_tui.workspace.environment import Variables
from preflight_tui.workspace.identity import Identities
from preflight_tui.workspace.source import Source

if TYPE_CHECKING:
    from preflight_tui.advice.failure import Cache
    from preflight_tui.advice.rule import Rule
    from preflight_tui.toolchains.starting import Starter
    from preflight_tui.workspace.copy import Copy


class Node(Toolchain):
    package_folders = ("node_modules", *plug_and_play.INSTALLED)
    packages_binding = "Node packages"

    @classmethod
    def read_packages(cls, folder: str, identities: Identities) -> dict[str, str]:
        if os.path.basename(folder) == "node_modules":
            return read_modules(folder, identities)
        return plug_and_play.read_archives(folder, identities)

    @classmethod
    def neighbours(cls, source: Source) -> Iterable[Path]:
        if not source.named("package.json"):
            return ()
        from preflight_tui.toolchains.node.neighbours import neighbours

        return neighbours(source)

    def starters(self, files: Sequence[str]) -> Iterable["Starter"]:
        from preflight_tui.toolchains.node.starters import starters

        return starters(self.project.root, files)

    def probe_variables(self, call: Call, folder: Path, copy: "Copy | None") -> Variables:
        from preflight_tui.toolchains.node.separation import copy_variables

        return copy_variables(call.environment, self.project.repository.top, copy) if copy else Variables()

    def bindings(self, call: Call, layout: Layout) -> Iterable[Binding]:
        root, top = self.project.root, self.project.repository.top
        folders = {f"{top}/{link}" for link in layout.links if os.path.basename(link) == "node_modules"}
        folders.update(os.path.join(folder, "node_modules") for folder in (root, *root.parents))
        loaders = (*layout.links, *layout.source.named(plug_and_play.LOADER))
        folders.update(str((top / path).parent) for path in loaders if path.endswith(plug_and_play.LOADER))
        yield Binding(self.packages_binding, tuple(sorted(folders)), "packages")

    def prepare_copy(self, copy: "Copy") -> None:
        from preflight_tui.toolchains.node.separation import separate

        separate(self.project, copy)

    def caches(self, environment: Mapping[str, str], layout: Layout) -> Iterable["Cache"]:
        from preflight_tui.toolchains.node.caches import caches

        return caches(environment) if layout.source.named("package.json") else ()

    def hint_rules(self, layout: Layout) -> Sequence["Rule"]:
        from preflight_tui.toolchains.node.hints import RULES

        return RULES

    def error_patterns(self) -> Sequence[str]:
        from preflight_tui.toolchains.node.hints import ERROR_PATTERNS

        return ERROR_PATTERNS


TOOLCHAIN = Node
