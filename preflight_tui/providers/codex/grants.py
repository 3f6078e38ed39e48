"""What `fix` may offer for Codex. An allow rule is never among them, since it takes a command out of the sandbox."""

from collections.abc import Iterator

from preflight_tui.advice.failure import Failure
from preflight_tui.advice.grant import Grant
from preflight_tui.providers.editing import adding, replacing
from preflight_tui.providers.git_folders import git_grant


def grants(failure: Failure) -> Iterator[Grant]:
    if failure.argv:
        yield Grant(
            "path",
            "Keep your PATH, by running commands without a login shell.",
            adding(("-c", "allow_login_shell=false")),
            may_harm=True,
        )
    # A permission profile is left alone. Replacing it with a mode could open more than the check needs.
    if failure.sandbox in ("read-only", ":read-only"):
        yield Grant(
            "write", "Write in the project and in temporary folders.", replacing(["--sandbox", "-s"], "workspace-write")
        )
    elif failure.sandbox != "workspace-write":
        return
    if failure.argv and not failure.has_network:
        yield Grant(
            "sockets",
            "Use sockets: listen on loopback, and also reach the internet.",
            adding(("-c", "sandbox_workspace_write.network_access=true")),
        )
    if failure.argv:
        yield git_grant(failure.project, lambda folders: adding(*(("--add-dir", folder) for folder in folders)))
