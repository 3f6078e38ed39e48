"""What is to be launched, and which worker that makes it."""

import re

from preflight_tui.agents.roles import worker_in
from preflight_tui.agents.worker import Worker
from preflight_tui.common.errors import UnusableError
from preflight_tui.common.record import Record
from preflight_tui.common.status import Phase
from preflight_tui.common.text import listed
from preflight_tui.manifest.definition import Definition
from preflight_tui.manifest.settings import Role


class LaunchRequest(Record):
    phase: Phase
    role: str | None = None
    command: tuple[str, ...] = ()
    """If it is empty, the role's command from the settings is launched."""
    arguments: tuple[str, ...] = ()
    wait: bool = False
    wait_timeout: float | None = None
    retry: float | None = None
    """The seconds between the attempts of a held launch, if it is not to wait for the operator."""

    def resolve(self, definition: Definition) -> tuple[Worker, tuple[str, ...]]:
        """The worker and its whole command line."""
        settings = definition.settings
        own = [name for name, role in settings.workers.items() if role.phase == self.phase]
        if not self.role and len(own) > 1:
            raise UnusableError(f"The {self.phase} phase has several roles: {listed(own, 20)}. Pick one with --role.")
        name = self.role or next(iter(own), self.phase)
        role = settings.workers.get(name)
        if not role and not re.fullmatch(r"[\w.-]{1,80}", name, re.ASCII):
            raise UnusableError(f"--role: {name!r} may hold only letters, digits, '.', '_' and '-', 80 at most.")
        if role and role.phase != self.phase:
            raise UnusableError(f"The role {name} belongs to the {role.phase} phase. Correct --phase or --role.")
        command = (*(self.command or (role.command if role else ())), *self.arguments)
        if not self.command and not role:
            raise UnusableError(f"The settings have no worker {name}. Add one, or give the command after `--`.")
        role = role.but(command=list(command)) if role else Role(phase=self.phase, command=list(command))
        return worker_in(definition, name, role, self.arguments), command
