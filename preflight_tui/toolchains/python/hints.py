"""Advice for Python's errors."""

import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from preflight_tui.advice.failure import PROGRAM_NOT_FOUND, Cache, Failure
from preflight_tui.advice.hints import HintRule, fails_only_in_copy
from preflight_tui.toolchains.python.project import (
    Manager,
    Poetry,
    manager_of,
)

_NO_MODULE = r"No module named '?(\w+)(?![\w.])"  # with a dot in the name, the package itself was found
_NO_PROGRAM = r"Failed to spawn: `([^`/]+)`|(?m:^Command not found: ([^\s/]+))"
_UV_IS_DENIED = r"Failed to initialize cache at"
_ADVICE: dict[Manager, str] = {
    "uv": "Run `uv sync --inexact`, with the group or extra that has it, or declare it with `uv add`.",
    "poetry": "Run `poetry install`, with the group or extra that has it, or declare it with `poetry add`.",
}
ERROR_PATTERNS = (
    # pytest marks the exception with an E, and under a syntax error also the lines that lead up to it.
    r"^E {3,}((?:[\w.]+(?:Error|Exception)\b|assert |Failed: |fixture ').*)",
    r"^E {3,}(\S.*)",
    # The line that ends a traceback, which is the last if one exception led to another.
    r'^ +File ".*", line \d+.*\n(?: .*\n){0,9}([A-Za-z_][\w.]*(?:: .*)?)$'
    r"(?!(?s:.*?)\nTraceback \(most recent call last\))",
    r"^\S+: (No module named .+)",
)


def caches(folders: Sequence[Path], environment: Mapping[str, str]) -> Iterator[Cache]:
    """pip is left out: it goes on without a cache that it can't write. uv also runs scripts that have no project."""
    home = environment.get("XDG_CACHE_HOME") or f"{environment.get('HOME') or os.path.expanduser('~')}/.cache"
    yield Cache("uv's cache", "UV_CACHE_DIR", environment.get("UV_CACHE_DIR") or f"{home}/uv", _UV_IS_DENIED)
    if folder := next((folder for folder in folders if manager_of(folder) == "poetry"), None):
        poetry = Poetry(folder, environment)
        if not poetry.cached_environment():  # it would be lost with the cache
            yield Cache("Poetry's cache", "POETRY_CACHE_DIR", str(poetry.cache))


def rules(python: str, root: Path, folders: Sequence[Path]) -> tuple[HintRule, ...]:
    """`folders` are those of the repository's Python projects."""

    def values(_: Failure) -> dict[str, str]:
        return {"python": shlex.quote(python.removeprefix(f"{root}/"))}

    return (
        HintRule(
            r"Could not find an activated virtualenv",
            "In the source copy pip needs a virtual environment, or it would change the machine's own Python.",
            "Install into a .venv in a `setup` step, or give the check `copy: false`.",
            fails_only_in_copy,
        ),
        HintRule(
            r"lockfile at `uv.lock` needs to be updated|Unable to find lockfile at `uv.lock`",
            "uv.lock is missing, or does not match pyproject.toml.",
            "Run `uv lock`.",
        ),
        HintRule(
            r"pyproject.toml changed significantly since poetry.lock",
            "poetry.lock does not match pyproject.toml.",
            "Run `poetry lock`.",
        ),
        HintRule(
            PROGRAM_NOT_FOUND.but(pattern=f"{PROGRAM_NOT_FOUND.pattern}|{_NO_MODULE}"),
            "{0} is in the project's virtual environment, which a worker does not activate.",
            "Start the check's argv with `{{python}}`, as in `{{python}} -m pytest`, or put that environment on the "
            "PATH that the launch gets.",
            partial(_is_in_venv, python),
        ),
        *(
            HintRule(
                f"{_NO_MODULE}|{_NO_PROGRAM}",
                "{0} is not installed in the project's environment, or its name is misspelled.",
                fix,
                partial(_is_for_manager, manager, python, folders),
            )
            for manager, fix in _ADVICE.items()
        ),
        HintRule(
            _NO_MODULE,
            "{0} is not installed for {python}, or its name is misspelled.",
            "Correct the import, or install the package that provides it: `{python} -m pip install …`.",
            partial(_is_installable, python),
            values,
        ),
        HintRule(
            _NO_MODULE,
            "{0} is not installed in the environment that the check names, or its name is misspelled.",
            "Correct the import, or install the package that provides it with that Python's `-m pip install …`.",
            lambda failure, name: _names_own_venv(failure) and _is_missing(failure, name, folders),
        ),
        HintRule(
            r"No module named '(\w+)'",
            "{0} is in src/, where a worker's Python does not look unless the project is installed.",
            "Run `{python} -m pip install -e .`, or give the role `env: {{PYTHONPATH: src}}` in the settings.",
            lambda failure, name: failure.is_in_worker and (root / "src" / name).is_dir(),
            values,
        ),
    )


def _is_in_venv(python: str, failure: Failure, name: str) -> bool:
    """Whether a worker missed a program or a module that the runner, which activates the environment, would find."""
    venv = Path(python).parent.parent
    if not failure.is_in_worker or failure.is_only_in_copy or "/" in name or not (venv / "pyvenv.cfg").is_file():
        return False
    if f"No module named '{name}'" not in failure.text and f"No module named {name}" not in failure.text:
        return os.path.isfile(venv / "bin" / name)
    found = (path for ending in ("", ".*") for path in venv.glob(f"lib/python*/site-packages/{name}{ending}"))
    return failure.program != python and any(found)


def _is_for_manager(manager: Manager, python: str, folders: Sequence[Path], failure: Failure, name: str) -> bool:
    """The tool installs the project's own packages too, so its advice holds for those as well."""
    if failure.is_only_in_copy or _is_other_python(failure, python):
        return False
    if (program := os.path.basename(failure.program)) in _ADVICE:
        return program == manager
    root = failure.project.root
    return manager_of(root) == manager and (_is_missing(failure, name, folders) or (root / "src" / name).is_dir())


def _is_installable(python: str, failure: Failure, module: str) -> bool:
    return _is_missing(failure, module, [failure.project.root]) and not _is_other_python(failure, python)


def _is_missing(failure: Failure, module: str, folders: Sequence[Path]) -> bool:
    """Whether a package from elsewhere has to supply it."""
    places = (folder / inner for folder in folders for inner in (".", "src"))
    is_own = any(os.path.exists(place / name) for place in places for name in (module, f"{module}.py"))
    return not (failure.is_only_in_copy or is_own)


def _is_other_python(failure: Failure, python: str) -> bool:
    return "/" in failure.program and "python" in failure.program and failure.program != python


def _names_own_venv(failure: Failure) -> bool:
    return not os.path.isabs(failure.program) and failure.program.endswith("venv/bin/python")
