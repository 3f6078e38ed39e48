"""Probes through `codex sandbox`, which calls no model."""

import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from preflight_tui.agents.base import Invocation, Job, OnRead, WorkerProber
from preflight_tui.agents.binary import binaries, own_program_behind
from preflight_tui.agents.codex import AGENT, MAY_BE_REJECTED, OLDEST_RELEASE
from preflight_tui.agents.codex.policy import NATIVE, TRUST_FIX, Policy
from preflight_tui.agents.codex.rules import require_allowed
from preflight_tui.agents.codex.shell import in_login_shell, login_shell
from preflight_tui.agents.start_up_files import start_up_files
from preflight_tui.agents.worker import Facts, require_fit_for_helper, require_started_in
from preflight_tui.agents.wrappers import unwrap
from preflight_tui.common.blockers import BlockedError, Kind
from preflight_tui.common.files import token
from preflight_tui.common.text import plain
from preflight_tui.process.command import Command, Exit, Sink
from preflight_tui.process.supervisor import Supervisor

if TYPE_CHECKING:
    from preflight_tui.agents.rehearsal.launch_scripts import Ended

_USAGE = ("sandbox", "--help")
_STARTED = b"preflight: inside the sandbox\n"
_USAGE_ERROR = 2

_READ_EACH = 'mark=$1; shift; for file; do cat -- "$file"; printf %s "$mark"; done'


class CodexHelper(WorkerProber):
    def __init__(self, invocation: Invocation) -> None:
        self.worker = worker = invocation.worker
        self._root, self._command = invocation.project.root, invocation.command
        require_started_in(self._root, worker, "--cd")
        self._policy = Policy(worker, invocation.project, invocation.unscrubbed)
        self.environment = invocation.scrubbed(self._policy.credentials)
        self.facts = Facts(
            role=worker.role,
            provider="codex",
            model=self._policy.model,
            sandbox=self._policy.name,
            has_os_sandbox=self._policy.has_os_sandbox,
            has_network=self._policy.has_network,
            withheld=self.environment.withheld,
        )
        self._invocation = invocation
        self._program: Sequence[str] = ()
        self._variables = self.environment.values

    def files(self) -> list[str]:
        return [
            *binaries(self.worker, self._root, self.environment.values, NATIVE),
            *map(str, self._policy.files),
            *start_up_files(login_shell(), self.environment.values),
        ]

    @contextmanager
    def started(self, host: Supervisor) -> Iterator[None]:
        from preflight_tui.agents.rehearsal.launch_scripts import helper_program

        with helper_program(self._invocation, _USAGE, self.environment.values, self._policy.credentials, host) as codex:
            self._program, self._variables = codex.program, codex.environment
            _require_sandbox_command(codex.run_without_login(_USAGE))
            if self._policy.asks_about_everything:
                raise BlockedError(
                    Kind.COMMAND_REFUSED,
                    "the project is marked `untrusted`, so Codex would refuse every command",
                    TRUST_FIX,
                )
            if self.worker.has(MAY_BE_REJECTED):
                # Codex parses the launch's flags. It gets no prompt, and a malformed override stops it right after.
                flags = AGENT.read_arguments(unwrap(self._command).arguments).kept
                _require_accepted(codex.run_without_login([*flags, "-c", "malformed"]))
        yield

    def by_hand(self, job: Job) -> Command:
        return self._command_for(job, 'exec "$@"')

    def _command_for(self, job: Job, last_step: str) -> Command:
        # The variables are set inside the sandbox, after Codex's environment policy and the shell's start-up files.
        script = f'cd "$1" || exit; shift; {job.variables.as_shell()}{last_step}'
        inside = [*in_login_shell(script, self._policy.config), str(job.folder), *job.argv]
        return Command([*self._sandbox(), *inside], self._root, self._variables, job.timeout)

    def probe(self, job: Job, host: Supervisor, sink: Sink) -> Exit:
        require_allowed(self._policy.rule_folders, job.argv)
        return self._run(job, host, sink)

    def _run(self, job: Job, host: Supervisor, sink: Sink) -> Exit:
        command = self._command_for(job, f'echo "{_STARTED.decode().strip()}" >&2; exec "$@" 2>&1')
        with tempfile.TemporaryFile() as own_output:
            ending = host.run(command.but(stderr=own_output), sink)
            own_output.seek(0)
            before, started, after = own_output.read().partition(_STARTED)
        sink(after if started else before)
        if not started and not ending.timed_out:
            raise _did_not_start(before)
        return ending

    def read(self, files: Mapping[str, Path], host: Supervisor, jobs: int, on_read: OnRead) -> None:
        mark, waiting, received = token() * 2, iter(files.items()), bytearray()

        def compare(chunk: bytes) -> None:
            start = max(len(received) - len(mark), 0)
            received.extend(chunk)
            while (end := received.find(mark.encode(), start)) >= 0:
                name, path = next(waiting)
                content, start = bytes(received[:end]), 0
                del received[: end + len(mark)]
                on_read(name, _read_fault(path, content))

        argv = ["/bin/sh", "-c", _READ_EACH, "preflight", mark, *map(str, files.values())]
        self._run(Job(argv, self._root, 120), host, compare)
        for name, _ in waiting:
            on_read(name, "the read did not finish")

    def _sandbox(self) -> list[str]:
        require_fit_for_helper(self.worker)
        program = self._program or [own_program_behind(self.worker, self._root, self.environment.values, NATIVE)]
        return [*program, "sandbox", *self._policy.arguments(), "--"]


def _require_sandbox_command(usage: "Ended") -> None:
    if usage.exit.code != 0:
        raise _did_not_start(f"{usage.errors}{usage.output}".encode())
    # An old release has a subcommand for each platform, or no such command at all.
    if not re.search(r"Usage: .* sandbox\b", usage.output) or re.search(r"(?m)^ +linux\b", usage.output):
        raise BlockedError(
            Kind.AGENT_TOO_OLD,
            f"this Codex is too old: Preflight needs {'.'.join(map(str, OLDEST_RELEASE))} or later",
            "Update Codex.",
        )


def _require_accepted(parsing: "Ended") -> None:
    if parsing.exit.code == _USAGE_ERROR:
        raise BlockedError(
            Kind.BAD_LAUNCH_COMMAND,
            f"`codex exec` rejects the launch's flags: {_cause(parsing.errors.encode())}",
            "Mend the launch command: `codex exec --help` lists its flags. "
            "`--sandbox workspace-write` takes the place of `--full-auto`.",
        )


def _read_fault(path: Path, received: bytes) -> str | None:
    with suppress(OSError):
        if received == path.read_bytes():
            return None
    return plain(received.decode(errors="replace")).strip() if received.startswith(b"cat: ") else "it got other content"


def _cause(output: bytes) -> str:
    lines = [line for line in plain(output.decode(errors="replace")).splitlines() if not line.startswith("WARNING")]
    return next(filter(str.strip, lines), "it gave no reason")[:300]


def _did_not_start(output: bytes) -> BlockedError:
    return BlockedError(
        Kind.SANDBOX_FAILED,
        f"the Codex sandbox did not start: {_cause(output)}",
        "The check itself did not run. Make `codex sandbox -- true` work with the launch's flags, "
        "and see that no start-up file of your login shell calls `exit` or `exec`.",
    )
