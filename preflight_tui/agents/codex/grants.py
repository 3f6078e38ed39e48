"""What `fix` may offer for Codex. An allow rule is never among them, since it takes a command out of the sandbox."""

from collections.abc import Iterator

from preflight_tui.advice.failure import DENIED_SOCKET, PROGRAM_NOT_FOUND, Failure
from preflight_tui.advice.grant import Grant
from preflight_tui.agents.codex.hints import REJECTS_FULL_AUTO
from preflight_tui.agents.grants import adding, git_grant, replacing
from preflight_tui.manifest.settings import Role

_WORKSPACE_WRITE = replacing(["--sandbox", "-s"], "workspace-write")


def grants(failure: Failure) -> Iterator[Grant]:
    if not failure.has_started:
        if failure.shows(REJECTS_FULL_AUTO):
            effect = "Start, with `--sandbox workspace-write` in the place of `--full-auto`."
            yield Grant("workspace-write", effect, _without_full_auto)
        return
    if failure.argv:
        yield Grant(
            "path",
            "Keep your PATH, by running commands without a login shell.",
            adding(("-c", "allow_login_shell=false")),
            may_harm=True,
            is_guess=not failure.shows(PROGRAM_NOT_FOUND),
        )
    blamed = [cache for cache in failure.caches if cache.is_blamed_in(failure.text)]
    needs_sockets = failure.shows(DENIED_SOCKET) or any(cache.needs_network for cache in blamed)
    # A permission profile is left alone. Replacing it with a mode could open more than the check needs.
    if failure.sandbox in ("read-only", ":read-only"):
        is_denied = failure.shows(r"(?i)read-only|EROFS|No usable temporary directory")
        is_needed = is_denied or bool(blamed) or needs_sockets  # no other mode can have sockets
        yield Grant(
            "write",
            "Write in the project and in temporary folders.",
            _WORKSPACE_WRITE,
            is_guess=bool(failure.argv) and not is_needed,
        )
    elif failure.sandbox != "workspace-write":
        return
    if failure.argv and not failure.has_network:
        yield Grant(
            "sockets",
            "Use sockets: listen on loopback, and also reach the internet.",
            adding(("-c", "sandbox_workspace_write.network_access=true")),
            is_guess=not needs_sockets,
        )
    if failure.argv:
        yield git_grant(failure, lambda folders: adding(*(("--add-dir", folder) for folder in folders)))


def _without_full_auto(role: Role) -> Role:
    return _WORKSPACE_WRITE(role.but(command=[word for word in role.command if word != "--full-auto"]))
