"""The attempt lock."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from preflight_tui.common.files import close_private, naming, open_private, try_lock
from preflight_tui.state.store import Store


@contextmanager
def attempt_lock(
    store: Store, purpose: str, stopped: Callable[[], bool], on_wait: Callable[[str], object]
) -> Iterator[int | None]:
    """Yields the lock's descriptor, or None if stopped while waiting for it."""
    store.create()
    path = store.folder / "lock"
    descriptor = open_private(path, os.O_RDWR | os.O_CREAT)
    try:
        announced = None
        while not try_lock(descriptor):
            holder = os.pread(descriptor, 200, 0).decode(errors="replace").strip() or "another executor"
            if holder != announced:
                on_wait(announced := holder)
            if stopped():
                yield None
                return
            time.sleep(0.02)
        with naming(path):
            os.pwrite(descriptor, f"{purpose} (process {os.getpid()})".ljust(200).encode(), 0)
        yield descriptor
    finally:
        close_private(descriptor)
