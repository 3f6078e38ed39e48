"""What is installed, at the cost of a `stat` or two for each package."""

import os
import re

from preflight_tui.workspace.identity import FOLDER, Identities

_REWRITTEN_BY_ANY_RUN = ".pnpm-workspace-state"


def read_modules(folder: str, identities: Identities) -> dict[str, str]:
    """The identity of each package's `package.json` in a `node_modules` folder, and of each program."""
    found = {}
    for name in os.listdir(folder):
        path = f"{folder}/{name}"
        identity = identities.of(path, follow=True)
        if identity != FOLDER:
            if not name.startswith(_REWRITTEN_BY_ANY_RUN):
                found[path] = identity
        elif name.startswith("@") or name == ".bin":
            found |= read_modules(path, identities)
        elif name == ".pnpm":
            found |= _read_store(path, identities)
        elif not name.startswith("."):  # tools keep their caches in such folders
            found[path] = identities.of(f"{path}/package.json", follow=True)
            if _is_own_folder(nested := f"{path}/node_modules") and not os.path.islink(path):
                found |= read_modules(nested, identities)
    return found


def _read_store(store: str, identities: Identities) -> dict[str, str]:
    """The package `@scope/name` is in `@scope+name@VERSION/node_modules`, beside links to those that it needs."""
    found = {}
    for entry in os.listdir(store):
        if named := re.match(r"(@?[^@]+)@", entry):
            manifest = f"{store}/{entry}/node_modules/{named[1].replace('+', '/')}/package.json"
            found[f"{store}/{entry}"] = identities.of(manifest, follow=True)
    return found


def _is_own_folder(path: str) -> bool:
    return os.access(f"{path}/", os.F_OK) and not os.path.islink(path)
