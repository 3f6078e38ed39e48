"""Advice for Python's errors."""

import os
import shlex
from functools import partial
from pathlib import Path

from preflight_tui.advice.failure import Failure
from preflight_tui.advice.rule import PROGRAM_NOT_FOUND, Rule

_NO_MODULE = r"No module named '?(\w+)(?![\w.])"  # with a dot in the name, the package itself was found


def rules(python: str, root: Path) -> tuple[Rule, ...]:
    values = {"python": shlex.quote(python.removeprefix(f"{root}/"))}
    return (
        Rule(
            rf"{PROGRAM_NOT_FOUND}|{_NO_MODULE}",
            "{0} is in the project's virtual environment, which a worker does not activate.",
            "Start the check's argv with `{{python}}`, as in `{{python}} -m pytest`, or put that environment on the "
            "PATH that the launch gets.",
            partial(_is_in_venv, python),
        ),
        Rule(
            _NO_MODULE,
            "{0} is not installed for {python}, or its name is misspelled.",
            "Correct the import, or install the package that provides it: `{python} -m pip install …`.",
            partial(_is_installable, python),
            values,
        ),
        Rule(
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


def _is_installable(python: str, failure: Failure, module: str) -> bool:
    program, root = failure.program, failure.project.root
    is_other_python = "/" in program and "python" in program and program != python
    is_own = any(os.path.exists(root / folder / name) for folder in (".", "src") for name in (module, f"{module}.py"))
    return not (failure.is_only_in_copy or is_own or is_other_python)
