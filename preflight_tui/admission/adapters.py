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
from preflight_tui.state.receipts import withdraw_receipt
from preflight_tui.workspace.project import Project


def start_adapters(to_probe: Sequence[PlannedCheck], host: Host, stack: ExitStack) -> dict[str, Blocker]:
    """They last until the stack closes. Returns why, by worker id, for those that could not start."""
    refusals = {}
    for worker_id, adapter in {each.result.worker: each.adapter for each in to_probe if each.adapter}.items():
        try:
            stack.enter_context(adapter.started(host))
        except BlockedError as error:
            refusals[worker_id] = error.blocker
        except StartError as error:
            refusals[worker_id] = Blocker(reason=str(error), recovery="Install the agent again.")
    return refusals


def add_warnings(planned: PlannedCheck) -> None:
    """Put a started adapter's warnings on the check's result, so that its receipt keeps them."""
    if planned.adapter:
        redactor = Redactor(planned.adapter.environment.secrets)
        planned.result = planned.result.but(warnings=tuple(map(redactor.text, planned.adapter.warnings)))


def refuse(planned: PlannedCheck, blocker: Blocker, recorder: Recorder, project: Project) -> None:
    """Block a check whose adapter did not start. Its earlier READY no longer stands."""
    withdraw_receipt(recorder.store, planned.result)
    blocker = blocker.but(reason=Redactor(planned.prober.environment.secrets).text(blocker.reason))
    hints = hints_about(Failure(blocker.reason, project), planned, toolchains=())
    recorder.report(planned.result.but(status=Status.BLOCKED, blockers=(blocker,), hints=hints))
