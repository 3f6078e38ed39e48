"""Probes through `codex sandbox`, which calls no model."""

import re
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from preflight_tui.common.errors import BlockedError
from preflight_tui.common.files import token
from preflight_tui.common.text import plain, shown
from preflight_tui.process.command import Command, Exit, Host, Sink
from preflight_tui.providers.binary import binaries, locate_agent
from preflight_tui.providers.codex.policy import NATIVE, Policy
from preflight_tui.providers.codex.rules import require_allowed
from preflight_tui.providers.protocol import Adapter, Invocation, Job, OnRead
from preflight_tui.providers.requirements import require_fit_for_helper, require_started_in
from preflight_tui.providers.worker import Facts

_STARTED = b"preflight: inside the sandbox\n"

_READ_EACH = 'mark=$1; shift; for file; do cat -- "$file"; printf %s "$mark"; done'


class CodexHelper(Adapter):
    def __init__(self, invocation: Invocation) -> None:
        self.worker = worker = invocation.worker
        self._root = invocation.project.root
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
        self._old_form: list[str] = []

    def files(self) -> list[str]:
        return [*binaries(self.worker, self._root, self.environment.values, NATIVE), *map(str, self._policy.files)]

    @contextmanager
    def started(self, host: Host) -> Iterator[None]:
        usage = self._usage(host)
        # Another agent would take a probe's arguments for a prompt.
        if not re.search(r"Usage: .* sandbox\b", usage):
            raise BlockedError(
                f"{shown(self.worker.executable)} has no `sandbox` command, so no probe can go through it",
                "Upgrade Codex. If this is another program, correct the role's `provider` in the settings.",
            )
        # Older releases have a subcommand for each platform. Newer ones would execute that word.
        if re.search(r"^ +linux\b", usage, re.MULTILINE):
            platform = "linux" if sys.platform == "linux" else "macos"
            is_mode_a_flag = "--full-auto" in self._usage(host, platform)
            self._old_form = [platform, *(self._mode_flags() if is_mode_a_flag else ())]
        yield

    def _usage(self, host: Host, *subcommand: str) -> str:
        usage, argv = bytearray(), [self._sandbox()[0], "sandbox", *subcommand, "--help"]
        if host.run(Command(argv, self._root, self.environment.values, 60), usage.extend).code != 0:
            raise _did_not_start(bytes(usage))
        return plain(usage.decode(errors="replace"))

    def _mode_flags(self) -> list[str]:
        """For the releases that ignore `sandbox_mode`, and are silently read-only without a flag."""
        flags = {"read-only": [], "workspace-write": ["--full-auto"]}
        if self._policy.name not in flags:
            raise BlockedError(
                f"this release of Codex can't run a probe under {shown(self._policy.name)}",
                "Upgrade Codex, or launch with `--sandbox workspace-write`.",
            )
        return flags[self._policy.name]

    def by_hand(self, job: Job) -> Command:
        argv = job.argv
        if job.folder != self._root or job.variables.as_shell():
            argv = ["/bin/sh", "-c", f'cd "$0" || exit; {job.variables.as_shell()}exec "$@"', str(job.folder), *argv]
        return Command([*self._sandbox(), *argv], self._root, self.environment.values, job.timeout)

    def probe(self, job: Job, host: Host, sink: Sink) -> Exit:
        require_allowed(self._policy.rule_folders, job.argv)
        return self._run(job, host, sink)

    def _run(self, job: Job, host: Host, sink: Sink) -> Exit:
        # The variables are set inside the sandbox, after Codex's environment policy, which could drop them.
        announce = f'echo "{_STARTED.decode().strip()}" >&2'
        script = f'cd "$1" || exit; shift; {job.variables.as_shell()}{announce}; exec "$@" 2>&1'
        inside = ["/bin/sh", "-c", script, "preflight", str(job.folder), *job.argv]
        with tempfile.TemporaryFile() as own_output:
            ending = host.run(self.by_hand(Job(inside, self._root, job.timeout)).but(stderr=own_output), sink)
            own_output.seek(0)
            before, started, after = own_output.read().partition(_STARTED)
        sink(after if started else before)
        if not started and not ending.timed_out:
            raise _did_not_start(before)
        return ending

    def read(self, files: Mapping[str, Path], host: Host, jobs: int, on_read: OnRead) -> None:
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
        executable = locate_agent(self.worker, self._root, self.environment.values)
        return [executable, "sandbox", *self._old_form, *self._policy.arguments(), "--"]


def _read_fault(path: Path, received: bytes) -> str | None:
    with suppress(OSError):
        if received == path.read_bytes():
            return None
    return plain(received.decode(errors="replace")).strip() if received.startswith(b"cat: ") else "it got other content"


def _did_not_start(output: bytes) -> BlockedError:
    lines = [line for line in plain(output.decode(errors="replace")).splitlines() if not line.startswith("WARNING")]
    cause = next(filter(str.strip, lines), "it gave no reason")
    return BlockedError(
        f"the Codex sandbox did not start: {cause[:300]}",
        "The check itself did not run. Make `codex sandbox -- true` work with the launch's flags.",
    )
