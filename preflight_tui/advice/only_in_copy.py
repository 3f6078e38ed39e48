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
_MISSING_MODULE = r"(?:No module named|cannot import name|Cannot find module) '(?:[\w./-]*[./])?([\w-]+)'"


def _is_only_in_copy(failure: Failure, _: str) -> bool:
    return failure.is_only_in_copy


def missing_in_copy(failure: Failure) -> list[str]:
    """The ignored paths that the source copy lacks, relative to the project."""
    project, paths = failure.project, []
    for entry in project.repository.ignored() if failure.is_only_in_copy else ():
        is_copied = any(f"{entry.rstrip('/')}/".startswith(f"{link}/") for link in failure.links)
        if is_copied or re.search(r"(?:^|/)(?:\.preflight|__pycache__|\.\w+_cache)(?:/|$)", entry):
            continue
        path = os.path.relpath(entry, project.prefix or ".")
        if not (failure.folder and os.path.exists(failure.folder / path)):  # the check may have built it there too
            paths.append(path)
    return paths


def named_among(paths: list[str], failure: Failure) -> list[str]:
    """Those that the output or the command mentions: by their whole path or, failing that, by name or as a module."""
    # A build's other lines name its outputs, which are ignored too.
    output = "\n".join(re.findall(r"(?m)^.*No such file.*", failure.text)) or failure.text
    command = " ".join(failure.argv[1:])
    modules = re.findall(_MISSING_MODULE, failure.text)

    def is_mentioned(name: str, path: str) -> bool:
        ending = "/" if os.path.isdir(failure.project.root / path) else r"(?![\w-]|\.\w)"
        is_a_plain_word = ending != "/" and "." not in name and "/" not in name
        text = output if is_a_plain_word else f"{output}\n{command}"
        return name in text and bool(re.search(rf"(?<![\w.-]){re.escape(name)}{ending}", text))

    def is_meant(path: str) -> bool:
        name = os.path.basename(path)
        return is_mentioned(name, path) or name.partition(".")[0] in modules

    whole = [path for path in paths if is_mentioned(path, path)]
    return sorted(whole, key=len, reverse=True) or list(filter(is_meant, paths))


def _ignored_file(failure: Failure, _: str) -> str | None:
    return next(map(shlex.quote, named_among(missing_in_copy(failure), failure)), None)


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
        "If it is generated or only for this machine, add `link: [{0}]` to the settings. "
        "If it is source, run `git add -f {0}`.",
        _ignored_file,
    ),
)
"""The path comes first, since a failure that it causes may also mention an ignored file, such as the socket."""

WITHOUT_EVIDENCE = Rule(
    "",
    "It passes in the workspace, so it probably needs an ignored file, which the source copy lacks, or the "
    "workspace's own path.",
    "Look for the file with `git status --ignored`, and add it to `link` in the settings or to Git. If it is the path, "
    f"{_SKIP_THE_COPY}.",
    lambda failure, _: failure.is_only_in_copy and failure.reason.startswith(("exit", "could not")),
)
