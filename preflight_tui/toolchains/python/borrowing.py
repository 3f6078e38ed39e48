"""A worktree that borrows its main checkout's environment may import that checkout's code."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from preflight_tui.common.blockers import Blocker, Kind
from preflight_tui.common.files import text_of
from preflight_tui.common.text import shown
from preflight_tui.manifest.settings import Settings
from preflight_tui.toolchains.base import Call
from preflight_tui.toolchains.python.detecting import install_step
from preflight_tui.toolchains.python.installed import (
    VIRTUAL_ENVIRONMENTS,
    is_venv,
    site_folders,
)
from preflight_tui.workspace.environment import resolve
from preflight_tui.workspace.project import Project

_MAY_START_PYTHON = r"\b(?:python[\d.]*|pytest|make|just)\b|\./|\.(?:sh|py)\b"
_CHOSEN_BY = {"uv": "UV_PROJECT_ENVIRONMENT", "poetry": "VIRTUAL_ENV"}


def borrowing_blockers(project: Project, main: Path, settings: Settings, call: Call) -> Iterator[Blocker]:
    """`main` is the top of the main checkout."""
    top, venv = project.repository.top, _environment_of(call)
    if not venv:
        return
    # The runner puts `src` on its own path, so for its checks the question is what the agents would import.
    roles = [role.env for role in settings.workers.values()] if call.is_runner else []
    environments = [{**call.environment, **env} for env in roles or [{}]]
    for folder in _import_folders(venv):
        if not folder.is_relative_to(main) or folder.is_relative_to(top) or folder.is_relative_to(venv.resolve()):
            continue
        own = top / folder.relative_to(main)
        if own.is_dir() and not all(_comes_first(own, call.folder, each) for each in environments):
            yield Blocker(
                Kind.WRONG_PACKAGES,
                f"this worktree uses {shown(str(venv))}, so an agent would import the main checkout's code "
                f"from {shown(str(folder))}",
                f"Give the worktree its own environment: {_way_out(project, settings, call, venv)}.",
            )
            return


def _environment_of(call: Call) -> Path | None:
    """The virtual environment in which the check runs Python, or might through a script."""
    if variable := _CHOSEN_BY.get(os.path.basename(call.argv[0])):
        return call.folder / (call.environment.get(variable) or ".venv")
    programs = [call.executable]
    if re.search(_MAY_START_PYTHON, " ".join(call.argv)):
        programs.append(resolve("python3", call.folder, call.environment))
    return next(filter(is_venv, (Path(program).parent.parent for program in programs if program)), None)


def _import_folders(venv: Path) -> Iterator[Path]:
    """The folders from which its editable installs import."""
    for site in site_folders(venv):
        for file in site.glob("*.pth"):
            yield from (Path(line) for line in text_of(file).splitlines() if line.startswith("/"))
        for file in site.glob("*editable*.py"):
            for line in re.findall(r"(?m)^(?:MAPPING\b|F\.map_module).*", text_of(file)):
                paths = re.findall(r"'(/[^']+?)(?:/__init__\.py)?'", line)
                yield from (Path(path).parent for path in paths)


def _comes_first(own: Path, start: Path, environment: Mapping[str, str]) -> bool:
    """Python looks in the folder where it starts and on PYTHONPATH, before it looks at what is installed."""
    entries = ["", *environment.get("PYTHONPATH", "").split(os.pathsep)]
    return any(os.path.normpath(start / entry) == str(own) for entry in entries)


def _way_out(project: Project, settings: Settings, call: Call, venv: Path) -> str:
    actions = []
    if venv.is_relative_to(project.repository.top):  # a step would adopt it
        actions.append(f"remove its {shown(os.path.relpath(venv, project.root))}")
    elif os.path.isabs(os.path.expanduser(settings.python or "")):
        actions.append("remove `python` from the settings")
    elif not call.is_runner and call.environment.get("VIRTUAL_ENV") == str(venv):
        actions.append("run `deactivate`")
    if not any(os.path.basename(step.creates or "") in VIRTUAL_ENVIRONMENTS for step in settings.setup):
        actions.append(f"add {_step_in_words(project, call.folder)} to the settings")
    return ", and ".join(actions) or "have the check use the one that `setup` makes"


def _step_in_words(project: Project, folder: Path) -> str:
    """The step as advice, ready to paste into the settings."""
    step = install_step(folder)
    if not step:
        return "a `setup` step that makes .venv"
    fields = {"id": step.id, "argv": step.argv, "creates": os.path.relpath(folder / step.creates, project.root)}
    fields["paths"] = [os.path.relpath(folder / path, project.root) for path in step.paths]
    if folder != project.root:
        fields["cwd"] = os.path.relpath(folder, project.root)
    return f"`setup: [{json.dumps(fields, ensure_ascii=False)}]`"
