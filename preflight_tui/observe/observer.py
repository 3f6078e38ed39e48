"""Gathers what a view is composed from."""

from preflight_tui.common.errors import UnusableError, problems_of
from preflight_tui.common.status import Status
from preflight_tui.observe.compose import Observation, Scope, compose
from preflight_tui.observe.review import Review, review
from preflight_tui.observe.run import Run
from preflight_tui.observe.snapshot import Snapshot
from preflight_tui.observe.view import RunView
from preflight_tui.state.hashes import load_identities
from preflight_tui.state.journal import JournalReader
from preflight_tui.state.launches import read_launches
from preflight_tui.state.results import Result
from preflight_tui.state.run_state import RunState
from preflight_tui.workspace.outputs import own_outputs


def view_of(run: Run, state: RunState, reviewed: Review, snapshot: Snapshot, scope: Scope | None = None) -> RunView:
    def drift(result: Result) -> list[str]:
        if state.is_open and result.attempt == state.attempt:
            return []  # it is newer than the survey, and its executor is watching
        return snapshot.drift(result.bindings, result.name, run.store)

    seen = Observation(run.root, run.store.folder, reviewed, run.paused_in(), read_launches(run.store), drift)
    return compose(state, seen, scope)


class Observer:
    """Follows the journal cheaply, and looks at the project again only when told to or when an attempt ends."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._reader = JournalReader(run.store)
        self._identities = load_identities(run.store)
        self._seen: tuple[Review, Snapshot] | None = None
        self._moment: tuple[int, bool] | None = None

    def view(self, *, look_again: bool = True) -> RunView:
        run = self._run
        try:
            state = self._reader.latest()
            moment = (state.attempt, state.is_open)
            if look_again or moment != self._moment or not self._seen:
                self._moment, self._seen = moment, None
                reviewed = review(run)
                outputs = {*state.outputs, *own_outputs()}
                self._seen = reviewed, Snapshot(run.project, reviewed.definition, self._identities, outputs)
            return view_of(run, state, *self._seen)
        except (UnusableError, OSError) as error:
            return RunView(run.root, run.store.folder, Status.BLOCKED, errors=problems_of(error))

    @property
    def snapshot(self) -> Snapshot | None:
        return self._seen[1] if self._seen else None
