"""Calls to Git. None of them writes to the repository."""

import os
import re
import selectors
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from preflight_tui.common.descriptors import start_process
from preflight_tui.common.errors import UnusableError

# Git sets these for its hooks. They would point Git in the copy back at the workspace.
LOCATION_VARIABLES = frozenset(
    {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_PREFIX"}
)
CONFIG_VARIABLE = re.compile(r"GIT_CONFIG_(?:COUNT|KEY_\d+|VALUE_\d+)")

_STATUS_PREFIX = "\npreflight-git-status="
_RUN_AND_REPORT = f'"$@"; printf "%s%d" "{_STATUS_PREFIX}" "$?" >&2'
_FATAL_ERROR = 128
"""The highest status with which Git reports a failure. Above it, Git was killed or was called wrongly."""


def complete_config(inherited: Mapping[str, str]) -> set[str]:
    """Git refuses to run with part of a `GIT_CONFIG_*` set, so it is kept whole or not at all."""
    count = inherited.get("GIT_CONFIG_COUNT", "")
    if not count.isdecimal() or int(count) > len(inherited):
        return set()
    names = {f"GIT_CONFIG_{part}_{index}" for part in ("KEY", "VALUE") for index in range(int(count))}
    return names | {"GIT_CONFIG_COUNT"} if names <= inherited.keys() else set()


def _would_mislead(variable: str) -> bool:
    """Whether it points Git at another repository, or changes how Git reads the patterns that we give it."""
    return variable in LOCATION_VARIABLES or variable.endswith("_PATHSPECS")


class GitCall:
    """A Git command that runs while its caller does something else. It must be safe to run twice."""

    def __init__(self, folder: Path, *arguments: str) -> None:
        self._folder = folder
        environment = {name: value for name, value in os.environ.items() if not _would_mislead(name)}
        if not complete_config(environment):
            environment.pop("GIT_CONFIG_COUNT", None)
        self._environment = {**environment, "LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0"}
        self._argv = ["git", "-C", str(folder), "-c", "core.fsmonitor=false", *arguments]
        try:
            self._process = self._start(self._argv)
        except FileNotFoundError:
            raise UnusableError("Git is not installed, or not on PATH. Install it.") from None

    def output(self, *, may_fail: bool = False) -> str:
        """Wait for Git's output. With `may_fail`, a failure that Git itself reports gives an empty string."""
        code, output, complaint = _finish(self._process)
        if code is None:
            code, output, complaint = self._repeat_in_shell()
        if code == 0:
            return output
        if may_fail and 0 < code <= _FATAL_ERROR:
            return ""
        if "not a git repository" in complaint:
            raise UnusableError(
                f"{self._folder} is not in a Git repository, and Git decides what is source. "
                "Run `git init` there, or name the project with -C."
            )
        raise UnusableError(f"Git failed in {self._folder}: {complaint.strip() or 'it was killed, or gave no reason'}")

    def _repeat_in_shell(self) -> tuple[int, str, str]:
        """Run Git again under a shell that writes down its exit status. That is too slow to do for every call."""
        _, output, errors = _finish(self._start(["/bin/sh", "-c", _RUN_AND_REPORT, "sh", *self._argv]))
        complaint, prefix, status = errors.rpartition(_STATUS_PREFIX)
        if not prefix or not status.isdecimal():
            raise UnusableError(f"Git's exit status was not seen in {self._folder}, as it was killed. Try again.")
        return int(status), output, complaint

    def _start(self, argv: Sequence[str]) -> subprocess.Popen[bytes]:
        return start_process(
            argv,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=self._environment,
            start_new_session=True,  # The executor handles ctrl+c itself.
        )


def _finish(process: subprocess.Popen[bytes]) -> tuple[int | None, str, str]:
    """Return a process's exit code, output and error output. The code is None if it was not seen.

    That happens when the program that we are part of ignores SIGCHLD or reaps every child.
    `Popen.communicate` would report 0 then.
    """
    assert process.stdout and process.stderr
    output, errors = bytearray(), bytearray()
    with process, selectors.PollSelector() as pipes:
        pipes.register(process.stdout, selectors.EVENT_READ, output)
        pipes.register(process.stderr, selectors.EVENT_READ, errors)
        while pipes.get_map():
            for pipe, _ in pipes.select():
                if chunk := os.read(pipe.fd, 1 << 16):
                    pipe.data.extend(chunk)
                else:
                    pipes.unregister(pipe.fd)
        try:
            code = process.returncode = os.waitstatus_to_exitcode(os.waitpid(process.pid, 0)[1])
        except ChildProcessError:
            code = None
    return code, os.fsdecode(bytes(output)), os.fsdecode(bytes(errors))
