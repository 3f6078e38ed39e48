"""The import guard, which keeps an editable install from answering for the copy with the workspace's code."""

import json
import os
import shutil

from preflight_tui.common.blockers import BlockedError, Kind
from preflight_tui.common.bundle import RUNTIME
from preflight_tui.workspace.copy import Copy
from preflight_tui.workspace.project import Project


def write_guard(project: Project, copy: Copy) -> None:
    if os.pathsep in str(project.root):
        raise BlockedError(
            Kind.COPY_FAILED,
            f"the project's path has a '{os.pathsep}', which PATH and PYTHONPATH can't hold",
            "Rename that folder, or move the project.",
        )
    shutil.copyfile(RUNTIME / "copy_guard.py", copy.guard / "sitecustomize.py")
    # A worktree may use its main checkout's environment, whose editable install points there.
    checkouts = filter(None, (project.repository.top, project.repository.main_checkout))
    places = {"checkouts": list(map(str, checkouts)), "copy": str(copy.top), "runtime": str(RUNTIME)}
    (copy.guard / "places.json").write_text(json.dumps(places))
