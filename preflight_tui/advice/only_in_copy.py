"""Why a check passes in the workspace and fails in the source copy, which lacks ignored files and has another path."""

import os
import re
import shlex

from preflight_tui.advice.failure import Failure
from preflight_tui.advice.rule import Rule

_SKIP_THE_COPY = "give the check `copy: false`, to probe it in the workspace only"

# Most programs say that the path is too long. Node and Go call it invalid, or cut it short and then find it in use.
_SOCKET_PATH_TOO_LONG = (
    r"(?im)AF_UNIX path too long|shorter than SUN_LEN|unix.domain (?:socket )?path .*too long|socket .*path.* too long"
    r"|too long for unix domain socket|error (?:connecting to|creating) /.{100,} \(File name too long\)"
    r"|listen E(?:INVAL|ADDRINUSE): [a-z ]+ /.{104,}|(?:listen|dial) unix /.{100,}: invalid argument"
)


def _is_only_in_copy(failure: Failure, _: str) -> bool:
    return failure.is_only_in_copy


def _ignored_file(failure: Failure, _: str) -> str | None:
    """The ignored file that the output or the command mentions, as a path or as a module."""
    if not failure.is_only_in_copy:
        return None
    # A build's other lines name its outputs, which are ignored too.
    project, text = failure.project, "\n".join(re.findall(r"(?m)^.*No such file.*", failure.text)) or failure.text
    modules = re.findall(r"(?:No module named|cannot import name) '(?:[\w.]*\.)?(\w+)'", failure.text)
    for entry in project.repository.ignored():
        path = entry.rstrip("/")
        name = os.path.basename(path)
        is_copied = any(f"{path}/".startswith(f"{link}/") for link in failure.links)
        if is_copied or ".preflight" in path or "__pycache__" in path:
            continue
        in_project = os.path.relpath(path, project.prefix or ".")
        if failure.folder and os.path.exists(failure.folder / in_project):  # the check has built it in the copy too
            continue
        ending = "/" if entry.endswith("/") else ""
        is_in_output = re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w-]|\.\w){ending}", text)
        is_in_command = "." in name and any(name in word for word in failure.argv[1:])
        if is_in_output or is_in_command or name.partition(".")[0] in modules:
            return shlex.quote(in_project)
    return None


WITH_EVIDENCE = (
    Rule(
        _SOCKET_PATH_TOO_LONG,
        "The source copy's path is longer than the workspace's, and a socket's path there outgrows the system's limit "
        "(108 bytes on Linux).",
        f"Put the socket in a temporary folder, or {_SKIP_THE_COPY}.",
        _is_only_in_copy,
    ),
    Rule(
        r"(direnv): error .*\.envrc is blocked",
        "{0} trusts a folder by its path, and the source copy has another.",
        f"Leave {{0}} out of the command, or {_SKIP_THE_COPY}.",
        _is_only_in_copy,
    ),
    Rule(
        "",
        "It seems to need {0}, which Git ignores and a clean checkout lacks.",
        "Run `git add -f {0}`, have the check generate it, or list it under `link` in the settings.",
        _ignored_file,
    ),
)
"""The path comes first, since a failure that it causes may also mention an ignored file, such as the socket."""

WITHOUT_EVIDENCE = Rule(
    "",
    "It passes in the workspace, so it probably needs an ignored file, which the source copy lacks, or the "
    "workspace's own path.",
    "Look for the file with `git status --ignored`, and add it to Git or to `link` in the settings. If it is the path, "
    f"{_SKIP_THE_COPY}.",
    lambda failure, _: failure.is_only_in_copy and failure.reason.startswith(("exit", "could not")),
)
