"""The console's only way to act. Watch mode is given none."""

from collections.abc import Callable
from typing import Protocol

from preflight_tui.manifest.definition import Definition
from preflight_tui.manifest.manifest import Check
from preflight_tui.observe.scope import Scope
from preflight_tui.process.command import Command
from preflight_tui.providers.worker import Worker


class Actions(Protocol):
    on_note: Callable[[str, bool], object]
    """Called from any thread with a message, and whether it is an error."""

    @property
    def is_busy(self) -> bool: ...

    def check(self, scope: Scope, *, force: bool = False, may_approve_first_use: bool = False) -> None: ...

    def pause(self) -> None: ...

    def resume(self) -> None: ...

    def approve(self, shown: Definition) -> None: ...

    def cancel(self, launch_id: str) -> None: ...

    def init(self) -> None: ...

    def by_hand(self, definition: Definition, check: Check, worker: Worker | None, *, shell: bool) -> Command: ...
