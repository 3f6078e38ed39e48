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
from preflight_tui.common.text import shown
from preflight_tui.common.verdict import Blocker, Phase, Status
from preflight_tui.contracts.proof import contract_blockers
from preflight_tui.manifest.contract import ProofContract
from preflight_tui.manifest.definition import Definition
from preflight_tui.manifest.manifest import Check
from preflight_tui.observe.compose import DESIGN_READS
from preflight_tui.observe.survey import PROJECT_FACETS, Survey
from preflight_tui.state.facets import Facet
from preflight_tui.state.results import Result
from preflight_tui.workers.protocol import Adapter, Prober
from preflight_tui.workers.providers import adapter_for
from preflight_tui.workers.runner import Runner
from preflight_tui.workers.worker import Worker
from preflight_tui.workspace.environment import scrub
from preflight_tui.workspace.project import Project
from preflight_tui.workspace.tools import Interpreter, choose_python, inspect_python, own_pythons, resolve


@dataclass
class Unit:
    """A check, or with none the design reads. Its result changes as its probes end."""

    result: Result
    check: Check | None
    prober: Prober
    adapter: Adapter | None
    facets: dict[str, Facet] = field(default_factory=dict)


class Crew:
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

    def units(self, check: Check | None, phase: Phase, workers: Sequence[Worker], survey: Survey) -> Iterator[Unit]:
        """A unit that must not be probed at all comes with its blockers."""
        blank = Result(
            kind="check" if check else "gate",
            name=check.id if check else DESIGN_READS,
            phase=phase,
            status=Status.PENDING,
            blockers=tuple(_unfit(check, workers, survey)) if check else (),
        )
        if check and (check.execution == "runner" or not workers):
            yield self._bound(Unit(blank, check, self.runner, None), survey)
            return
        for worker in workers:
            result = blank.but(worker=worker.id, role=worker.role)
            try:
                adapter = self.adapter(worker)
            except BlockedError as error:
                yield Unit(result.but(blockers=(error.blocker,)), check, self.runner, None)
            else:
                yield self._bound(Unit(result, check, adapter, adapter), survey)

    def _bound(self, unit: Unit, survey: Survey) -> Unit:
        facets = unit.facets
        facets["environment"] = Facet(unit.prober.environment.binding)
        if unit.adapter:
            worker, facts = unit.adapter.worker, unit.adapter.facts
            traits = {"command": worker.id, "model": facts.model, "policy": facts.sandbox}
            facets["worker"] = Facet({name: digest(value) for name, value in traits.items()})
            facets["worker files"] = survey.files(tuple(unit.adapter.files()))
        if unit.check:
            survey.start_listing()
            tools = self._tools(unit.check, unit.prober, survey)
            facets["check"] = survey.check(unit.check.id)
            facets |= {name: survey.own(name) for name in PROJECT_FACETS} | tools
        else:
            facets["design files"] = survey.own("design files")
        unit.result = unit.result.but(bindings={name: facet.digest for name, facet in facets.items()})
        return unit

    def _tools(self, check: Check, prober: Prober, survey: Survey) -> dict[str, Facet]:
        root, values = self._project.root, prober.environment.values
        executable = resolve(self.argv(check, root)[0], root, values)
        is_python = executable and re.fullmatch(r"python[\d.]*", os.path.basename(executable))
        pythons = dict.fromkeys([self.python, executable] if executable and is_python else [self.python])
        interpreters = [self._interpreter(python, prober) for python in pythons]
        # Also those that are not there, so that a new virtual environment makes a result stale.
        rivals = [] if self._settings.python else own_pythons(self._project.checkouts)
        return {
            "executable": survey.files((executable,) if executable and os.path.isfile(executable) else ()),
            "interpreter": survey.files((*rivals, *(path for each in interpreters for path in each.files))),
            "Python packages": survey.packages(tuple(path for each in interpreters for path in each.package_folders)),
        }

    def _interpreter(self, python: str, prober: Prober) -> Interpreter:
        values = prober.environment.values
        # Asking takes a process, so probers share the answer unless they could get different ones.
        key = python, digest({k: v for k, v in values.items() if re.match("HOME$|PY|ASDF_|MISE_|CONDA_", k)})
        if key not in self._interpreters:
            self._interpreters[key] = inspect_python(python, self._project.root, values)
        return self._interpreters[key]


def _unfit(check: Check, workers: Sequence[Worker], survey: Survey) -> Iterator[Blocker]:
    if check.execution == "worker" and not workers:
        example = f"builder: {{phase: {check.phase}, command: [codex, exec, --sandbox, workspace-write]}}"
        path = survey.definition.settings_path
        yield Blocker(
            reason=f"it must run in a worker, and the {check.phase} phase has none",
            recovery=f"Add one under `workers:` in {path}, such as `{example}`, and approve. "
            "Or launch through `preflight exec`.",
            file=path,
        )
    if isinstance(check.contract, ProofContract):
        yield from contract_blockers(check.contract)
    yield from fixture_blockers(check, survey)
