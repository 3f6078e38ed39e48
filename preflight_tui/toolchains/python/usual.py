"""The commands that an agent types in a Python project."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from preflight_tui.common.nested import dig
from preflight_tui.common.record import Record
from preflight_tui.toolchains.base import Purpose, UsualCommand
from preflight_tui.toolchains.project_files import toml_of
from preflight_tui.toolchains.python.project import Manager

_PLACE = r"(?:(?:uv|poetry|pdm|pipenv|hatch) run (?:--(?:no-sync|frozen|locked) )?|(?:\./)?\.?venv/bin/)?"
_MODULE = rf"{_PLACE}(?:python3? -m )?"
TOOL_PATTERNS: dict[Purpose, str] = {
    "test": rf"{_MODULE}(?:pytest|tox|nox)|{_PLACE}python3? (?:-m unittest|manage\.py test)",
    "lint": rf"{_MODULE}(?:ruff check|(?:ruff format|black) --check|mypy|pyright|flake8|pylint)",
}
_LINTERS = {"ruff": ("ruff check", ""), "mypy": ("mypy", " .")}
"""By their tables in pyproject.toml, each with what it needs after it."""


class Starts(Record):
    """How a project's tools are started."""

    manager: Manager
    venv: str
    """The folder of its virtual environment, if it has one or a step will make it."""

    def of_module(self, module: str) -> list[str]:
        """The first works although the environment is not activated."""
        if self.manager != "pip":
            return [f"{self.manager} run python -m {module}", f"python -m {module}"]
        own = [f"{self.venv}/bin/python"] if self.venv else []
        return [f"{python} -m {module}" for python in (*own, "python3", "python")]

    def of_program(self, program: str) -> list[str]:
        if self.manager != "pip":
            return [f"{self.manager} run {program}", program]
        return [f"{self.venv}/bin/{program}", program] if self.venv else [program]

    def pytest(self) -> UsualCommand:
        modules, programs = self.of_module("pytest"), self.of_program("pytest")
        starts = [*modules, *programs] if self.manager == "pip" else [*programs, *modules]
        return UsualCommand("test", starts[0], starts)

    def unittest(self, discovery: Sequence[str]) -> UsualCommand:
        """`discovery` has the options of the bundled collector."""
        given = dict(zip(discovery[::2], discovery[1::2], strict=True))
        folder, pattern, top = given["--discover"], given["--pattern"], given.get("--top-level")
        options = [] if "." in (folder, top) else ["-s", folder, *(["-t", top] if top else [])]
        options += [] if pattern == "test*.py" else ["-p", pattern]
        starts = self.of_module("unittest")
        return UsualCommand("test", f"{starts[0]} discover {shlex.join(options)}" if options else starts[0], starts)

    def linters(self, folder: Path) -> Iterator[UsualCommand]:
        configured = dig(toml_of(folder / "pyproject.toml"), dict, "tool") or {}
        for table, (program, arguments) in _LINTERS.items():
            if table in configured:
                starts = self.of_program(program)
                yield UsualCommand("lint", starts[0] + arguments, starts, is_needed=False)
