"""An admitted launch's command: its environment, its hand-off and its standard input."""

import hashlib
import json
import os
import select
import stat
from collections.abc import Mapping, Sequence
from pathlib import Path

from preflight_tui.agents.base import WorkerProber, load_agent
from preflight_tui.agents.binary import locate
from preflight_tui.agents.credentials import asked_warnings
from preflight_tui.agents.worker import Worker
from preflight_tui.attempt.base import Listener
from preflight_tui.common.blockers import BlockedError
from preflight_tui.common.errors import UnusableError
from preflight_tui.common.files import write_atomically
from preflight_tui.common.record import Record
from preflight_tui.common.text import listed
from preflight_tui.recording.tee import was_inherited
from preflight_tui.reporting.wording import warnings_of
from preflight_tui.state.secret_marks import mark_secrets
from preflight_tui.verdict.verdict import Verdict
from preflight_tui.workspace import scratch

HANDOFF_VARIABLE = "PREFLIGHT_HANDOFF"
_WRITER_HAS_GONE = select.POLLHUP | getattr(select, "POLLRDHUP", 0)
"""Only Linux tells a socket that was shut for writing from one that was closed."""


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
    agent_environment: Mapping[str, str]
    direct_release: str
    """These two are as a `WorkerProber` has them."""


def prepare_command(
    verdict: Verdict, prober: WorkerProber, argv: Sequence[str], launch_id: str, listener: Listener
) -> LaunchCommand:
    """Write the hand-off for a READY verdict, and give the command the environment that `prober` probed."""
    root = verdict.evidence.run.root
    try:
        executable = locate(prober.worker, root, prober.environment.values)
    except BlockedError as error:
        raise UnusableError(f"The worker changed after it was admitted: {error}. Launch it again.") from None
    handoff = _write_handoff(verdict, prober.worker, launch_id)
    mark_secrets(verdict.evidence.run.store, prober.environment.secrets)
    warnings = list(warnings_of(verdict.phase(prober.worker.phase).items))
    warnings += [asked for asked in asked_warnings(prober.environment) if not any(asked in each for each in warnings)]
    for warning in warnings:
        listener.note(f"Warning: {warning}")
    if passed := prober.environment.credentials:
        listener.note(f"Credentials passed to the launch: {listed(passed, len(passed))}.")
    if withheld := prober.environment.withheld:
        listener.note(f"Withheld from the launch: {listed(withheld, len(withheld))}. See pass_env.")
    if verdict.phase(prober.worker.phase).design and not any("{handoff}" in word for word in argv):
        listener.note(
            f"This task is visual, but the command has no {{handoff}}. Put it in the prompt, or have the "
            f"agent read $PREFLIGHT_HANDOFF ({handoff})."
        )
    return LaunchCommand(
        executable=executable,
        argv=[word.replace("{handoff}", str(handoff)) for word in argv],
        environment={**prober.environment.values, "PWD": str(root), HANDOFF_VARIABLE: str(handoff)},
        folder=root,
        launch_id=launch_id,
        secrets=prober.environment.secrets,
        provider=prober.worker.provider,
        agent_environment=prober.agent_environment,
        direct_release=prober.direct_release,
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


def open_input_notice(command: LaunchCommand) -> str | None:
    """For a command that is about to inherit our standard input. Node gives its children a socket for a pipe."""
    if not was_inherited(0) or stat.S_IFMT(os.fstat(0).st_mode) not in (stat.S_IFIFO, stat.S_IFSOCK):
        return None
    poll = select.poll()
    poll.register(0, select.POLLIN | _WRITER_HAS_GONE)
    events = dict(poll.poll(0)).get(0, 0)
    agent, has_data = load_agent(command.provider), bool(events & select.POLLIN)
    if events & _WRITER_HAS_GONE or not agent.waits_for_end_of_input(command.argv[1:], has_data):
        return None
    notice = f"{agent.title} is waiting on standard input, and starts work only once that pipe is closed."
    return notice if has_data else f"{notice} If nothing is to come that way, launch it with `</dev/null`."
