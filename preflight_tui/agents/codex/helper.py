"""Probes through `codex sandbox`, which calls no model."""

import os
import re
import shlex
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from preflight_tui.agents.base import Invocation, Job, WorkerProber, load_agent
from preflight_tui.agents.binary import own_program_behind
from preflight_tui.agents.codex.config import (
    MAY_BE_REJECTED,
    NATIVE,
    OLDEST_RELEASE,
    TRUST_FIX,
    CodexConfig,
    login_shell,
)
from preflight_tui.agents.codex.login import credentials
from preflight_tui.agents.codex.rules import require_allowed
from preflight_tui.agents.rehearsal.program import FinishedRun, helper_program
from preflight_tui.agents.worker import require_fit_for_helper
from preflight_tui.agents.wrappers import unwrap
from preflight_tui.common.blockers import BlockedError, Kind
from preflight_tui.common.files import token
from preflight_tui.common.nested import dig
from preflight_tui.common.text import plain
from preflight_tui.process.command import Command, Exit, Sink
from preflight_tui.process.supervisor import Supervisor

_RC_FILES = {"bash": '"$HOME/.bashrc"', "zsh": '"${ZDOTDIR:-$HOME}/.zshrc"'}
_USAGE = ("sandbox", "--help")
_STARTED = b"preflight: inside the sandbox\n"
_USAGE_ERROR = 2

_READ_EACH = 'mark=$1; shift; for file; do cat -- "$file"; printf %s "$mark"; done'


class CodexHelper(WorkerProber):
    def __init__(self, invocation: Invocation) -> None:
        self._invocation, self._root = invocation, invocation.project.root
        self._config = CodexConfig(invocation, invocation.unscrubbed)
        self._credentials = credentials(self._config)
        super().__init__(self._config, invocation.scrubbed(self._credentials))
        self._program: Sequence[str] = ()
        self._variables = self.environment.values

    @contextmanager
    def started(self, supervisor: Supervisor) -> Iterator[None]:
        with helper_program(self._invocation, _USAGE, self.environment.values, self._credentials, supervisor) as codex:
            self._program, self._variables = codex.words, codex.environment
            _require_sandbox_command(codex.run_without_login(_USAGE))
            if self._config.asks_about_everything:
                raise BlockedError(
                    Kind.COMMAND_REFUSED,
                    "the project is marked `untrusted`, so Codex would refuse every command",
                    TRUST_FIX,
                )
            if self.worker.has(MAY_BE_REJECTED):
                # Codex parses the launch's flags. It gets no prompt, and a malformed override stops it right after.
                flags = load_agent("codex").read_arguments(unwrap(self._invocation.command).arguments).kept
                _require_accepted(codex.run_without_login([*flags, "-c", "malformed"]))
        yield

    def by_hand(self, job: Job) -> Command:
        return self._command_for(job, 'exec "$@"')

    def _command_for(self, job: Job, last_step: str) -> Command:
        # The variables are set inside the sandbox, after Codex's environment policy and the shell's start-up files.
        script = f'cd "$1" || exit; shift; {job.variables.as_shell()}{last_step}'
        inside = [*_in_login_shell(script, self._config), str(job.folder), *job.argv]
        return Command([*self._sandbox(), *inside], self._root, self._variables, job.timeout)

    def probe(self, job: Job, supervisor: Supervisor, sink: Sink) -> Exit:
        codex = Command(self._program, self._root, self._variables, job.timeout)
        require_allowed(self._config.rule_folders, job.argv, codex, supervisor)
        return self._run(job, supervisor, sink)

    def _run(self, job: Job, supervisor: Supervisor, sink: Sink) -> Exit:
        command = self._command_for(job, f'echo "{_STARTED.decode().strip()}" >&2; exec "$@" 2>&1')
        with tempfile.TemporaryFile() as own_output:
            ending = supervisor.run(command.but(stderr=own_output), sink)
            own_output.seek(0)
            before, started, after = own_output.read().partition(_STARTED)
        sink(after if started else before)
        if not started and not ending.timed_out:
            raise _did_not_start(before)
        return ending

    def read(self, files: Mapping[str, Path], supervisor: Supervisor, jobs: int) -> Iterator[tuple[str, str | None]]:
        """One command prints all of the files. Each is compared as it arrives, so that only one is kept at a time."""
        mark, waiting, received = token() * 2, iter(files.items()), bytearray()
        faults: dict[str, str | None] = dict.fromkeys(files, "the read did not finish")

        def compare(chunk: bytes) -> None:
            start = max(len(received) - len(mark), 0)
            received.extend(chunk)
            while (end := received.find(mark.encode(), start)) >= 0:
                name, path = next(waiting)
                faults[name], start = _read_fault(path, bytes(received[:end])), 0
                del received[: end + len(mark)]

        argv = ["/bin/sh", "-c", _READ_EACH, "preflight", mark, *map(str, files.values())]
        self._run(Job(argv, self._root, 120), supervisor, compare)
        yield from faults.items()

    def _sandbox(self) -> list[str]:
        require_fit_for_helper(self.worker)
        program = self._program or [own_program_behind(self.worker, self._root, self.environment.values, NATIVE)]
        return [*program, "sandbox", *self._config.sandbox_arguments(), "--"]


def _in_login_shell(script: str, config: CodexConfig) -> list[str]:
    """A command that runs a POSIX script with the variables that Codex's shell would give it.

    The script's arguments may follow. What the start-up files print goes to standard error, and they get no input.
    """
    shell, steps = login_shell(), []
    if config.takes_snapshot:
        if rc_file := _RC_FILES.get(os.path.basename(shell)):
            steps.append(f"[ -r {rc_file} ] && . {rc_file}")
        # Codex sets these again after the snapshot.
        fixed = dig(config.effective, dict, "shell_environment_policy", "set") or {}
        steps += (f"export {name}={shlex.quote(str(value))}" for name, value in fixed.items() if name.isidentifier())
    steps.append('exec /bin/sh -c "$0" preflight "$@" <&8 >&7 7>&- 8<&-')
    flags = "-c" if config.effective.get("allow_login_shell") is False else "-lc"
    return ["/bin/sh", "-c", 'exec "$@" 7>&1 8<&0 >&2 </dev/null', "preflight", shell, flags, "; ".join(steps), script]


def _require_sandbox_command(usage: FinishedRun) -> None:
    if usage.exit.code != 0:
        raise _did_not_start(f"{usage.errors}{usage.output}".encode())
    # An old release has a subcommand for each platform, or no such command at all.
    if not re.search(r"Usage: .* sandbox\b", usage.output) or re.search(r"(?m)^ +linux\b", usage.output):
        raise BlockedError(
            Kind.AGENT_TOO_OLD,
            f"this Codex is too old: Preflight needs {'.'.join(map(str, OLDEST_RELEASE))} or later",
            "Update Codex.",
        )


def _require_accepted(parsing: FinishedRun) -> None:
    if parsing.exit.code == _USAGE_ERROR:
        raise BlockedError(
            Kind.BAD_LAUNCH_COMMAND,
            f"`codex exec` rejects the launch's flags: {_cause(parsing.errors.encode())}",
            "Mend the launch command: `codex exec --help` lists its flags. "
            "`--sandbox workspace-write` takes the place of `--full-auto`.",
            quoted=_cause(parsing.errors.encode()),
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
        quoted=_cause(output),
    )
