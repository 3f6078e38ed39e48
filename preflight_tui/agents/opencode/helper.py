"""Probes through `opencode debug agent`, which runs the real tools and calls no model."""

import base64
import json
import math
import os
import shlex
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from preflight_tui.agents.base import Invocation, Job, WorkerProber
from preflight_tui.agents.opencode.advice import BINARY_FAULT, IS_BINARY, text_fault
from preflight_tui.agents.opencode.config import INLINE, OpenCodeConfig
from preflight_tui.agents.opencode.login import credentials
from preflight_tui.agents.opencode.rules import Policy, require_named_agent
from preflight_tui.agents.rehearsal.program import helper_program
from preflight_tui.common.blockers import BlockedError, Kind
from preflight_tui.common.nested import dig
from preflight_tui.common.text import plain
from preflight_tui.process.command import Command, Exit, Sink
from preflight_tui.process.supervisor import Supervisor
from preflight_tui.workspace import scratch

_START_SECONDS = 90
"""OpenCode's own time, which is not taken from a check's deadline."""


class OpenCodeHelper(WorkerProber):
    _policy: Policy
    _program: Sequence[str]
    _variables: Mapping[str, str]

    def __init__(self, invocation: Invocation) -> None:
        self._invocation, self._project = invocation, invocation.project
        self._config = OpenCodeConfig(invocation, invocation.unscrubbed)
        self._credentials = credentials(self._config)
        super().__init__(self._config, invocation.scrubbed(self._credentials))
        # A database in memory keeps probes out of the operator's history, and out of each other's way.
        self._overrides = {"OPENCODE_DB": ":memory:"}
        if model := self.worker.last("--model"):
            self._overrides[INLINE] = self._config.inline_with_model(model)

    @contextmanager
    def started(self, supervisor: Supervisor) -> Iterator[None]:
        require_named_agent(self.worker)
        # OpenCode reads an organisation's configuration with the login, so its own program is given the real one.
        asking = ["debug", "agent", self._config.agent]
        with helper_program(
            self._invocation, asking, self.environment.values, self._credentials, supervisor
        ) as opencode:
            self._program, self._variables = opencode.words, opencode.environment
        # To give a misspelled agent a model would be to define it, while the launch falls back to another.
        model = self.worker.last("--model")
        overrides = {INLINE: self._config.inline_with_model(model, for_agent=False)} if model else {}
        try:
            self._policy = Policy.from_data(self._call(supervisor, [], overrides=overrides)).but(
                servers=self._config.servers
            )
        except ValueError:
            raise BlockedError(
                Kind.AGENT_TOO_OLD, "OpenCode's permissions can't be read", "Upgrade OpenCode to 1.19 or later."
            ) from None
        if self._policy.mode == "subagent":
            raise BlockedError(
                Kind.BAD_LAUNCH_COMMAND,
                f"{self._policy.name} is a subagent, so OpenCode would launch its default agent instead",
                "Launch a primary agent.",
            )
        if not self.worker.has("--auto"):
            self._policy.require_no_broad_question()
            self.warnings = self._policy.warnings()
        yield

    def probe(self, job: Job, supervisor: Supervisor, sink: Sink) -> Exit:
        line = job.quoted
        self._require("bash", line)
        # The job's variables are set in the shell. Given to OpenCode itself, they could change its configuration.
        variables = self._restore() + job.variables.as_shell()
        with scratch.claim(self._project.root, "output") as folder:
            fifo = folder / "pipe"
            # In braces, the command still matches an exact allow rule, and its death by a signal can't hang
            # OpenCode. The pipe carries the output live and whole, and keeps it off the disk until it is masked.
            script = f"{variables}{{ {line}; }} >{shlex.quote(str(fifo))} 2>&1 </dev/null"
            parameters = {
                "command": script,
                "workdir": str(job.folder),
                "timeout": math.ceil(min(job.timeout, 2e6) * 1000),
            }
            answer = self._call(supervisor, _tool("bash", parameters), job, sink, fifo)
        code = dig(answer, int, "result", "metadata", "exit")
        return Exit(code, timed_out=code is None)

    def read(self, files: Mapping[str, Path], supervisor: Supervisor, jobs: int) -> Iterator[tuple[str, str | None]]:
        def fault_of(path: Path) -> str | None:
            try:
                self._require("read", os.path.relpath(path, self._project.repository.top))
                return self._read_whole(path, supervisor)
            except BlockedError as error:
                if IS_BINARY in error.blocker.quoted:
                    return BINARY_FAULT
                return str(error.blocker)
            except OSError as error:
                return error.strerror or str(error)

        with ThreadPoolExecutor(jobs) as pool:
            yield from zip(files, pool.map(fault_of, files.values()), strict=True)

    def _read_whole(self, path: Path, supervisor: Supervisor) -> str | None:
        content, pages, offset = path.read_bytes(), [], 1
        while True:
            result = dig(
                self._call(supervisor, _tool("read", {"filePath": str(path), "offset": offset})), dict, "result"
            )
            for attachment in dig(result, list, "attachments") or ():
                received = base64.b64decode((dig(attachment, str, "url") or "").partition(",")[2])
                return None if received == content else "it got another image"
            page = dig(result, dict, "metadata", "display") or {}
            pages.append(dig(page, str, "text") or "")
            end = dig(page, int, "lineEnd") or 0
            if not page.get("truncated") or end < offset:
                break
            offset = end + 1
        return text_fault(content, "\n".join(pages) if "text" in page else None)

    def _require(self, tool: str, subject: str) -> None:
        if self._config.has_changed():
            raise BlockedError(
                Kind.BINDING_CHANGED, "OpenCode's configuration changed during the attempt", "Check again."
            )
        self._policy.require(tool, subject, asks_allowed=self.worker.has("--auto"))

    def _restore(self) -> str:
        """Shell that gives the probe the launch's own values back. OpenCode's rules don't see these builtins."""
        return "".join(
            f'export {name}="$LAUNCH_{name}"; unset LAUNCH_{name}; ' if name in self._variables else f"unset {name}; "
            for name in self._overrides
        )

    def _call(
        self,
        supervisor: Supervisor,
        arguments: Sequence[str],
        job: Job | None = None,
        sink: Sink = lambda _: None,
        fifo: Path | None = None,
        overrides: Mapping[str, str] | None = None,
    ) -> Any:
        root, values = self._project.root, self._variables
        argv = [*self._program, "debug", "agent", self._config.agent, *arguments]
        saved = {f"LAUNCH_{name}": values[name] for name in self._overrides if name in values}
        environment = {**values, **saved, **self._overrides}
        environment |= overrides or {}
        # To a pipe, OpenCode may cut a long answer short and still exit 0.
        with tempfile.TemporaryFile() as answer, tempfile.TemporaryFile() as complaint:
            if self.worker.has("--pure"):
                argv.append("--pure")
            timeout = _START_SECONDS + (job.timeout if job else 0)
            ending = supervisor.run(Command(argv, root, environment, timeout, answer, complaint, fifo), sink)
            answer.seek(0)
            complaint.seek(0)
            text, reason = answer.read(), plain(complaint.read().decode(errors="replace"))
        try:
            if ending.code == 0:
                return json.loads(text[max(text.rfind(b"\n{\n"), 0) :])  # a plugin may have printed first
        except ValueError:
            reason = "its answer is not JSON"
        cause = "it gave no answer in time" if ending.timed_out else " ".join(reason.split())[:400]
        raise BlockedError(
            Kind.COMMAND_REFUSED,
            f"OpenCode did not run the probe: {cause}",
            f"Make `opencode debug agent {shlex.quote(self._config.agent)}` work in the project, and allow the tool.",
            quoted=cause,
        )


def _tool(name: str, parameters: dict[str, Any]) -> list[str]:
    return ["--tool", name, "--params", json.dumps(parameters)]
