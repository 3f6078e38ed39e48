"""An attempt's work: each check for each of its workers, with all that it is bound to."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from preflight_tui.admission.fixtures import fixture_blockers
from preflight_tui.common.bundle import RUNTIME
from preflight_tui.common.errors import BlockedError
from preflight_tui.common.files import digest
from preflight_tui.common.status import Blocker, Phase, Status
from preflight_tui.common.text import shown
from preflight_tui.contracts.proof import contract_blockers
from preflight_tui.manifest.contract import ProofContract
from preflight_tui.manifest.definition import Definition
from preflight_tui.manifest.manifest import Check
from preflight_tui.observe.compose import DESIGN_READS
from preflight_tui.observe.snapshot import PROJECT_FINGERPRINTS, Snapshot
from preflight_tui.providers.protocol import Adapter, Prober
from preflight_tui.providers.runner import Runner
from preflight_tui.providers.table import adapter_for
from preflight_tui.providers.worker import Worker
from preflight_tui.state.fingerprints import Fingerprint
from preflight_tui.state.results import Result
from preflight_tui.workspace.environment import scrub
from preflight_tui.workspace.project import Project
from preflight_tui.workspace.tools import Interpreter, choose_python, inspect_python, own_pythons, resolve


@dataclass
class PlannedCheck:
    """A check, or with none the design reads. Its result changes as its probes end."""

    result: Result
    check: Check | None
    prober: Prober
    adapter: Adapter | None
    fingerprints: dict[str, Fingerprint] = field(default_factory=dict)


class Probers:
    """The runner and the workers, in the environment that this process inherited."""

    def __init__(self, project: Project, definition: Definition, inherited: Mapping[str, str]) -> None:
        self._project, self._settings, self._inherited = project, definition.settings, inherited
        environment = scrub(inherited, self._settings.pass_env)
        self.python = choose_python(self._settings.python, project.checkouts, environment.values)
        self.runner = Runner(environment, self.python)
        self.adapters: dict[str, Adapter] = {}
        self._interpreters: dict[tuple[str, str], Interpreter] = {}

    def adapter(self, worker: Worker) -> Adapter:
        """Raises `BlockedError` if the worker would not start in this project as configured."""
        root = self._project.root
        for flag in ("--cd", "--dir"):
            for folder in worker.values(flag):
                if (root / folder).resolve() != root:
                    raise BlockedError(
                        f"the {worker.role} worker's {flag} points at {shown(folder)}, not at this project",
                        f"Leave the flag out, and use `preflight -C {shown(folder)}` to gate a launch there.",
                    )
        if worker.id not in self.adapters:
            self.adapters[worker.id] = adapter_for(worker, self._project, self._inherited, self._settings.pass_env)
        return self.adapters[worker.id]

    def argv(self, check: Check, folder: Path) -> list[str]:
        values = {"python": self.python, "workspace": str(folder), "runtime": str(RUNTIME)}
        return [re.sub(r"\{(python|workspace|runtime)\}", lambda m: values[m[1]], word) for word in check.argv]

    def units(
        self, check: Check | None, phase: Phase, workers: Sequence[Worker], snapshot: Snapshot
    ) -> Iterator[PlannedCheck]:
        """A unit that must not be probed at all comes with its blockers."""
        blank = Result(
            kind="check" if check else "gate",
            name=check.id if check else DESIGN_READS,
            phase=phase,
            status=Status.PENDING,
            blockers=tuple(_unfit(check, workers, snapshot)) if check else (),
        )
        if check and (check.execution == "runner" or not workers):
            yield self._bound(PlannedCheck(blank, check, self.runner, None), snapshot)
            return
        for worker in workers:
            result = blank.but(worker=worker.id, role=worker.role)
            try:
                adapter = self.adapter(worker)
            except BlockedError as error:
                yield PlannedCheck(result.but(blockers=(error.blocker,)), check, self.runner, None)
            else:
                yield self._bound(PlannedCheck(result, check, adapter, adapter), snapshot)

    def _bound(self, unit: PlannedCheck, snapshot: Snapshot) -> PlannedCheck:
        fingerprints = unit.fingerprints
        fingerprints["environment"] = Fingerprint(unit.prober.environment.binding)
        if unit.adapter:
            worker, facts = unit.adapter.worker, unit.adapter.facts
            traits = {"command": worker.id, "model": facts.model, "policy": facts.sandbox}
            fingerprints["worker"] = Fingerprint({name: digest(value) for name, value in traits.items()})
            fingerprints["worker files"] = snapshot.files(tuple(unit.adapter.files()))
        if unit.check:
            snapshot.start_listing()
            tools = self._tools(unit.check, unit.prober, snapshot)
            fingerprints["check"] = snapshot.check(unit.check.id)
            fingerprints |= {name: snapshot.own(name) for name in PROJECT_FINGERPRINTS} | tools
        else:
            fingerprints["design files"] = snapshot.own("design files")
        unit.result = unit.result.but(bindings={name: fingerprint.digest for name, fingerprint in fingerprints.items()})
        return unit

    def _tools(self, check: Check, prober: Prober, snapshot: Snapshot) -> dict[str, Fingerprint]:
        root, values = self._project.root, prober.environment.values
        executable = resolve(self.argv(check, root)[0], root, values)
        is_python = executable and re.fullmatch(r"python[\d.]*", os.path.basename(executable))
        pythons = dict.fromkeys([self.python, executable] if executable and is_python else [self.python])
        interpreters = [self._interpreter(python, prober) for python in pythons]
        # Also those that are not there, so that a new virtual environment makes a result stale.
        rivals = [] if self._settings.python else own_pythons(self._project.checkouts)
        return {
            "executable": snapshot.files((executable,) if executable and os.path.isfile(executable) else ()),
            "interpreter": snapshot.files((*rivals, *(path for each in interpreters for path in each.files))),
            "Python packages": snapshot.packages(tuple(path for each in interpreters for path in each.package_folders)),
        }

    def _interpreter(self, python: str, prober: Prober) -> Interpreter:
        values = prober.environment.values
        # Asking takes a process, so probers share the answer unless they could get different ones.
        key = python, digest({k: v for k, v in values.items() if re.match("HOME$|PY|ASDF_|MISE_|CONDA_", k)})
        if key not in self._interpreters:
            self._interpreters[key] = inspect_python(python, self._project.root, values)
        return self._interpreters[key]


def _unfit(check: Check, workers: Sequence[Worker], snapshot: Snapshot) -> Iterator[Blocker]:
    if check.execution == "worker" and not workers:
        example = f"builder: {{phase: {check.phase}, command: [codex, exec, --sandbox, workspace-write]}}"
        path = snapshot.definition.settings_path
        yield Blocker(
            reason=f"it must run in a worker, and the {check.phase} phase has none",
            recovery=f"Add one under `workers:` in {path}, such as `{example}`, and approve. "
            "Or launch through `preflight exec`.",
            file=path,
        )
    if isinstance(check.contract, ProofContract):
        yield from contract_blockers(check.contract)
    yield from fixture_blockers(check, snapshot)
