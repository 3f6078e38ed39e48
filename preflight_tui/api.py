"""`preflight exec` as a function, for programs that start agents themselves."""

import logging
import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from preflight_tui.common.descriptors import start_process
from preflight_tui.common.errors import UnusableError
from preflight_tui.common.status import PHASES, Phase
from preflight_tui.common.waiting import never
from preflight_tui.launching.admit import Admission, admit
from preflight_tui.launching.command import open_input_notice
from preflight_tui.launching.request import LaunchListener, LaunchRequest, Refusal
from preflight_tui.reporting.report import launch_report
from preflight_tui.reporting.wording import blocked_items
from preflight_tui.state.outputs import own_outputs, writing_to
from preflight_tui.verdict.run import find_run
from preflight_tui.verdict.view import RunView

_LOG = logging.getLogger("preflight_tui")


class RefusedError(Exception):
    """Nothing was launched."""

    cause: str
    """One of blocked, paused, unapproved, invalid, cancelled and timeout."""
    report: dict[str, Any]
    """What `preflight exec --report` would write."""

    def __init__(self, cause: str, view: RunView, phase: str) -> None:
        reasons = [*view.errors, *(f"{item.label}: {item.reason}" for item in blocked_items(view, [phase]))]
        super().__init__("\n".join([f"Nothing was launched: {cause}.", *reasons]))
        self.cause = cause
        self.report = launch_report(view, cause)

    def __reduce__(self) -> tuple[Any, ...]:
        """So that it can come back from a process pool, which would otherwise call `__init__` with the message."""
        return Exception.__new__, (type(self), *self.args), vars(self)


def launch(
    phase: Phase,
    command: Sequence[str] = (),
    *,
    role: str | None = None,
    args: Sequence[str] = (),
    project: str | os.PathLike[str] | None = None,
    manifest: str | os.PathLike[str] | None = None,
    state_dir: str | os.PathLike[str] | None = None,
    env: Mapping[str, str] | None = None,
    wait: bool = False,
    wait_timeout: float | None = None,
    retry: float | None = None,
    **popen: Any,
) -> "subprocess.Popen[Any]":
    """Admit the phase for this worker and start it, as `preflight exec` does, or raise `RefusedError`.

    `env` is scrubbed and probed in place of `os.environ`. Other keywords, such as `stdout`, go to `Popen`.
    """
    if phase not in PHASES:
        raise ValueError(f"phase must be one of {', '.join(PHASES)}")
    if isinstance(command, str) or isinstance(args, str):
        raise TypeError("command and args must be lists of words, not shell lines")
    if unprobed := sorted({"cwd", "executable", "shell"} & popen.keys()):
        raise TypeError(f"{unprobed[0]} would start something other than what was probed")
    if retry is not None and not retry > 0:
        raise ValueError("retry must be a number of seconds above 0")
    environment = dict(os.environ if env is None else env)
    request = LaunchRequest("launch", phase, role, tuple(command), tuple(args), wait, wait_timeout, retry, environment)
    try:
        run = find_run(*(Path(path) if path else None for path in (project, manifest, state_dir)))
        with writing_to(run.store, own_outputs(), run.project):
            admitted = admit(run, request, _Logging(), never)
            outcome = _start(admitted, popen) if isinstance(admitted, Admission) else admitted
    except (UnusableError, OSError) as error:
        raise RefusedError("invalid", Refusal.of_error(error).view, phase) from error
    if isinstance(outcome, Refusal):
        raise RefusedError(outcome.cause, outcome.view, phase)
    return outcome


class _Logging(LaunchListener):
    def note(self, text: str) -> None:
        _LOG.info(text)


def _start(admission: Admission, popen: Mapping[str, Any]) -> "subprocess.Popen[Any] | Refusal":
    command = admission.command
    with admission.record.cancelled_on_error():
        try:
            if popen.get("stdin") is None and (notice := open_input_notice(command)):
                _LOG.warning(notice)
            process = start_process(
                command.argv, executable=command.executable, cwd=command.folder, env=command.environment, **popen
            )
        except OSError as error:
            return admission.withdraw(Refusal.of_error(error))
    admission.started(process.pid)
    return process
