"""Calls to Git. None of them writes to the repository."""

import os
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path

from preflight_tui.common.errors import UnusableError
from preflight_tui.common.files import start_process

# Git sets these for its hooks. They would point Git in the copy back at the workspace.
LOCATION_VARIABLES = frozenset(
    {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_PREFIX"}
)
CONFIG_VARIABLE = re.compile(r"GIT_CONFIG_(?:COUNT|KEY_\d+|VALUE_\d+)")

# A shell waits for Git and writes down its exit status. We can't wait for it ourselves: if the program that we are
# part of ignores SIGCHLD or reaps every child, the status is lost, and `subprocess` then reports 0.
_STATUS_PREFIX = "\npreflight-git-status="
_RUN_AND_REPORT = f'command git "$@"; printf "%s%d" "{_STATUS_PREFIX}" "$?" >&2'
_COULD_NOT_START = (126, 127)
_FATAL_ERROR = 128
"""A higher status means that Git was killed by a signal, or was called wrongly."""


def complete_config(inherited: Mapping[str, str]) -> set[str]:
    """Git refuses to run with part of a `GIT_CONFIG_*` set, so it is kept whole or not at all."""
    count = inherited.get("GIT_CONFIG_COUNT", "")
    if not count.isdecimal() or int(count) > len(inherited):
        return set()
    names = {f"GIT_CONFIG_{part}_{index}" for part in ("KEY", "VALUE") for index in range(int(count))}
    return names | {"GIT_CONFIG_COUNT"} if names <= inherited.keys() else set()


class GitCall:
    """A Git command that runs while its caller does something else."""

    def __init__(self, folder: Path, *arguments: str) -> None:
        self._folder = folder
        environment = {name: value for name, value in os.environ.items() if name not in LOCATION_VARIABLES}
        if not complete_config(environment):
            environment.pop("GIT_CONFIG_COUNT", None)
        self._process = start_process(
            ["/bin/sh", "-c", _RUN_AND_REPORT, "git", "-C", folder, "-c", "core.fsmonitor=false", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**environment, "LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0"},
            start_new_session=True,  # The executor handles ctrl+c itself.
        )

    def output(self, *, may_fail: bool = False) -> str:
        """Wait for Git's output. With `may_fail`, a failure that Git itself reports gives an empty string."""
        output, errors = map(os.fsdecode, self._process.communicate())
        complaint, separator, status = errors.rpartition(_STATUS_PREFIX)
        if not separator or not status.isdecimal():
            raise UnusableError(f"Git's exit status was not seen in {self._folder}, as it was killed. Try again.")
        code = int(status)
        if code == 0:
            return output
        if code in _COULD_NOT_START:
            raise UnusableError("Git is not installed, or not on PATH. Install it.")
        if may_fail and code <= _FATAL_ERROR:
            return ""
        if "not a git repository" in complaint:
            raise UnusableError(
                f"{self._folder} is not in a Git repository, and Git decides what is source. "
                "Run `git init` there, or name the project with -C."
            )
        raise UnusableError(f"Git failed in {self._folder}: {complaint.strip() or f'exit {code}'}")
