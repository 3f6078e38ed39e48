"""Advice for what Codex's sandbox denies."""

import shlex
import shutil

from preflight_tui.advice.failure import DENIED_SOCKET, PROGRAM_NOT_FOUND, Failure
from preflight_tui.advice.hints import Rule, sandboxed_write
from preflight_tui.agents.codex import NETWORK_FIX

_READ_ONLY = r"(?:[Rr]ead-only file system|EROFS)"
_PROTECTED = (".agents", ".codex", ".aws")
"""In each folder that the sandbox lets be written, it keeps these read-only, as it does .git."""
REJECTS_FULL_AUTO = r"unexpected argument '--full-auto'"

_OUTSIDE = "any write to .git or outside the project, temporary and added folders"
DENIED_WRITES = {
    "read-only": "every write",
    ":read-only": "every write",
    "workspace-write": _OUTSIDE,
    ":workspace": _OUTSIDE,
}
"""By the sandbox's name. What a profile of the operator's own denies is not known."""


def _git_folders(failure: Failure, _: str) -> str | None:
    """The flags that let Git write. A linked worktree has two folders, and opening either one alone is not enough."""
    if failure.sandbox != "workspace-write" or failure.is_only_in_copy:
        return None
    repository = failure.project.repository
    folders = dict.fromkeys([repository.common_dir, repository.git_dir])
    return shlex.join(word for folder in folders for word in ("--add-dir", str(folder)))


def _in_protected_folder(failure: Failure, _: str) -> str | None:
    path, root = failure.refused_write, failure.project.root
    return next((name for name in _PROTECTED if failure.sandbox and path and path.is_relative_to(root / name)), None)


def _in_cache(failure: Failure, _: str) -> str | None:
    path = failure.refused_write
    if not failure.sandbox or not path or path.is_relative_to(failure.project.repository.top):
        return None
    return str(path) if "/." in str(path) and ".git" not in path.parts else None


def _in_workspace_write(failure: Failure, found: str) -> str | None:
    return sandboxed_write(failure, found) if failure.sandbox == "workspace-write" else None


def _is_lost(failure: Failure, program: str) -> bool:
    return not failure.is_only_in_copy and "/" not in program and bool(shutil.which(program))


RULES = (
    Rule(
        REJECTS_FULL_AUTO,
        "This release of Codex has no `--full-auto`.",
        "Put `--sandbox workspace-write` in its place. For a role in the settings, `preflight fix` does that.",
    ),
    Rule(
        PROGRAM_NOT_FOUND,
        "{0} is on your PATH but not on Codex's, which runs commands in a login shell that may set PATH anew.",
        "Launch with `-c allow_login_shell=false` to keep your PATH, or add the folder to PATH in your profile.",
        _is_lost,
    ),
    Rule(
        r"did not start: bwrap:",
        "Codex can't make its sandbox here, usually because user namespaces are off.",
        "Allow unprivileged user namespaces, or in a container relax its seccomp and AppArmor profiles.",
    ),
    Rule(
        rf"{_READ_ONLY}|No usable temporary directory",
        "The read-only sandbox refuses every write, temporary files too.",
        "Launch this worker with `--sandbox workspace-write`, or make the check write nothing.",
        lambda failure, _: failure.sandbox in ("read-only", ":read-only"),
    ),
    Rule(
        rf"(?:Unable to create '.*\.lock'|unable to create temporary file): {_READ_ONLY}",
        "The sandbox keeps Git's own folders read-only.",
        "Launch with `{0}`. Beware that a hook written there later runs outside the sandbox.",
        _git_folders,
    ),
    Rule(
        _READ_ONLY,
        "Codex's sandbox protects the project's {0}, although it lets the rest be written.",
        "Have the check write elsewhere. Or create that very folder and launch with `--add-dir {0}`, "
        "which lets the agent change what later runs load from it.",
        _in_protected_folder,
    ),
    Rule(
        _READ_ONLY,
        "The sandbox keeps {0} read-only, and a tool tried to write there, perhaps for a cache.",
        "Point the cache at /tmp or the project in the role's `env` (often XDG_CACHE_HOME), or use `--add-dir`.",
        _in_cache,
    ),
    Rule(
        _READ_ONLY,
        "The sandbox refused a write to {0}. It allows writes only in the project and temporary folders, "
        "and never in .git.",
        "Launch with `--add-dir DIR` for the folder that the check writes to.",
        _in_workspace_write,
    ),
    Rule(
        DENIED_SOCKET,
        "The sandbox denies sockets, even on loopback.",
        NETWORK_FIX,
        lambda failure, _: bool(failure.sandbox) and not failure.has_network,
    ),
)
