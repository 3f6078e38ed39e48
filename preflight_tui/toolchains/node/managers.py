"""The package managers, and which one a project uses."""

import re
from collections.abc import Mapping
from pathlib import Path

from preflight_tui.common.record import Record
from preflight_tui.toolchains.node.package import fields_in
from preflight_tui.toolchains.starting import text_of


class Manager(Record):
    name: str
    title: str
    install: str
    """The command that brings the packages and the lock file up to date, and puts back what was removed."""
    lock_files: tuple[str, ...]
    locked_install: str
    """The command that installs exactly what the lock file says."""
    add_for_development: str
    run_program: str
    """What comes before an installed program's name. It never downloads one."""
    run_top_program: str = ""
    """The same for a program that only the top of the workspace depends on, if that differs."""
    unlocked_install: str = ""
    """The command that installs with no lock file and writes none, which would change the source."""
    node: str = "node"
    creates: str = "node_modules"
    env: Mapping[str, str] = {}
    """Variables that keep its commands from installing anything."""


NPM = Manager(
    name="npm",
    title="npm",
    install="npm install",
    lock_files=("package-lock.json", "npm-shrinkwrap.json"),
    locked_install="npm ci",
    unlocked_install="npm install --no-package-lock",
    add_for_development="npm install --save-dev",
    run_program="npx --offline --no-install",
)
PNPM = Manager(
    name="pnpm",
    title="pnpm",
    install="pnpm install",
    lock_files=("pnpm-lock.yaml",),
    locked_install="pnpm install --frozen-lockfile",
    add_for_development="pnpm add --save-dev",
    run_program="pnpm exec",
    node="pnpm exec node",
    env={"pnpm_config_verify_deps_before_run": "error"},
)
YARN_1 = Manager(
    name="yarn",
    title="Yarn 1",
    install="yarn install --check-files",
    lock_files=("yarn.lock",),
    locked_install="yarn install --frozen-lockfile",
    add_for_development="yarn add --dev",
    run_program="yarn exec --",
)
YARN = YARN_1.but(
    title="Yarn",
    install="yarn install",
    locked_install="yarn install --immutable",
    run_program="yarn exec",
    run_top_program="yarn run --top-level --binaries-only",
)
YARN_PLUG_AND_PLAY = YARN.but(title="Yarn Plug'n'Play", node="yarn node", creates=".pnp.cjs")

_SIGNS = {
    "pnpm": (*PNPM.lock_files, "pnpm-workspace.yaml"),
    "yarn": (*YARN.lock_files, ".yarnrc.yml"),
    "npm": NPM.lock_files,
}


def manager_in(folder: Path) -> Manager | None:
    """The one that the folder's `packageManager` names, or else the one whose files are there."""
    name, _, version = str(fields_in(folder).get("packageManager")).partition("@")
    if name not in _SIGNS:
        name = next((each for each, signs in _SIGNS.items() if any((folder / sign).is_file() for sign in signs)), "")
        version = ""
    return _yarn_in(folder, version) if name == "yarn" else {"npm": NPM, "pnpm": PNPM}.get(name)


def _yarn_in(folder: Path, version: str) -> Manager:
    lock = text_of(folder / "yarn.lock")
    if version.startswith("1.") or (not version and lock and "\n__metadata:" not in lock):
        return YARN_1
    has_folders = re.search(r"""(?m)^nodeLinker: *["']?(?:node-modules|pnpm)""", text_of(folder / ".yarnrc.yml"))
    return YARN if has_folders else YARN_PLUG_AND_PLAY
