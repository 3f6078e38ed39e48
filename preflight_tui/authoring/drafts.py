"""The checks and set-up steps that `init` writes, as plain data."""

import posixpath
import re
from collections.abc import Sequence
from typing import Any

from preflight_tui.toolchains.base import DetectedProject, StarterCheck, StarterStep

NOTHING_RECOGNISED = "No check builds or tests this project yet, so READY says little. Add one with its test command."

Draft = dict[str, Any]


class Drafts:
    """With an agent, each check is the builder's: a runner check would run what it wrote outside its sandbox."""

    def __init__(self, starters: Sequence[DetectedProject], *, has_worker: bool, is_sandboxed: bool) -> None:
        self._has_worker = has_worker
        self._ids = {"can-write"}
        self.checks: list[Draft] = []
        self.steps: list[Draft] = []
        self.exclusive: list[str] = []
        """The ids of the checks that must run alone."""
        self.caches = {name: f"{{cache}}/{name.lower()}" for starter in starters for name in starter.caches}
        """The builder's `env`. Any agent may be set up to use a sandbox, so each gets it."""
        for starter in starters:
            for check in starter.checks:
                if is_sandboxed or not check.is_about_the_sandbox:
                    self._add_check(check, starter.folder)
            for step in starter.setup:
                self._add_step(step, starter.folder)
        self.is_telling = bool(self.checks)
        """Whether any check builds or tests the project."""
        self._add_write_check()

    def _add_check(self, check: StarterCheck, folder: str) -> None:
        if check.is_only_for_worker and not self._has_worker:
            return
        name = self._new_id(check.id, folder)
        if self._has_worker and not check.is_only_for_worker:
            name = f"worker-{name}"
        optional = {"cwd": folder, "env": dict(check.env), "timeout_seconds": check.timeout_seconds}
        self.checks.append(
            {
                "id": name,
                "phase": "build",
                "execution": "worker" if self._has_worker else "runner",
                "argv": list(check.argv),
                **{key: value for key, value in optional.items() if value},
                "recovery": check.recovery,
            }
        )
        if check.is_exclusive:
            self.exclusive.append(name)

    def _add_step(self, step: StarterStep, folder: str) -> None:
        self.steps.append(
            {
                "id": self._new_id(step.id, folder),
                "argv": list(step.argv),
                **({"cwd": folder} if folder else {}),
                **({"creates": posixpath.join(folder, step.creates)} if step.creates else {}),
                "paths": [posixpath.join(folder, path.lstrip("/")) if folder else path for path in step.paths],
                "timeout_seconds": step.timeout_seconds,
            }
        )

    def _add_write_check(self) -> None:
        # An empty folder is not source, so this disturbs no other check. Some agents' rules can't allow `$(mktemp)`.
        folders = (".preflight-$$", '"${TMPDIR:-/tmp}/preflight-$$"')
        self.checks.append(
            {
                "id": "can-write",
                "phase": "build",
                "execution": "worker" if self._has_worker else "runner",
                "argv": ["sh", "-c", " && ".join(f"mkdir {folder} && rmdir {folder}" for folder in folders)],
                "recovery": "Let the builder write to the project and to the temporary folder.",
            }
        )

    def _new_id(self, name: str, folder: str) -> str:
        place = re.sub(r"[^A-Za-z0-9_]+", "-", folder).strip("-")[:30]
        wanted = candidate = f"{place}-{name}".lstrip("_-")
        number = 1
        while candidate in self._ids:
            number += 1
            candidate = f"{wanted}-{number}"
        self._ids.add(candidate)
        return candidate
