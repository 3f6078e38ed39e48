"""What `init` writes for a Python project: checks that collect its tests, and a step that installs what they need."""

import os
import posixpath
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from preflight_tui.common.files import text_of
from preflight_tui.common.nested import dig
from preflight_tui.toolchains.base import DetectedProject, StarterCheck, StarterStep, UsualCommand
from preflight_tui.toolchains.project_files import files_in, is_ignored, project_folders, toml_of
from preflight_tui.toolchains.python.project import (
    MARKERS,
    Manager,
    Poetry,
    manager_of,
)
from preflight_tui.toolchains.python.usual import Starts

_TEST_FILE = r"(?:^|/)(test_[^/]*|[^/]*_test|tests?)\.py$"
_PACKAGE = r"(?:src/)?(?!(?:tests?|docs?|examples?|scripts|src)/)([A-Za-z_]\w*)/__init__\.py"
_TITLES = {"pip": "Python", "uv": "Python with uv", "poetry": "Python with Poetry"}
_COLLECTOR = "{runtime}/autocode_preflight_unittest.py"
_INSTALL = {
    "pip": "install the test dependencies in the project's .venv",
    "uv": "run `uv sync`",
    "poetry": "run `poetry install`",
}


def detect(root: Path, files: Sequence[str], environment: Mapping[str, str]) -> Iterator[DetectedProject]:
    folders = project_folders(files, MARKERS)
    rest = _outside(folders, files)
    if "" not in folders and _tests(root, rest):  # tests that no file declares as a project
        yield _project(root, "", rest, folders, environment)
    for folder in folders:
        own = files_in(folder, files)
        if any(path.endswith(".py") for path in own):
            yield _project(root, folder, own, [], environment)


def _project(
    root: Path, name: str, files: list[str], others: list[str], environment: Mapping[str, str]
) -> DetectedProject:
    """`others` are the folders below it that are projects of their own."""
    folder = root / name
    manager = manager_of(folder)
    members = _uv_members(folder) if manager == "uv" else []
    python, pytest = _commands(manager, folder, is_top=not name)
    recovery = f"Fix the error in the output, or {_INSTALL[manager]}."
    checks: list[StarterCheck] = []
    venv = _venv_name(folder)
    starts = Starts(manager, venv if install_step(folder) or (folder / venv / "pyvenv.cfg").is_file() else "")
    commands: list[UsualCommand] = []
    untested: list[str] = []
    # One pytest run can't collect two packages whose test modules have the same names.
    for part in ("", *members):
        own = files_in(part, files) if part else _outside(members, files)
        tests = _tests(folder / part, own)
        if not tests:
            untested += [match[1] for path in own if (match := re.fullmatch(_PACKAGE, path))]
            continue
        if _uses_pytest(folder / part, own, tests):
            where = [part] if part else [f"--ignore={other}" for other in (*members, *others)]
            argv = [*pytest, "--collect-only", "-q", "-p", "no:cacheprovider", *where]
            commands.append(starts.pytest())
        else:
            discovery = _discovery(folder, [posixpath.join(part, path) for path in tests])
            argv = [*python, _COLLECTOR, *discovery]
            commands.append(starts.unittest(discovery))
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
    placeholders = {"python": str(root / _venv_name(root) / "bin/python")} if step and not name else {}
    caches = ["UV_CACHE_DIR"] if manager == "uv" else []
    if commands and starts.venv and manager == "pip":
        notes.append(f"Nothing activates {venv} for the agent, so name `{commands[0].line}` in its instructions.")
    commands += starts.linters(folder)
    setup = [step] if step else []
    return DetectedProject(_TITLES[manager], name, checks, setup, notes, placeholders, caches, commands=commands)


def _commands(manager: Manager, folder: Path, *, is_top: bool) -> tuple[list[str], list[str]]:
    """How to start Python, and how to start pytest."""
    if manager == "pip":
        python = "{python}" if is_top or not install_step(folder) else f"{_venv_name(folder)}/bin/python"
        return [python], [python, "-m", "pytest"]
    # Without --no-sync, uv may write uv.lock and replace installed packages.
    run = ["uv", "run", "--no-sync"] if manager == "uv" else ["poetry", "run"]
    return [*run, "python"], [*run, "pytest"]


def _warnings(manager: Manager, folder: Path, files: Sequence[str]) -> Iterator[str]:
    """What would make the `setup` step fail, or change source."""
    if manager != "pip" and not os.path.exists(folder / f"{manager}.lock"):
        yield f"There is no {manager}.lock yet. Run `{manager} lock` first."
    config = toml_of(folder / "pyproject.toml")
    if backend := dig(config, str, "build-system", "build-backend"):
        uses_setuptools = backend.startswith("setuptools.build_meta")
    else:
        uses_setuptools = manager == "pip" and ("project" in config or (folder / "setup.py").is_file())
    if kept := next((posixpath.dirname(path) for path in files if path.endswith(".egg-info/PKG-INFO")), None):
        yield f"Installing the project rewrites {kept}. Remove that folder, and add `*.egg-info/` to .gitignore."
    elif uses_setuptools and not is_ignored(folder, "any.egg-info/PKG-INFO"):
        yield "Add `*.egg-info/` to .gitignore, since installing the project writes such a folder."


def _outside(folders: Sequence[str], files: Sequence[str]) -> list[str]:
    prefixes = tuple(f"{folder}/" for folder in folders)
    return [path for path in files if not path.startswith(prefixes)]


def _tests(folder: Path, files: Sequence[str]) -> list[str]:
    return [path for path in files if re.search(_TEST_FILE, path) and (folder / path).is_file()]


def _uses_pytest(folder: Path, files: Sequence[str], tests: Sequence[str]) -> bool:
    texts = [text_of(folder / path) for path in tests[:200]]
    return (
        any(posixpath.basename(path) in ("conftest.py", "pytest.ini") for path in files)
        or dig(toml_of(folder / "pyproject.toml"), dict, "tool", "pytest") is not None
        or any(re.search(r"(?m)^\[(tool:)?pytest", text_of(folder / name)) for name in ("setup.cfg", "tox.ini"))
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


# The setup step


_FOR_TESTS = "test", "tests", "testing", "dev"
_TEST_REQUIREMENTS = "requirements-{}.txt", "requirements_{}.txt", "{}-requirements.txt", "requirements/{}.txt"
_ID = "python-packages"


def install_step(folder: Path, *, needs_pytest: bool = False) -> StarterStep | None:
    """There is none if the project declares nothing to install."""
    config = toml_of(folder / "pyproject.toml")
    match manager_of(folder):
        case "uv":
            return _uv_step(folder, config)
        case "poetry":
            return _poetry_step(config)
        case "pip":
            return _pip_step(folder, config, needs_pytest=needs_pytest)


def _uv_members(folder: Path) -> list[str]:
    """The other packages of a uv workspace, relative to it."""
    config = toml_of(folder / "pyproject.toml")

    def matching(key: str) -> set[str]:
        patterns = dig(config, list, "tool", "uv", "workspace", key) or []
        globs = (f"{pattern}/pyproject.toml" for pattern in patterns if pattern and not os.path.isabs(str(pattern)))
        return {os.path.relpath(path.parent, folder) for pattern in globs for path in folder.glob(pattern)}

    return sorted(path for path in matching("members") - matching("exclude") if not path.startswith("."))


def _uv_step(folder: Path, config: dict[str, Any]) -> StarterStep:
    members = _uv_members(folder)
    argv = ["uv", "sync", "--locked", *(["--all-packages"] if members else [])]
    options: list[tuple[str, str]] = []
    for each in (config, *(toml_of(folder / member / "pyproject.toml") for member in members)):
        if (group := _for_tests(dig(each, dict, "dependency-groups"))) and group != "dev":
            options.append(("--group", group))
        elif extra := _for_tests(dig(each, dict, "project", "optional-dependencies")):
            options.append(("--extra", extra))
    argv += [word for option in dict.fromkeys(options) for word in option]
    return StarterStep(_ID, argv, ".venv", ["uv.lock", "pyproject.toml"])


def _poetry_step(config: dict[str, Any]) -> StarterStep:
    """Poetry would install into any activated environment, even another checkout's."""
    words = ["env", "-u", "VIRTUAL_ENV", "-u", "CONDA_PREFIX", "POETRY_VIRTUALENVS_IN_PROJECT=true"]
    words += ["poetry", "install"]
    groups = dig(config, dict, "tool", "poetry", "group")
    if (group := _for_tests(groups)) and dig(groups, bool, group, "optional"):
        words += ["--with", group]
    extras = dig(config, dict, "project", "optional-dependencies") or dig(config, dict, "tool", "poetry", "extras")
    if extra := _for_tests(extras):
        words += ["--extras", extra]
    return StarterStep(_ID, words, ".venv", ["poetry.lock", "pyproject.toml"])


def _pip_step(folder: Path, config: dict[str, Any], *, needs_pytest: bool) -> StarterStep | None:
    for_tests = (form.format(name) for name in _FOR_TESTS for form in _TEST_REQUIREMENTS)
    lists = [name for name in ("requirements.txt", *for_tests) if (folder / name).is_file()]
    del lists[2 if "requirements.txt" in lists else 1 :]  # a later list adds tools that the tests don't need
    words = [word for name in lists for word in ("-r", name)]
    declared = [text_of(folder / name) for name in lists]
    if "project" in config or "build-system" in config or (folder / "setup.py").is_file():
        extras = dig(config, dict, "project", "optional-dependencies") or _setuptools_extras(folder)
        extra = _for_tests(extras)
        words += ["-e", f".[{extra}]" if extra else "."]
        declared += [str(extras.get(extra or "")), str(dig(config, list, "project", "dependencies"))]
    groups = dig(config, dict, "dependency-groups") or {}
    if group := _for_tests(groups):
        words += _requirements_in(groups, group)  # only pip 25.1 and later has `--group`
    if not words:
        return None
    if needs_pytest and not re.search(r"\bpytest(?![\w-])", " ".join([*declared, *words])):
        words.append("pytest")
    venv = _venv_name(folder)
    # Before Python 3.13, an environment does not hide itself from Git.
    script = f"python3 -m venv {venv} && echo '*' > {venv}/.gitignore && {venv}/bin/python -m pip install "
    paths = [name for name in ("pyproject.toml", "setup.py", "setup.cfg") if (folder / name).is_file()]
    return StarterStep(_ID, ["sh", "-c", script + shlex.join(words)], venv, [*paths, *lists])


def _venv_name(folder: Path) -> str:
    return "venv" if (folder / "venv/pyvenv.cfg").is_file() and not (folder / ".venv").exists() else ".venv"


def _for_tests(lists: dict[str, Any] | None) -> str | None:
    """The name of the extra or group that the tests need: one that has pytest, or else one that is named for them."""
    lists = lists or {}
    named = [name for name in _FOR_TESTS if name in lists]
    with_pytest = (name for name in (*named, *lists) if "pytest" in str(lists[name]))
    return next(with_pytest, named[0] if named else None)


def _setuptools_extras(folder: Path) -> dict[str, Any]:
    """Only their names, since `setup.py` is a program, and nothing may be run."""
    text = text_of(folder / "setup.cfg") + text_of(folder / "setup.py")
    extras = text.partition("extras_require")[2]
    return {name: "" for name in _FOR_TESTS if re.search(rf"(?m)^{name} *=|['\"]{name}['\"] *:", extras)}


def _requirements_in(groups: dict[str, Any], name: str) -> list[str]:
    others = {key: value for key, value in groups.items() if key != name}
    found = []
    for entry in dig(groups, list, name) or []:
        if isinstance(entry, str):
            found.append(entry)
        elif included := dig(entry, str, "include-group"):
            found += _requirements_in(others, included)
    return found
