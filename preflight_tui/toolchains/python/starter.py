"""What `init` writes for a Python project."""

import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from preflight_tui.toolchains.python.installing import install_step, uv_members, venv_name
from preflight_tui.toolchains.python.poetry import Poetry
from preflight_tui.toolchains.python.projects import MARKERS, Manager, manager_of
from preflight_tui.toolchains.starting import Starter, StarterCheck, files_in, project_folders, text_of
from preflight_tui.workspace.git import GitCall

_TEST_FILE = re.compile(r"(?:^|/)(test_[^/]*|[^/]*_test|tests?)\.py$")
_PACKAGE = re.compile(r"(?:src/)?(?!(?:tests?|docs?|examples?|scripts|src)/)([A-Za-z_]\w*)/__init__\.py")
_PYTEST_CONFIG = ("pyproject.toml", "setup.cfg", "tox.ini")
_TITLES = {"pip": "Python", "uv": "Python with uv", "poetry": "Python with Poetry"}
_COLLECTOR = "{runtime}/autocode_preflight_unittest.py"
_INSTALL = {
    "pip": "install the test dependencies in the project's .venv",
    "uv": "run `uv sync`",
    "poetry": "run `poetry install`",
}


def starters(root: Path, files: Sequence[str], environment: Mapping[str, str]) -> Iterator[Starter]:
    folders = project_folders(files, MARKERS)
    if "" not in folders and _tests(root, rest := _outside(folders, files)):
        yield _starter(root, "", rest, folders, environment)
    for folder in folders:
        own = files_in(folder, files)
        if any(path.endswith(".py") for path in own):
            yield _starter(root, folder, own, [], environment)


def _starter(root: Path, name: str, files: list[str], others: list[str], environment: Mapping[str, str]) -> Starter:
    """`others` are the folders below it that have starters of their own."""
    folder = root / name
    manager = manager_of(folder)
    members = uv_members(folder) if manager == "uv" else []
    python, pytest = _commands(manager, folder, is_top=not name)
    recovery = f"Fix the error in the output, or {_INSTALL[manager]}."
    checks: list[StarterCheck] = []
    untested: list[str] = []
    # One pytest run can't collect two packages whose test modules have the same names.
    for part in ("", *members):
        own = files_in(part, files) if part else _outside(members, files)
        if not (tests := _tests(folder / part, own)):
            untested += [match[1] for match in map(_PACKAGE.fullmatch, own) if match]
            continue
        if _uses_pytest(folder / part, own, tests):
            where = [part] if part else [f"--ignore={other}" for other in (*members, *others)]
            argv = [*pytest, "--collect-only", "-q", "-p", "no:cacheprovider", *where]
        else:
            paths = [posixpath.join(part, path) for path in tests]
            argv = [*python, _COLLECTOR, *_discovery(folder, paths)]
        suffix = "-" + re.sub(r"[^A-Za-z0-9]+", "-", part) if checks else ""
        checks.append(StarterCheck(f"tests-collect{suffix}", argv, recovery))
    notes = [] if checks else ["No Python tests were found, so no check collects any."]
    if any(_COLLECTOR in check.argv for check in checks):
        # The agent won't type the collector's command, so its rules must be tried on the one that it will.
        allow = "Allow the builder to run the tests with unittest."
        argv = [*python, "-m", "unittest", "--help"]
        checks.append(StarterCheck("unittest-starts", argv, allow, is_only_for_worker=True))
    if untested:
        is_installed = manager != "pip" or any(marker in files for marker in ("pyproject.toml", "setup.py"))
        env = {} if is_installed or not (folder / "src").is_dir() else {"PYTHONPATH": "src"}
        argv = [*python, "-c", "; ".join(f"import {name}" for name in untested)]  # a comma can split an allow rule
        checks.append(StarterCheck("python-imports", argv, recovery, env=env))
    step = install_step(folder, needs_pytest=any("pytest" in check.argv for check in checks))
    if manager == "poetry" and Poetry(folder, environment).keeps_packages_outside:
        step = None
        notes.append("Poetry keeps the environment outside the project, so run `poetry install` in each new worktree.")
    notes += _warnings(manager, folder, files)
    placeholders = {"python": str(root / venv_name(root) / "bin/python")} if step and not name else {}
    caches = ["UV_CACHE_DIR"] if manager == "uv" else []
    return Starter(_TITLES[manager], name, checks, [step] if step else [], notes, placeholders, caches)


def _commands(manager: Manager, folder: Path, *, is_top: bool) -> tuple[list[str], list[str]]:
    """How to start Python, and how to start pytest."""
    if manager == "pip":
        python = "{python}" if is_top or not install_step(folder) else f"{venv_name(folder)}/bin/python"
        return [python], [python, "-m", "pytest"]
    # Without --no-sync, uv may write uv.lock and replace installed packages.
    run = ["uv", "run", "--no-sync"] if manager == "uv" else ["poetry", "run"]
    return [*run, "python"], [*run, "pytest"]


def _warnings(manager: Manager, folder: Path, files: Sequence[str]) -> Iterator[str]:
    """What would make the `setup` step fail, or change source."""
    if manager != "pip" and not os.path.exists(folder / f"{manager}.lock"):
        yield f"There is no {manager}.lock yet. Run `{manager} lock` first."
    config = text_of(folder / "pyproject.toml")
    is_default = manager == "pip" and ("[project]" in config or (folder / "setup.py").is_file())
    uses_setuptools = "setuptools.build_meta" in config or (is_default and "build-backend" not in config)
    if kept := next((posixpath.dirname(path) for path in files if path.endswith(".egg-info/PKG-INFO")), None):
        yield f"Installing the project rewrites {kept}. Remove that folder, and add `*.egg-info/` to .gitignore."
    elif uses_setuptools and not GitCall(folder, "check-ignore", "any.egg-info/PKG-INFO").output(may_fail=True):
        yield "Add `*.egg-info/` to .gitignore, since installing the project writes such a folder."


def _outside(folders: Sequence[str], files: Sequence[str]) -> list[str]:
    prefixes = tuple(f"{folder}/" for folder in folders)
    return [path for path in files if not path.startswith(prefixes)]


def _tests(folder: Path, files: Sequence[str]) -> list[str]:
    return [path for path in files if _TEST_FILE.search(path) and (folder / path).is_file()]


def _uses_pytest(folder: Path, files: Sequence[str], tests: Sequence[str]) -> bool:
    texts = [text_of(folder / path) for path in tests[:200]]
    return (
        any(posixpath.basename(path) in ("conftest.py", "pytest.ini") for path in files)
        or any(re.search(r"(?m)^\[(tool[.:])?pytest", text_of(folder / name)) for name in _PYTEST_CONFIG)
        or any(re.search(r"(?m)^(import|from) pytest\b", text) for text in texts)
        or not any("TestCase" in text for text in texts)
    )


def _discovery(root: Path, tests: list[str]) -> list[str]:
    def home(path: str) -> str:
        match = re.match(r"(?:.*?/)??tests?(?=/)", path)
        return match[0] if match else posixpath.dirname(path) or "."

    folder = Counter(map(home, tests)).most_common(1)[0][0]
    names = [posixpath.basename(path) for path in tests if home(path) == folder]
    pattern = "test*.py" if any(name.startswith("test") for name in names) else "*_test.py"
    top = folder
    while top != "." and (root / top / "__init__.py").is_file():
        top = posixpath.dirname(top) or "."
    return ["--discover", folder, "--pattern", pattern, *(["--top-level", top] if top != folder else [])]
