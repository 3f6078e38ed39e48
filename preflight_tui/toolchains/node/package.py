"""What the `package.json` files of a project and of its workspace declare."""

import json
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from preflight_tui.common.record import Record
from preflight_tui.toolchains.starting import files_in, text_of


class Package(Record):
    folder: str
    """Relative to the top of its workspace, and empty for the top."""
    fields: Mapping[str, Any]
    files: Sequence[str]
    """The source files below it, relative to it."""

    @property
    def scripts(self) -> dict[str, str]:
        return {name: str(script) for name, script in self._table("scripts").items()}

    @property
    def dependencies(self) -> set[str]:
        return {*self._table("dependencies"), *self._table("devDependencies")}

    def _table(self, key: str) -> dict[str, Any]:
        table = self.fields.get(key)
        return table if isinstance(table, dict) else {}


def fields_in(folder: Path) -> dict[str, Any]:
    """Nothing for a broken file. The `node-packages` check says what is wrong with it."""
    try:
        fields = json.loads(text_of(folder / "package.json"))
    except (ValueError, RecursionError):
        return {}
    return fields if isinstance(fields, dict) else {}


def pnpm_workspace_in(folder: Path) -> dict[str, Any]:
    """Nothing for a broken file. pnpm says what is wrong with it."""
    import yaml

    try:
        fields = yaml.safe_load(text_of(folder / "pnpm-workspace.yaml"))
    except (yaml.YAMLError, ValueError, RecursionError):
        return {}
    return fields if isinstance(fields, dict) else {}


def workspace_patterns(top: Path) -> list[str]:
    """The patterns that name the folders of a workspace's packages, with any braces expanded."""
    listed = pnpm_workspace_in(top) or fields_in(top).get("workspaces")
    patterns = listed.get("packages") if isinstance(listed, dict) else listed
    if not isinstance(patterns, list):
        return []
    return [re.sub(r"^(!?)\./", r"\1", each).rstrip("/") for pattern in patterns for each in _expanded(str(pattern))]


def packages_in(top: Path, files: Sequence[str], patterns: Sequence[str]) -> list[Package]:
    """The package at the top, and then those of its workspace."""
    folders = sorted(posixpath.dirname(path) for path in files if path.endswith("/package.json"))
    members = [folder for folder in folders if is_member(folder, patterns)]
    return [Package(folder, fields_in(top / folder), files_in(folder, files)) for folder in ("", *members)]


def _expanded(pattern: str) -> Iterator[str]:
    if braces := re.search(r"\{([^{}]*)\}", pattern):
        for choice in braces[1].split(","):
            yield from _expanded(pattern[: braces.start()] + choice + pattern[braces.end() :])
    else:
        yield pattern


def is_member(folder: str, patterns: Sequence[str]) -> bool:
    matching = [pattern for pattern in patterns if _matches(folder, pattern.removeprefix("!"))]
    return bool(matching) and not any(pattern.startswith("!") for pattern in matching)


def _matches(folder: str, pattern: str) -> bool:
    expression = re.escape(f"{pattern}/").replace(r"\*\*/", "(?:[^/]+/)*").replace(r"\*", "[^/]*")
    return bool(re.fullmatch(expression, f"{folder}/"))
