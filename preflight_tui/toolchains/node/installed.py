"""What is installed, at the cost of a `stat` or two for each package."""

import os
import re
from functools import partial
from pathlib import Path

from preflight_tui.workspace.identity import FOLDER, MISSING, Identities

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


# Yarn's Plug'n'Play has no `node_modules`. A map gives each package's place, relative to the map's folder.


PNP_LOADER = ".pnp.cjs"
PNP_MAPS = (PNP_LOADER, ".pnp.data.json")
"""The map is in the second if `pnpEnableInlining` is off."""
PNP_FILES = (*PNP_MAPS, ".pnp.loader.mjs", ".yarn/cache", ".yarn/unplugged")
PNP_LOCATION = r'(?<="packageLocation": ")[^"]+'
PNP_VIRTUAL = r"(.*)(/__virtual__/[^/]+)/(\d+)/(.*)"
"""A package with peers has such a path. The number counts the steps up from the folder that holds `__virtual__`."""


def read_archives(folder: str, identities: Identities) -> dict[str, str]:
    """The maps in a project's folder, and whether each archive that they name exists. Its name holds its checksum."""
    found = {}
    for path in filter(os.path.isfile, (f"{folder}/{name}" for name in PNP_MAPS)):
        found[path] = identities.of(path, follow=True)
        for archive in identities.derived(path, partial(_archives_in, path)).splitlines():
            place = os.path.normpath(f"{folder}/{archive}")
            found[place] = "present" if os.access(place, os.F_OK) else MISSING
    return found


def _archives_in(path: str) -> str:
    locations = re.findall(PNP_LOCATION, Path(path).read_text("utf-8", "replace"))
    return "\n".join({real_location(each).partition(".zip/")[0] + ".zip" for each in locations if ".zip/" in each})


def real_location(location: str) -> str:
    virtual = re.fullmatch(PNP_VIRTUAL, location)
    return f"{virtual[1]}/{'../' * int(virtual[3])}{virtual[4]}" if virtual else location
