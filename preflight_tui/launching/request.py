"""What is to be launched, how that can be refused, and who is told meanwhile."""

import os
import re
from collections.abc import Hashable, Mapping, Sequence

from msgspec import field

from preflight_tui.agents.base import load_agent
from preflight_tui.agents.roles import worker_in
from preflight_tui.agents.worker import Worker
from preflight_tui.agents.wrappers import unwrap
from preflight_tui.attempt.base import Listener
from preflight_tui.common.blockers import Blocker, Kind
from preflight_tui.common.errors import UnusableError, problems_of
from preflight_tui.common.record import Record
from preflight_tui.common.status import Phase, Status
from preflight_tui.common.text import listed
from preflight_tui.manifest.definition import Definition
from preflight_tui.manifest.settings import Role
from preflight_tui.reporting.wording import how_to_resume
from preflight_tui.state.launches import Cause, Launch
from preflight_tui.verdict.run import Run
from preflight_tui.verdict.verdict import Item, Verdict
from preflight_tui.verdict.view import RunView, unusable_view, view_of, view_with_launches

_LONGEST_REASON = 500


class LaunchRequest(Record):
    trigger: str
    """The command that asked: `exec`, or `launch` for the API."""
    phase: Phase
    role: str | None = None
    command: tuple[str, ...] = ()
    """If it is empty, the role's command from the settings is launched."""
    arguments: tuple[str, ...] = ()
    wait: bool = False
    wait_timeout: float | None = None
    retry: float | None = None
    """The seconds between the attempts of a held launch, if it is not to wait for the operator."""
    environment: Mapping[str, str] = field(default_factory=lambda: dict(os.environ))
    session: str | None = None
    """The id of the agent's session that the launch is to continue."""

    @property
    def may_be_held(self) -> bool:
        return self.wait or self.wait_timeout is not None or self.retry is not None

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
        if self.session is not None:
            command = _resuming(command, worker_in(definition, name, role), self.session)
        return worker_in(definition, name, role.but(command=list(command)), self.arguments), command


def _resuming(command: Sequence[str], worker: Worker, session: str) -> tuple[str, ...]:
    agent, parts = load_agent(worker.provider), unwrap(command)
    if not agent.transcripts or worker.is_script:
        raise UnusableError(
            f"--resume: the {worker.role} worker is a script or another program. Give it the id itself."
        )
    if not re.fullmatch(r"\w[\w-]*", session):
        raise UnusableError(
            f"--resume: {session!r} is not a session's id. `preflight logs {worker.role}` has the last."
        )
    arguments = agent.transcripts.resuming(agent.read_arguments(parts.arguments), parts.arguments, session)
    return (*parts.wrapper, *parts.program, *arguments)


class Refusal(Record):
    """Why a launch was not admitted."""

    cause: Cause
    blockers: tuple[Blocker, ...]
    view: RunView
    """What to show the operator."""
    signature: tuple[Hashable, ...] = ()
    """Two refusals that share it failed in the same way, even if their reasons quote other output or files."""
    verdict: Verdict | None = None

    @classmethod
    def of_verdict(cls, verdict: Verdict, phase: Phase) -> "Refusal":
        if verdict.status is Status.PAUSED:
            return cls.of_pause(verdict)
        items = [item for item in verdict.phase(phase).items if item.status in (Status.BLOCKED, Status.STALE)]
        blockers = tuple(
            Blocker(
                next((each.kind for result in item.results for each in result.blockers), Kind.BINDING_CHANGED),
                f"{item.label}: {item.reason or ', '.join(item.changed)}"[:_LONGEST_REASON],
                "\n".join(item.recoveries),
            )
            for item in items
        )
        cause: Cause = "blocked" if verdict.evidence.review.allows(phase) else "unapproved"
        return cls(cause, blockers, view_of(verdict), tuple(map(_way_of_failing, items)), verdict)

    @classmethod
    def of_pause(cls, verdict: Verdict) -> "Refusal":
        view = view_of(verdict)
        blocker = Blocker(Kind.PAUSED, "the run is paused", how_to_resume(view))
        return cls("paused", (blocker,), view, (Kind.PAUSED,), verdict)

    @classmethod
    def of_lock(cls, verdict: Verdict, holder: str) -> "Refusal":
        blocker = Blocker(
            Kind.LOCKED,
            f"{holder} still holds the attempt lock",
            "If it was stopped with ctrl+z, continue it with `fg` or end it. Otherwise, wait longer.",
        )
        return cls("timeout", (blocker,), view_of(verdict).but(errors=(str(blocker),)))

    @classmethod
    def of_error(cls, error: UnusableError | OSError) -> "Refusal":
        problems = problems_of(error)
        signature = (str(error.errno),) if isinstance(error, OSError) else problems  # the file differs each time
        return cls(
            "invalid", tuple(Blocker(Kind.INVALID, each) for each in problems), unusable_view(problems), signature
        )

    @classmethod
    def of_gone(cls, run: Run) -> "Refusal":
        problem = f"{run.project.repository.top} was deleted or moved, so there is nowhere to launch."
        return cls("invalid", (Blocker(Kind.INVALID, problem),), unusable_view((problem,)).but(root=run.root))

    def with_launches(self, launches: Sequence[Launch]) -> "Refusal":
        """With the launches as they are now. In the verdict, this one was still being checked."""
        if not self.verdict:
            return self.but(view=self.view.but(launches=tuple(launches)))
        return self.but(view=view_with_launches(self.verdict, launches))


class LaunchListener(Listener):
    """Neither of its own methods is called for a retry that fails in the same way as the attempt before it."""

    def launch_held(self, refusal: Refusal) -> None:
        """The launch now waits for this to be mended."""

    def report_changed(self, refusal: Refusal) -> None:
        """The held launch's report would now be another."""


def _way_of_failing(item: Item) -> Hashable:
    """Reasons may quote other output each time, and other files may change while probes run. So neither counts."""
    failed = [probe for _, probe in item.probes if probe.status is Status.BLOCKED]
    if item.command and failed:
        return item.label, failed[0].context, failed[0].exit_code
    ways = (
        each.kind if each.kind is Kind.SOURCE_CHANGED else (each.kind, each.subjects, each.recovery)
        for each in item.blockers
    )
    return item.label, *ways
