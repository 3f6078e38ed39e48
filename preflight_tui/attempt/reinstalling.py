"""Noticing that a probe reinstalled the workspace's packages. No binding changes if it installed the same ones."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from preflight_tui.attempt.planned_check import PlannedCheck
from preflight_tui.common.text import shown
from preflight_tui.state.results import Result

MOVE_TO_SETUP = "If a check installs packages, move that command to `setup` in the settings."


def with_reinstall_warnings(planned: PlannedCheck, root: Path) -> Result:
    """Call this after the check's probe in the workspace."""
    result = planned.result
    warnings = [
        f"The packages in {shown(folder.removeprefix(f'{root}/'))} were reinstalled while {result.name} ran in the "
        f"workspace, which would break an agent that is using them. {MOVE_TO_SETUP}"
        for binding in planned.fingerprints.values()
        if binding.kind == "packages"
        for folder in binding.paths
        if _was_reinstalled(folder, binding.entries, result.probes[-1].started)
    ]
    return result.but(warnings=(*result.warnings, *warnings))


def _was_reinstalled(folder: str, packages: Iterable[str], since: float) -> bool:
    """Whether most of the folder's packages are new. Files can't tell, as they may be hard links into a store."""
    if not any(status.st_ctime >= since for status in _statuses([folder])):
        return False
    statuses = _statuses(path for path in packages if path.startswith(f"{folder}/"))
    are_new = [status.st_ctime >= since for status in statuses if not stat.S_ISREG(status.st_mode)]
    return sum(are_new) > len(are_new) / 2


def _statuses(paths: Iterable[str]) -> Iterator[os.stat_result]:
    for path in paths:
        with suppress(OSError):
            yield os.lstat(path)
