"""Advice for what Claude Code's sandbox denies."""

from preflight_tui.advice.failure import DENIED_SOCKET
from preflight_tui.advice.hints import Rule, sandboxed_write

RULES = (
    Rule(
        r"bwrap: ",
        "Claude Code can't make its sandbox here, usually because user namespaces are off.",
        "Allow unprivileged user namespaces. In a container, try `sandbox.enableWeakerNestedSandbox`.",
    ),
    Rule(
        r"can only add regular files",
        "The sandbox puts stand-ins for files such as .bashrc in the project, and Git can't stage those.",
        "Name the files to stage, in the place of `git add -A` or `git add .`.",
        lambda failure, _: bool(failure.sandbox),
    ),
    Rule(
        r"Read-only file system|EROFS",
        "The sandbox refused a write to {0}. It allows writes only in the project and its own temporary folder.",
        "Add the folder to `sandbox.filesystem.allowWrite` in Claude Code's settings, or launch with `--add-dir DIR`.",
        sandboxed_write,
    ),
    Rule(
        DENIED_SOCKET,
        "The sandbox denies Unix sockets.",
        "Set `sandbox.network.allowAllUnixSockets` in Claude Code's settings.",
        lambda failure, _: bool(failure.sandbox),
    ),
    Rule(
        r"Connection refused|ECONNREFUSED|Network is unreachable|blocked-by-allowlist|CONNECT tunnel failed",
        "The sandbox has a network of its own, so even a server on this machine is out of reach.",
        "Add the host to `sandbox.network.allowedDomains` in Claude Code's settings, or the command to "
        "`sandbox.excludedCommands`.",
        lambda failure, _: bool(failure.sandbox),
    ),
)
