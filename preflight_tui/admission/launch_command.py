"""An admitted launch: its command, its environment and its hand-off."""

import hashlib
import json
from pathlib import Path

from preflight_tui.admission.request import AttemptRequest
from preflight_tui.common.errors import BlockedError, UnusableError
from preflight_tui.common.files import write_atomically
from preflight_tui.common.record import Record
from preflight_tui.common.text import listed
from preflight_tui.observe.run import Run
from preflight_tui.observe.view import RunView
from preflight_tui.providers.binary import locate
from preflight_tui.providers.table import adapter_for
from preflight_tui.providers.worker import Worker
from preflight_tui.reporting.report import design_of
from preflight_tui.workspace import scratch


class LaunchCommand(Record):
    """An admitted launch, exactly as it must be started."""

    executable: str
    command: list[str]
    environment: dict[str, str]
    folder: Path


def issue(
    run: Run, request: AttemptRequest, worker: Worker, command: list[str], view: RunView, launch_id: str
) -> LaunchCommand:
    """For a view that is READY."""
    assert view.review
    try:
        adapter = adapter_for(worker, run.project, request.environment, view.review.definition.settings.pass_env)
        executable = locate(worker, run.root, adapter.environment.values)
    except BlockedError as error:
        raise UnusableError(f"The worker changed after it was admitted: {error}. Launch it again.") from None
    handoff = _write_handoff(run, worker, view, launch_id)
    if withheld := adapter.environment.withheld:
        request.on_note(f"Withheld from the launch: {listed(withheld, len(withheld))}. See pass_env.")
    if design_of(view) and not any("{handoff}" in word for word in command):
        request.on_note(
            f"This task is visual, but the command has no {{handoff}}. Put it in the prompt, or have the "
            f"agent read $PREFLIGHT_HANDOFF ({handoff})."
        )
    return LaunchCommand(
        executable=executable,
        command=[word.replace("{handoff}", str(handoff)) for word in command],
        environment={**adapter.environment.values, "PWD": str(run.root), "PREFLIGHT_HANDOFF": str(handoff)},
        folder=run.root,
    )


def _write_handoff(run: Run, worker: Worker, view: RunView, launch_id: str) -> Path:
    receipt = view.phase(worker.phase).receipt
    assert receipt
    content = {
        "schema": 1,
        "phase": worker.phase,
        "role": worker.role,
        "receipt": str(receipt),
        "receipt_sha256": hashlib.sha256(receipt.read_bytes()).hexdigest(),
        "design": design_of(view),
    }
    scratch.prepare(run.root)
    path = scratch.handoffs(run.root) / f"{launch_id}.json"
    write_atomically(path, json.dumps(content, indent=2).encode() + b"\n", mode=0o644)
    return path
