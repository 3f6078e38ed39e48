"""The command that installs what a Python project declares, with what its tests need."""

import json
import os
import re
import shlex
from pathlib import Path
from typing import Any

from preflight_tui.common.nested import dig
from preflight_tui.toolchains.python.projects import manager_of
from preflight_tui.toolchains.starting import StarterStep, text_of, toml_of
from preflight_tui.workspace.project import Project

_FOR_TESTS = ("test", "tests", "testing", "dev")
_TEST_REQUIREMENTS = ("requirements-{}.txt", "requirements_{}.txt", "{}-requirements.txt", "requirements/{}.txt")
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


def step_in_words(project: Project, folder: Path) -> str:
    """The step as advice, ready to paste into the settings."""
    if not (step := install_step(folder)):
        return "a `setup` step that makes .venv"
    fields = {"id": step.id, "argv": step.argv, "creates": os.path.relpath(folder / step.creates, project.root)}
    fields["paths"] = [os.path.relpath(folder / path, project.root) for path in step.paths]
    if folder != project.root:
        fields["cwd"] = os.path.relpath(folder, project.root)
    return f"`setup: [{json.dumps(fields, ensure_ascii=False)}]`"


def uv_members(folder: Path) -> list[str]:
    """The other packages of a uv workspace, relative to it."""
    config = toml_of(folder / "pyproject.toml")

    def matching(key: str) -> set[str]:
        patterns = dig(config, list, "tool", "uv", "workspace", key) or []
        globs = (f"{pattern}/pyproject.toml" for pattern in patterns if pattern and not os.path.isabs(str(pattern)))
        return {os.path.relpath(path.parent, folder) for pattern in globs for path in folder.glob(pattern)}

    return sorted(path for path in matching("members") - matching("exclude") if not path.startswith("."))


def _uv_step(folder: Path, config: dict[str, Any]) -> StarterStep:
    members = uv_members(folder)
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
    words = [
        "env",
        "-u",
        "VIRTUAL_ENV",
        "-u",
        "CONDA_PREFIX",
        "POETRY_VIRTUALENVS_IN_PROJECT=true",
        "poetry",
        "install",
    ]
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
    venv = venv_name(folder)
    # Before Python 3.13, an environment does not hide itself from Git.
    script = f"python3 -m venv {venv} && echo '*' > {venv}/.gitignore && {venv}/bin/python -m pip install "
    paths = [name for name in ("pyproject.toml", "setup.py", "setup.cfg") if (folder / name).is_file()]
    return StarterStep(_ID, ["sh", "-c", script + shlex.join(words)], venv, [*paths, *lists])


def venv_name(folder: Path) -> str:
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
