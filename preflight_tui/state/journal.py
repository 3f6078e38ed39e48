"""Each attempt's journal: one writer appends, and any number of readers follow."""

import os
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from preflight_tui.common.files import close_private, is_held, naming, open_private, token, try_lock
from preflight_tui.common.status import Status
from preflight_tui.state.run_state import Ended, Event, RunState, Started, fold
from preflight_tui.state.store import Store, seal, unseal


def attempt_folder(number: int) -> str:
    return f"attempts/{number:06d}"


def attempt_numbers(store: Store) -> list[int]:
    return sorted(int(name) for name in store.names("attempts") if name.isdecimal())


def _path(store: Store, number: int) -> Path:
    return store.folder / attempt_folder(number) / "journal.jsonl"


class Journal:
    """The writer's end. It keeps the file locked, which is how readers know that it lives."""

    def __init__(self, store: Store, opening: RunState) -> None:
        self._path = _path(store, opening.attempt)
        self._guard = threading.Lock()
        self._events: list[Event] = []
        # It appears whole, locked and with its first line, or not at all.
        draft = store.folder / "attempts" / f".{token()}.draft"
        draft.mkdir(parents=True)
        self._descriptor = open_private(draft / self._path.name, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        try:
            try_lock(self._descriptor)
            self.append(Started(state=opening))
            draft.rename(self._path.parent)
        except OSError:
            self.close()
            raise

    def append(self, event: Event) -> None:
        line = seal(event.data())
        with self._guard, naming(self._path):
            while line:
                line = line[os.write(self._descriptor, line) :]
            self._events.append(event)

    def state_after(self, event: Event) -> RunState:
        return fold(RunState(), [*self._events, event])

    def close(self) -> None:
        close_private(self._descriptor)


class JournalReader:
    """The reader's end. Each call reads only what has been added since the last."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._opening = b""
        self._offset = 0
        self._state = RunState()

    def latest(self) -> RunState:
        numbers = attempt_numbers(self._store)
        return self.read(numbers[-1]) if numbers else RunState()

    def read(self, number: int) -> RunState:
        path = _path(self._store, number)
        is_live = is_held(path)  # asked first, so that a dead writer's last line is read
        try:
            with path.open("rb") as file:
                # The first bytes hold its number and time. A number alone comes again after `clean`.
                if (opening := file.read(128)) != self._opening:
                    self._opening, self._offset, self._state = opening, 0, RunState(attempt=number)
                file.seek(self._offset)
                if events := list(self._events(file)):
                    self._state = fold(self._state, events)
        except FileNotFoundError:
            return RunState(attempt=number)
        if self._state.is_open and not is_live:
            self._state = fold(self._state, [Ended(status=Status.INTERRUPTED)])
        return self._state

    def _events(self, lines: Iterator[bytes]) -> Iterator[Event]:
        """Up to the first line that is unfinished or damaged."""
        with suppress(ValueError):
            for line in lines:
                if not line.endswith(b"\n"):
                    return
                event: Event = msgspec.convert(unseal(line), Event)
                self._offset += len(line)
                yield event
