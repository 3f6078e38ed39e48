"""An admitted launch: its command, its environment and its hand-off."""

import hashlib
import json
from collections.abc import Callable, Sequence
from pathlib import Path

from preflight_tui.agents.base import WorkerProber
from preflight_tui.agents.binary import locate
from preflight_tui.agents.credentials import asked_warnings
from preflight_tui.agents.worker import Worker
from preflight_tui.common.blockers import BlockedError
from preflight_tui.common.errors import UnusableError
from preflight_tui.common.files import write_atomically
from preflight_tui.common.record import Record
from preflight_tui.common.text import listed
from preflight_tui.reporting.wording import warnings_of
from preflight_tui.state.secret_marks import mark_secrets
from preflight_tui.verdict.verdict import Verdict
from preflight_tui.workspace import scratch

HANDOFF_VARIABLE = "PREFLIGHT_HANDOFF"


class LaunchCommand(Record):
    """An admitted launch, exactly as it must be started."""

    executable: str
    argv: list[str]
    environment: dict[str, str]
    folder: Path
    launch_id: str
    secrets: frozenset[str]
    """The values to mask in its output."""
    provider: str


def prepare_command(
    verdict: Verdict, adapter: WorkerProber, argv: Sequence[str], launch_id: str, on_note: Callable[[str], object]
) -> LaunchCommand:
    """Write the hand-off for a READY verdict, and give the command the environment that `adapter` probed."""
    root = verdict.evidence.run.root
    try:
        executable = locate(adapter.worker, root, adapter.environment.values)
    except BlockedError as error:
        raise UnusableError(f"The worker changed after it was admitted: {error}. Launch it again.") from None
    handoff = _write_handoff(verdict, adapter.worker, launch_id)
    mark_secrets(verdict.evidence.run.store, adapter.environment.secrets)
    warnings = list(warnings_of(verdict.phase(adapter.worker.phase).items))
    warnings += [asked for asked in asked_warnings(adapter.environment) if not any(asked in each for each in warnings)]
    for warning in warnings:
        on_note(f"Warning: {warning}")
    if passed := adapter.environment.credentials:
        on_note(f"Credentials passed to the launch: {listed(passed, len(passed))}.")
    if withheld := adapter.environment.withheld:
        on_note(f"Withheld from the launch: {listed(withheld, len(withheld))}. See pass_env.")
    if verdict.phase(adapter.worker.phase).design and not any("{handoff}" in word for word in argv):
        on_note(
            f"This task is visual, but the command has no {{handoff}}. Put it in the prompt, or have the "
            f"agent read $PREFLIGHT_HANDOFF ({handoff})."
        )
    return LaunchCommand(
        executable=executable,
        argv=[word.replace("{handoff}", str(handoff)) for word in argv],
        environment={**adapter.environment.values, "PWD": str(root), HANDOFF_VARIABLE: str(handoff)},
        folder=root,
        launch_id=launch_id,
        secrets=adapter.environment.secrets,
        provider=adapter.worker.provider,
    )


def _write_handoff(verdict: Verdict, worker: Worker, launch_id: str) -> Path:
    root, phase = verdict.evidence.run.root, verdict.phase(worker.phase)
    assert phase.receipt
    content = {
        "schema": 1,
        "phase": worker.phase,
        "role": worker.role,
        "receipt": str(phase.receipt),
        "receipt_sha256": hashlib.sha256(phase.receipt.read_bytes()).hexdigest(),
        "design": [case.data() for case in phase.design],
    }
    scratch.prepare(root)
    path = scratch.handoffs(root) / f"{launch_id}.json"
    write_atomically(path, json.dumps(content, indent=2).encode() + b"\n", mode=0o644)
    return path
