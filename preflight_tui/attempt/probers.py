"""Where probes can run: the runner and each worker, with the project's toolchains."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from preflight_tui.agents.base import Invocation, Job, Prober, WorkerProber, load_agent
from preflight_tui.agents.worker import Facts, Worker
from preflight_tui.agents.wrappers import secrets_in
from preflight_tui.common.bundle import RUNTIME
from preflight_tui.common.text import filled
from preflight_tui.manifest.definition import Definition
from preflight_tui.manifest.manifest import Check
from preflight_tui.manifest.settings import COMMAND, Step
from preflight_tui.process.command import Command, Exit, Sink
from preflight_tui.process.supervisor import Supervisor
from preflight_tui.toolchains.base import Call, load_toolchains
from preflight_tui.verdict.run import Run
from preflight_tui.workspace import scratch
from preflight_tui.workspace.copy import Copy
from preflight_tui.workspace.environment import Environment, Variables, resolve, scrub


class Runner(Prober):
    """Probes outside any sandbox."""

    def __init__(self, environment: Environment) -> None:
        self.environment = environment.but(values={**environment.values, "CI": "1"})
        self.facts = Facts(role="runner", provider=COMMAND, withheld=environment.withheld)

    def probe(self, job: Job, supervisor: Supervisor, sink: Sink) -> Exit:
        return supervisor.run(self.by_hand(job), sink)


class Probers:
    def __init__(
        self, run: Run, definition: Definition, inherited: Mapping[str, str], launch_argv: Sequence[str] = ()
    ) -> None:
        """`launch_argv` is given if the only worker is that of a launch."""
        self._project, self._state_folder, self._settings = run.project, run.store.folder, definition.settings
        self._inherited, self._launch_argv = inherited, launch_argv
        environment = scrub(inherited, self._settings.pass_env)
        self.step_runner = Runner(environment)
        """No toolchain adds to a step's variables. In a new worktree it would point at the main one's packages."""
        self.toolchains = [
            toolchain(run.project, self._settings, environment.values) for toolchain in load_toolchains()
        ]
        for toolchain in self.toolchains:
            environment = environment.but(values=toolchain.runner_environment(environment.values))
        self.runner = Runner(environment)
        self.of_workers: dict[str, WorkerProber] = {}
        """By worker id."""

    def of_worker(self, worker: Worker) -> WorkerProber:
        """Raises `BlockedError` if the worker would not start in this project as it is configured."""
        if worker.id not in self.of_workers:
            role = self._settings.workers.get(worker.role)
            command = self._launch_argv or (role.command if role and role.phase == worker.phase else worker.words)
            invocation = Invocation(
                worker,
                command,
                self._project,
                self._state_folder,
                self._inherited,
                self._settings.pass_env,
                is_launch=bool(self._launch_argv),
            )
            prober = load_agent(worker.provider).prober(invocation)
            assigned = secrets_in(command, (), self._settings.pass_env)
            prober.environment = prober.environment.but(secrets=prober.environment.secrets | assigned)
            self.of_workers[worker.id] = prober
        return self.of_workers[worker.id]

    def call(self, check: Check, prober: Prober) -> Call:
        """The check's command as the prober would start it in the workspace."""
        argv, folder = self._argv(check, None), self._project.root / check.cwd
        environment = {**prober.environment.values, **self._env(check, None)}
        return Call(argv, resolve(argv[0], folder, environment), environment, prober is self.runner, folder)

    def job(self, check: Check, prober: Prober, copy: Copy | None = None) -> Job:
        """The check's probe in the source copy or, without one, in the workspace."""
        call, root = self.call(check, prober), self.root(copy)
        # The toolchains come last, so that no `env` undoes what keeps the copy apart from the workspace.
        own = Variables(self._env(check, copy))
        variables = Variables.combined([own, *(each.probe_variables(call, root, copy) for each in self.toolchains)])
        return Job(self._argv(check, copy), root / check.cwd, check.timeout_seconds, variables)

    def expected_in_copy(self, check: Check) -> list[str]:
        """The check's command as it would be in a source copy that is not made yet. No verdict may rest on this."""
        top = self._project.repository.top
        copy = scratch.expected_copy(self._project.root, top)
        placeholders = self._placeholders(None)
        for name, value in placeholders.items():
            if name != "runtime" and Path(value).is_relative_to(top):
                placeholders[name] = str(copy / Path(value).relative_to(top))
        return [filled(word, placeholders) for word in check.argv]

    def step_job(self, step: Step) -> Job:
        placeholders, folder = self._placeholders(None), self._project.root / (step.cwd or "")
        return Job([filled(word, placeholders) for word in step.argv], folder, step.timeout_seconds, Variables())

    def by_hand(self, command: Check | Step, worker: Worker | None, *, shell: bool) -> Command:
        """A check's or a step's command, or a shell, where and as it runs in the workspace."""
        if isinstance(command, Step):
            prober: Prober = self.step_runner
            job = self.step_job(command)
        else:
            prober = self.of_worker(worker) if worker else self.runner
            job = self.job(command, prober)
        return prober.by_hand(job.but(argv=[self._inherited.get("SHELL", "/bin/sh")]) if shell else job)

    def root(self, copy: Copy | None) -> Path:
        """The project's folder in the source copy or, without one, in the workspace."""
        return copy.top / self._project.prefix if copy else self._project.root

    def _argv(self, check: Check, copy: Copy | None) -> list[str]:
        placeholders = self._placeholders(copy)
        return [filled(word, placeholders) for word in check.argv]

    def _env(self, check: Check, copy: Copy | None) -> dict[str, str]:
        placeholders = self._placeholders(copy) | {"cache": str(scratch.cache(self._project.root))}
        return {name: filled(value, placeholders) for name, value in check.env.items()}

    def _placeholders(self, copy: Copy | None) -> dict[str, str]:
        values = {"runtime": str(RUNTIME), "workspace": str(self.root(copy))}
        for toolchain in self.toolchains:
            values |= toolchain.placeholders(copy)
        return values
