"""One project's private folder: the form of the records in it, and the lock that an attempt holds on it."""

import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from preflight_tui.common.descriptors import close_private, open_private, try_lock
from preflight_tui.common.files import digest, naming, write_atomically
from preflight_tui.common.record import Record
from preflight_tui.common.waiting import wait_for

FORMAT = 1

R = TypeVar("R", bound=Record)


class DamagedError(Exception):
    """A record is there, but can't be trusted."""


class Store(Record):
    folder: Path

    @classmethod
    def of(cls, root: Path, state_dir: Path) -> "Store":
        name = re.sub(r"[^A-Za-z0-9_-]+", "-", root.name)[:40]
        return cls(state_dir / f"{name}-{digest(str(root))[:12]}")

    def create(self) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def names(self, subfolder: str) -> list[str]:
        try:
            return sorted(name for name in os.listdir(self.folder / subfolder) if not name.startswith("."))
        except FileNotFoundError:
            return []

    def write(self, name: str, record: Record, *, durable: bool = False) -> None:
        self.create()
        write_atomically(self.folder / name, seal(record.data()), durable=durable)

    def read(self, name: str, model: type[R]) -> R | None:
        path = self.folder / name
        try:
            return model.from_data(unseal(path.read_bytes()))
        except FileNotFoundError:
            return None
        except (OSError, ValueError) as error:
            raise DamagedError(f"{path} is damaged, or from a newer Preflight") from error

    def read_if_intact(self, name: str, model: type[R]) -> R | None:
        try:
            return self.read(name, model)
        except DamagedError:
            return None


def seal(data: Any) -> bytes:
    """One line of JSON, with the format's version and a checksum that shows any alteration."""
    return json.dumps({"format": FORMAT, "data": data, "checksum": digest(data)}).encode() + b"\n"


def unseal(line: bytes) -> Any:
    match json.loads(line):
        case {"format": version, "data": data, "checksum": checksum} if (version, checksum) == (FORMAT, digest(data)):
            return data
    raise ValueError("not an intact record of this format")


class Lock(Record):
    descriptor: int | None
    """It is None if the caller gave up first."""
    waited_for: str | None
    """The last executor that held the lock while the caller wanted it."""


@contextmanager
def attempt_lock(
    store: Store, purpose: str, gives_up: Callable[[], bool], on_wait: Callable[[str], object] = lambda holder: None
) -> Iterator[Lock]:
    """`on_wait` is told of each executor that has to be waited for."""
    store.create()
    path = store.folder / "lock"
    descriptor = open_private(path, os.O_RDWR | os.O_CREAT)
    is_taken, waited_for = False, None

    def is_decided() -> bool:
        nonlocal is_taken, waited_for
        if is_taken := try_lock(descriptor):
            return True
        holder = os.pread(descriptor, 200, 0).decode(errors="replace").strip() or "another executor"
        if holder != waited_for:
            on_wait(waited_for := holder)
        return gives_up()

    try:
        wait_for(is_decided, interval=0.02)
        if is_taken:
            with naming(path):
                os.pwrite(descriptor, f"{purpose} (process {os.getpid()})".ljust(200).encode(), 0)
        yield Lock(descriptor if is_taken else None, waited_for)
    finally:
        close_private(descriptor)
