"""Choosing the project's interpreter, and finding its packages without running any of the project's code."""

import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from preflight_tui.common.descriptors import start_process
from preflight_tui.common.files import real_path, text_of
from preflight_tui.common.record import Record
from preflight_tui.toolchains.python.project import (
    cached_environment,
)
from preflight_tui.workspace.environment import home_of, resolve
from preflight_tui.workspace.identity import FOLDER, Identities

VIRTUAL_ENVIRONMENTS = ".venv", "venv"
_PACKAGE_MARKS = "__init__.py", "RECORD", "PKG-INFO"
_WHERE = (
    "import site, sys; sys.stdout.write('\\0'.join(['', sys.executable] + site.getsitepackages()"
    " + [site.getusersitepackages()]))"
)


def choose_python(setting: str | None, checkouts: list[Path], environment: Mapping[str, str]) -> str:
    """What `{python}` stands for. `checkouts` are the project, then its main checkout if it has one."""
    if setting:
        found = (resolve(os.path.expanduser(setting), folder, environment) for folder in checkouts)
        return next(filter(None, found), setting)
    if cached := cached_environment(checkouts[0], environment):
        return str(cached / "bin/python")
    if python := next(filter(os.path.lexists, own_pythons(checkouts)), None):
        return python
    return resolve("python3", checkouts[0], environment) or "python3"


def own_pythons(checkouts: list[Path]) -> list[str]:
    """Where the project's virtual environment may be, in order of preference."""
    return [str(folder / name / "bin/python") for folder in checkouts for name in VIRTUAL_ENVIRONMENTS]


def is_venv(folder: Path) -> bool:
    return os.path.isfile(folder / "pyvenv.cfg")


def site_folders(venv: Path) -> list[Path]:
    """Where a virtual environment has its packages. Its layout is fixed, so its interpreter need not be asked."""
    return sorted(site for site in venv.glob("lib*/*/site-packages") if not site.parent.parent.is_symlink())


def activated(python: str, environment: Mapping[str, str]) -> dict[str, str]:
    """The environment with the interpreter's virtual environment, if it has one, activated."""
    scripts = Path(python).parent
    if not scripts.is_absolute() or not is_venv(scripts.parent):
        return dict(environment)
    path = [str(scripts), *(entry for entry in os.get_exec_path(environment) if entry != str(scripts))]
    kept = {name: value for name, value in environment.items() if name != "PYTHONHOME"}
    return kept | {"VIRTUAL_ENV": str(scripts.parent), "PATH": os.pathsep.join(path)}


class Interpreter(Record):
    files: tuple[str, ...]
    package_folders: tuple[str, ...]


def inspect_python(python: str, folder: Path, checkouts: Sequence[Path], environment: Mapping[str, str]) -> Interpreter:
    """An interpreter in a virtual environment or in one of the `checkouts` is never started: an agent can replace it.

    Any other is asked, since only it knows what lies behind a version manager's shim.
    """
    places = (Path(os.path.normpath(folder / python)), real_path(folder / python))
    is_in_project = any(place.is_relative_to(checkout) for place in places for checkout in checkouts)
    answer = [] if is_in_project or is_venv(Path(python).parent.parent) else _ask(python, folder, environment)
    executable, *folders = answer or [python]
    prefix = Path(executable).parent.parent
    if is_venv(prefix) or not answer:
        folders = [str(site) for site in (*site_folders(prefix), *_system_sites(prefix, environment))]
    return Interpreter(tuple(dict.fromkeys([python, str(prefix / "pyvenv.cfg"), executable])), tuple(folders))


def _system_sites(venv: Path, environment: Mapping[str, str]) -> list[Path]:
    """The folders that `--system-site-packages` adds to a virtual environment."""
    config = dict(re.findall(r"(?m)^([\w-]+) *= *(.*?)\s*$", text_of(venv / "pyvenv.cfg")))
    if config.get("include-system-site-packages") != "true":
        return []
    base, user = Path(config.get("home", "")).parent, home_of(environment) / ".local"
    return sorted(site for prefix in (base, base / "local", user) for site in prefix.glob("lib*/python3*/*-packages"))


def _ask(python: str, folder: Path, environment: Mapping[str, str]) -> list[str]:
    """Its path, then its package folders. With `-I` and `-S` it loads no `sitecustomize` and no `.pth` file."""
    try:
        with start_process(
            [python, "-I", "-S", "-B", "-c", _WHERE],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        ) as process:
            try:
                answer, _ = process.communicate(timeout=20)
            except BaseException:
                process.kill()
                raise
    except (OSError, subprocess.TimeoutExpired):
        return []  # the checks that need it will say so
    return os.fsdecode(answer).split("\0")[1:]


def read_packages(folder: str, identities: Identities) -> dict[str, str]:
    """The identity of each entry of `site-packages`. That of a folder comes from the few files that mark it."""
    found = {}
    for name in set(os.listdir(folder)) - {"__pycache__"}:
        path = f"{folder}/{name}"
        identity = identities.of(path, follow=True)
        if identity != FOLDER:
            found[path] = identity
        elif not name.startswith("."):  # tools keep their caches in such folders
            found[path] = " ".join(identities.of(f"{path}/{mark}", follow=True) for mark in _PACKAGE_MARKS)
    return found
