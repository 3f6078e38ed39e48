"""Changes to a probe's environment."""

import os
import shlex
from collections.abc import Iterable, Mapping

from preflight_tui.common.record import Record


class Variables(Record):
    """Variables to set, and folders to put first on search paths.

    They are kept as changes, because an agent may build a command's environment itself, and they must apply after that.
    """

    values: Mapping[str, str] = {}
    first: Mapping[str, tuple[str, ...]] = {}

    @classmethod
    def combined(cls, parts: Iterable["Variables"]) -> "Variables":
        """A later value wins, and an earlier folder comes first."""
        values: dict[str, str] = {}
        first: dict[str, tuple[str, ...]] = {}
        for part in parts:
            values |= part.values
            for name, folders in part.first.items():
                first[name] = (*first.get(name, ()), *folders)
        return cls(values, first)

    def applied_to(self, environment: Mapping[str, str]) -> dict[str, str]:
        changed = {**environment, **self.values}
        for name, folders in self.first.items():
            changed[name] = os.pathsep.join(filter(None, [*folders, changed.get(name)]))
        return changed

    def as_shell(self) -> str:
        """Commands that make the same changes in a POSIX shell."""
        commands = [f"export {name}={shlex.quote(value)}; " for name, value in self.values.items()]
        for name, folders in self.first.items():
            commands.append(f'export {name}={shlex.quote(os.pathsep.join(folders))}"${{{name}:+:${name}}}"; ')
        return "".join(commands)
