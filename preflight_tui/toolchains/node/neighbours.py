"""Packages that a Node project names by their paths."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from preflight_tui.toolchains.node.package import fields_in, pnpm_workspace_in
from preflight_tui.toolchains.outside import reached_from, texts_in
from preflight_tui.toolchains.starting import text_of
from preflight_tui.workspace.source import Source

_FIELDS = "dependencies devDependencies optionalDependencies peerDependencies overrides resolutions workspaces pnpm"
_PNPM_FIELDS = "packages overrides catalog catalogs"
_PATH = re.compile(r"(?:file|link|portal):(?://(?=/))?(.+)|(?:workspace:)?((?:\.\.?|~)?/.*|\.\.)")


def neighbours(source: Source) -> Iterator[Path]:
    """Those outside the repository, and theirs in turn."""
    files = [source.top / path for path in source.named("package.json")]
    return reached_from(source.top, files, _paths_in, "package.json")


def _paths_in(file: Path) -> Iterator[str]:
    tables = list(map(fields_in(file.parent).get, _FIELDS.split()))
    if re.search(r"\.\.|file:|link:|[ '\"]/", text_of(file.with_name("pnpm-workspace.yaml"))):  # PyYAML is slow to load
        tables += map(pnpm_workspace_in(file.parent).get, _PNPM_FIELDS.split())
    for _, text in texts_in(tables):
        if match := _PATH.fullmatch(text):
            path = os.path.expanduser(match[1] or match[2])
            yield from {path, unquote(path)}
