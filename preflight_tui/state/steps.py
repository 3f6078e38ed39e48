"""What is known of a checkout's setup steps. It describes the workspace, and so `clean` leaves it alone."""

import time

from preflight_tui.common.record import Record
from preflight_tui.state.store import DamagedError, Store


class StepRecord(Record):
    """A step as it was when it last started, or was adopted."""

    command: str
    """A digest of its `argv`, `cwd` and `creates`."""
    creates: str
    files: dict[str, str]
    """The identity of each file that its `paths` matched."""
    listing: str = ""
    """A digest of its `paths` and of all the names that they were matched against."""
    is_done: bool = False
    is_adopted: bool = False


class StepRecords(Record):
    by_id: dict[str, StepRecord] = {}
    is_damaged: bool = False
    """Whether earlier records were lost. What a failed step left can't then be told from a whole install."""


class _FirstLaunch(Record):
    at: float


class StepStore(Record):
    """The records are named after the checkout, since a new worktree may have the path of a removed one."""

    store: Store
    checkout: str

    @property
    def names(self) -> tuple[str, str]:
        return self._steps, self._first_launch

    def read(self) -> StepRecords:
        try:
            return self.store.read(self._steps, StepRecords) or StepRecords()
        except DamagedError:
            return StepRecords(is_damaged=True)

    def update(self, changed: dict[str, StepRecord]) -> None:
        """The caller holds the attempt lock."""
        records = self.read()
        self.store.write(self._steps, records.but(by_id=records.by_id | changed), durable=True)

    def first_launch(self) -> float | None:
        """When an agent was first launched in the checkout while it had steps."""
        try:
            launch = self.store.read(self._first_launch, _FirstLaunch)
        except DamagedError:
            return 0.0
        return launch.at if launch else None

    def note_launch(self) -> None:
        if self.first_launch() is None:
            self.store.write(self._first_launch, _FirstLaunch(time.time()), durable=True)

    @property
    def _steps(self) -> str:
        return f"setup/{self.checkout}.steps.json"

    @property
    def _first_launch(self) -> str:
        return f"setup/{self.checkout}.launched.json"
