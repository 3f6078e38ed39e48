"""The pause. Any process may replace it."""

import time

from preflight_tui.common.record import Record
from preflight_tui.state.store import DamagedError, Store

PAUSE = "pause.json"


class PauseState(Record):
    paused: bool = False
    resumed_at: float = 0.0
    """A change in it is what wakes a held launch."""


def read_pause(store: Store) -> PauseState:
    try:
        return store.read(PAUSE, PauseState) or PauseState()
    except DamagedError:
        return PauseState(paused=True)  # a resume replaces it


def write_pause(store: Store, *, paused: bool) -> None:
    resumed_at = read_pause(store).resumed_at if paused else time.time()
    store.write(PAUSE, PauseState(paused=paused, resumed_at=resumed_at), durable=True)
