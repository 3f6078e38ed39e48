"""JavaScript and TypeScript."""

import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from preflight_tui.toolchains.protocol import Binding, Call, Layout, Toolchain
from preflight_tui.workspace.identity import FOLDER, Identities

if TYPE_CHECKING:
    from preflight_tui.advice.rule import Rule
    from preflight_tui.toolchains.starting import Starter


class Node(Toolchain):
    package_folders = ("node_modules",)
    packages_binding = "Node packages"

    @classmethod
    def read_packages(cls, folder: str, identities: Identities) -> dict[str, str]:
        found = {}
        for name in os.listdir(folder):
            path = f"{folder}/{name}"
            identity = identities.of(path, follow=True)
            if identity != FOLDER:
                found[path] = identity
            elif name.startswith("@") or name == ".bin":
                found |= cls.read_packages(path, identities)
            elif not name.startswith("."):  # tools keep their caches in such folders
                found[path] = identities.of(f"{path}/package.json", follow=True)
        return found

    def starters(self, files: Sequence[str]) -> Iterable["Starter"]:
        from preflight_tui.toolchains.starting import Starter, StarterCheck

        if (self.project.root / "package.json").is_file():
            script = (
                "const p = require('./package.json'); for (const name in {...p.dependencies, ...p.devDependencies}) "
                "if (!module.paths.some(dir => fs.existsSync(`${dir}/${name}`))) require.resolve(name)"
            )
            recovery = "Install the project's packages, for example with npm install."
            yield Starter("Node", "", [StarterCheck("node-packages", ["node", "-e", script], recovery)])

    def bindings(self, call: Call, layout: Layout) -> Iterable[Binding]:
        root, top = self.project.root, self.project.repository.top
        folders = {f"{top}/{link}" for link in layout.links if os.path.basename(link) == "node_modules"}
        folders.update(os.path.join(folder, "node_modules") for folder in (root, *root.parents))
        yield Binding(self.packages_binding, tuple(sorted(folders)), "packages")

    def hint_rules(self, layout: Layout) -> Sequence["Rule"]:
        from preflight_tui.toolchains.node.hints import RULES

        return RULES


TOOLCHAIN = Node
