"""Advice for what Gemini CLI refuses, and what its sandbox denies."""

from preflight_tui.advice.hints import Rule, sandboxed_write

RULES = (
    Rule(
        r"not running in a trusted directory",
        "Gemini CLI does not trust this folder.",
        "Start `gemini` here once, and trust the folder. For worktrees, trust the folder that holds them.",
    ),
    Rule(
        r"exceeded the timeout of [\d.]+ minutes without output",
        "A probe's output goes to Preflight, so Gemini CLI takes the whole command for silent.",
        "Raise `tools.shell.inactivityTimeout` in its settings above the check's duration, in seconds.",
    ),
    Rule(
        r"bwrap: ",
        "Gemini CLI can't make its sandbox here.",
        "Install bubblewrap, and allow unprivileged user namespaces.",
    ),
    Rule(
        r"Read-only file system|EROFS",
        "The sandbox refused a write to {0}. It allows writes only in the project and in a /tmp of its own.",
        "Have the tool write in the project. For a cache, set its variable to `{{cache}}/NAME` in the role's `env`.",
        sandboxed_write,
    ),
    Rule(
        r"Connection refused|ECONNREFUSED|Network is unreachable",
        "The sandbox has a network of its own, so even a server on this machine is out of reach.",
        "Have the check start the server itself, or turn off `security.toolSandboxing`.",
        lambda failure, _: bool(failure.sandbox),
    ),
)
