"""Putting a change of fingerprint into words."""

import os

from preflight_tui.common.text import listed
from preflight_tui.state.receipts import Fingerprint
from preflight_tui.workspace.project import Project
from preflight_tui.workspace.source import differing


def describe_change(name: str, old: Fingerprint | None, new: Fingerprint | None, project: Project) -> str:
    """Such as `source changed: app/db.py`."""
    if not old or not new or name == "helpers":  # other helpers mean another release, or another installation
        return f"{name} changed"
    if name == "source" and (old.kind, old.paths) != (new.kind, new.paths):
        return "check changed: paths"  # the two hold different files, whatever became of those
    paths = differing(old.entries, new.entries)
    if name == "source" and project.prefix:
        paths = [os.path.relpath(path, project.prefix) for path in paths]
    elif name == "HEAD":
        paths = [path for path in paths if path != "HEAD"]  # what is left are submodules
    elif name == "Git index":
        paths = [path for path in paths if path]
    elif new.kind == "packages":
        for folder in {*old.paths, *new.paths}:
            paths = [path.removeprefix(f"{folder}/") for path in paths]
    paths = [path.removeprefix(f"{project.root}/") for path in paths]
    return f"{name} changed: {listed(paths)}" if paths else f"{name} changed"
