"""Starting the adapters whose workers have something to probe."""

from collections.abc import Sequence
from contextlib import ExitStack

from preflight_tui.admission.explaining import hints_about
from preflight_tui.admission.planned_check import PlannedCheck
from preflight_tui.admission.recorder import Recorder
from preflight_tui.advice.failure import Failure
from preflight_tui.common.errors import BlockedError
from preflight_tui.common.status import Blocker, Status
from preflight_tui.process.command import Host, StartError
from preflight_tui.process.redaction import Redactor
from preflight_tui.providers.credentials import asked_warnings
from preflight_tui.state.receipts import withdraw_receipt
from preflight_tui.workspace.project import Project


class StartedAdapters:
    """Starts each adapter once. They last until the stack closes."""

    def __init__(self, host: Host, stack: ExitStack) -> None:
        self._host, self._stack = host, stack
        self._tried: set[str] = set()
        self.refusals: dict[str, Blocker] = {}
        """Why an adapter could not start, by worker id."""

    def start(self, to_probe: Sequence[PlannedCheck]) -> None:
        for planned in to_probe:
            worker_id = planned.result.worker
            if not planned.adapter or worker_id in self._tried:
                continue
            self._tried.add(worker_id)
            try:
                self._stack.enter_context(planned.adapter.started(self._host))
            except BlockedError as error:
                self.refusals[worker_id] = error.blocker
            except StartError as error:
                self.refusals[worker_id] = Blocker(reason=str(error), recovery="Install the agent again.")


def add_warnings(planned: PlannedCheck) -> None:
    """Put a started adapter's warnings on the check's result, so that its receipt keeps them."""
    if planned.adapter:
        redactor = Redactor(planned.adapter.environment.secrets)
        warnings = [*planned.adapter.warnings, *asked_warnings(planned.adapter.environment)]
        planned.result = planned.result.but(warnings=tuple(map(redactor.text, warnings)))


def refuse(planned: PlannedCheck, blocker: Blocker, recorder: Recorder, project: Project) -> None:
    """Block a check whose adapter did not start. Its earlier READY no longer stands."""
    withdraw_receipt(recorder.store, planned.result)
    blocker = blocker.but(reason=Redactor(planned.prober.environment.secrets).text(blocker.reason))
    hints = hints_about(Failure(blocker.reason, project), planned)
    recorder.report(planned.result.but(status=Status.BLOCKED, blockers=(blocker,), hints=hints))
