"""Yarn's Plug'n'Play has no `node_modules`. A map gives each package's place, relative to the map's folder."""

import os
import re
from functools import partial
from pathlib import Path

from preflight_tui.workspace.identity import MISSING, Identities

LOADER = ".pnp.cjs"
MAPS = (LOADER, ".pnp.data.json")
"""The map is in the second if `pnpEnableInlining` is off."""

INSTALLED = (*MAPS, ".pnp.loader.mjs", ".yarn/cache", ".yarn/unplugged")

_LOCATION = r'(?<="packageLocation": ")[^"]+'
_VIRTUAL = r"(.*)(/__virtual__/[^/]+)/(\d+)/(.*)"
"""A package with peers has such a path. The number counts the steps up from the folder that holds `__virtual__`."""


def read_archives(folder: str, identities: Identities) -> dict[str, str]:
    """The maps in a project's folder, and whether each archive that they name exists. Its name holds its checksum."""
    found = {}
    for path in filter(os.path.isfile, (f"{folder}/{name}" for name in MAPS)):
        found[path] = identities.of(path, follow=True)
        for archive in identities.derived(path, partial(_archives_in, path)).splitlines():
            place = os.path.normpath(f"{folder}/{archive}")
            found[place] = "present" if os.access(place, os.F_OK) else MISSING
    return found


def relocated_map(text: str, folder: Path, top: Path, new_folder: Path) -> str:
    """The map for a copy of its folder. Places outside the repository, such as Yarn's cache, stay where they are."""

    def relocated(match: re.Match[str]) -> str:
        place = Path(os.path.normpath(folder / _real(match[0])))
        if place.is_relative_to(top):
            return match[0]
        virtual = re.fullmatch(_VIRTUAL, match[0])
        if not virtual:
            return f"{os.path.relpath(place, new_folder)}/"
        steps = os.path.relpath(place, new_folder / virtual[1]).split("/")
        return f"{virtual[1]}{virtual[2]}/{steps.count('..')}/{'/'.join(steps[steps.count('..') :])}/"

    return re.sub(_LOCATION, relocated, text)


def _real(location: str) -> str:
    virtual = re.fullmatch(_VIRTUAL, location)
    return f"{virtual[1]}/{'../' * int(virtual[3])}{virtual[4]}" if virtual else location


def _archives_in(path: str) -> str:
    locations = re.findall(_LOCATION, Path(path).read_text("utf-8", "replace"))
    return "\n".join({_real(each).partition(".zip/")[0] + ".zip" for each in locations if ".zip/" in each})
