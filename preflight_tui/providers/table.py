"""Each provider's adapter."""

from collections.abc import Collection, Mapping

from preflight_tui.providers.protocol import Adapter
from preflight_tui.providers.worker import Worker
from preflight_tui.workspace.project import Project


def adapter_for(worker: Worker, project: Project, inherited: Mapping[str, str], passed: Collection[str]) -> Adapter:
    """Raises `BlockedError` if the provider's configuration can't be read. A launch imports only its own."""
    if worker.provider == "codex":
        from preflight_tui.providers.codex.helper import Codex

        return Codex(worker, project, inherited, passed)
    if worker.provider == "opencode":
        from preflight_tui.providers.opencode.helper import OpenCode

        return OpenCode(worker, project, inherited, passed)
    from preflight_tui.providers.command import CommandProvider

    return CommandProvider(worker, project, inherited, passed)
