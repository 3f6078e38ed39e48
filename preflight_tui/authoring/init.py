"""`preflight init`: a starter manifest and settings. It runs nothing of the project's, and overwrites nothing."""

import json
import os
import posixpath
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from textwrap import indent

import yaml

from preflight_tui.agents.base import Job, agent_titles, load_agent
from preflight_tui.authoring.suggestions import Draft, Suggestion, suggested_checks
from preflight_tui.common.bundle import RUNTIME
from preflight_tui.common.errors import UnusableError
from preflight_tui.common.files import write_atomically
from preflight_tui.common.status import Phase
from preflight_tui.common.text import filled, listed, shown
from preflight_tui.manifest.definition import settings_beside
from preflight_tui.manifest.parsing import is_yaml
from preflight_tui.manifest.settings import AGENTS, Settings
from preflight_tui.toolchains.base import DetectedProject, StarterCheck, StarterStep, load_toolchains
from preflight_tui.verdict.run import Run
from preflight_tui.workspace.project import kept_files

_NOTHING_RECOGNISED = "No check builds or tests this project yet, so READY says little. Add one with its test command."
_ROLES: dict[str, Phase] = {"planner": "planning", "builder": "build", "tester": "validate"}


def write_starter(run: Run, agent: str | None = None) -> list[str]:
    """Returns what it did, in lines for the operator. With no `agent`, it takes the first that is installed."""
    root, name = run.root, run.named_manifest or run.default_manifest() or "qualification/preflight.yaml"
    for existing in (name, run.manifest_path()):
        if existing and os.path.lexists(root / existing):
            raise UnusableError(f"{existing} already exists, and init never overwrites. Edit it, or remove it.")
    installed = [each for each in AGENTS if shutil.which(each)]
    agent = agent or next(iter(installed), None)
    files = [path for path in kept_files(root) if (root / path).is_file()]
    toolchains = [toolchain(run.project, Settings(), os.environ) for toolchain in load_toolchains()]
    projects = [project for toolchain in toolchains for project in toolchain.detect(files)]
    # Only an agent whose starter command has a sandbox says how to open that to the network.
    is_sandboxed = bool(agent and load_agent(agent).network_fix)
    drafts = _Drafts(projects, has_worker=bool(agent), is_sandboxed=is_sandboxed)
    suggestions = list(suggested_checks(root, files, "worker" if agent else "runner"))

    lines = [f"Found {each.title}{f' in {shown(each.folder)}/' if each.folder else ''}." for each in projects]
    write_atomically(root / name, _manifest_text(drafts, suggestions, name).encode(), mode=0o644)
    lines.append(f"Wrote {name}: {listed([check['id'] for check in drafts.checks], 12)}.")
    if is_yaml(name):
        lines.append(f"It has more checks as comments: {listed([each.check['id'] for each in suggestions])}.")
    settings = settings_beside(name)
    if os.path.lexists(root / settings):
        lines.append(f"Kept {settings}{', so no setup step was added' if drafts.steps else ''}.")
    else:
        placeholders = {"runtime": str(RUNTIME), "workspace": str(root)}
        for values in (*(each.placeholders(None) for each in toolchains), *(each.placeholders for each in projects)):
            placeholders |= values
        write_atomically(root / settings, _settings_text(drafts, agent, root, placeholders).encode(), mode=0o644)
        steps = f", and setup has {listed([step['id'] for step in drafts.steps])}" if drafts.steps else ""
        lines.append(f"Wrote {settings}: {_about_workers(agent, installed)}{steps}.")
        if agent and (note := load_agent(agent).starter_note):
            lines.append(note)
        if others := [each for each in installed if each != agent]:
            lines.append(f"Also installed: {listed(others)}. `preflight init --agent NAME` chooses.")
    if is_sandboxed:
        lines += dict.fromkeys(project.sandbox_note for project in projects if project.sandbox_note)
    lines += [note for project in projects for note in project.notes]
    return lines if drafts.is_telling else [*lines, _NOTHING_RECOGNISED]


def _about_workers(agent: str | None, installed: list[str]) -> str:
    if not agent:
        return f"no workers, as {agent_titles()} is not on PATH"
    return f"each phase's worker is {agent}{'' if agent in installed else ', which is not on PATH'}"


class _Drafts:
    """The checks and setup steps to write, as plain data.

    With an agent, each check is the builder's: a runner check would run what it wrote outside its sandbox.
    """

    def __init__(self, projects: Sequence[DetectedProject], *, has_worker: bool, is_sandboxed: bool) -> None:
        self._has_worker = has_worker
        self._ids = {"can-write"}
        self.checks: list[Draft] = []
        self.steps: list[Draft] = []
        self.exclusive: list[str] = []
        """The ids of the checks that must run alone."""
        self.caches = {name: f"{{cache}}/{name.lower()}" for project in projects for name in project.caches}
        """The builder's `env`. Any agent may be set up to use a sandbox, so each gets it."""
        for project in projects:
            for check in project.checks:
                if is_sandboxed or not check.is_about_the_sandbox:
                    self._add_check(check, project.folder)
            for step in project.setup:
                self._add_step(step, project.folder)
        self.is_telling = bool(self.checks)
        """Whether any check builds or tests the project."""
        self._add_write_check()

    def _add_check(self, check: StarterCheck, folder: str) -> None:
        if check.is_only_for_worker and not self._has_worker:
            return
        name = self._new_id(check.id, folder)
        if self._has_worker and not check.is_only_for_worker:
            name = f"worker-{name}"
        optional = {"cwd": folder, "env": dict(check.env), "timeout_seconds": check.timeout_seconds}
        self.checks.append(
            {
                "id": name,
                "phase": "build",
                "execution": "worker" if self._has_worker else "runner",
                "argv": list(check.argv),
                **{key: value for key, value in optional.items() if value},
                "recovery": check.recovery,
            }
        )
        if check.is_exclusive:
            self.exclusive.append(name)

    def _add_step(self, step: StarterStep, folder: str) -> None:
        self.steps.append(
            {
                "id": self._new_id(step.id, folder),
                "argv": list(step.argv),
                **({"cwd": folder} if folder else {}),
                **({"creates": posixpath.join(folder, step.creates)} if step.creates else {}),
                "paths": [posixpath.join(folder, path.lstrip("/")) if folder else path for path in step.paths],
                "timeout_seconds": step.timeout_seconds,
            }
        )

    def _add_write_check(self) -> None:
        # An empty folder is not source, so this disturbs no other check. Some agents' rules can't allow `$(mktemp)`.
        folders = (".preflight-$$", '"${TMPDIR:-/tmp}/preflight-$$"')
        self.checks.append(
            {
                "id": "can-write",
                "phase": "build",
                "execution": "worker" if self._has_worker else "runner",
                "argv": ["sh", "-c", " && ".join(f"mkdir {folder} && rmdir {folder}" for folder in folders)],
                "recovery": "Let the builder write to the project and to the temporary folder.",
            }
        )

    def _new_id(self, name: str, folder: str) -> str:
        place = re.sub(r"[^A-Za-z0-9_]+", "-", folder).strip("-")[:30]
        wanted = candidate = f"{place}-{name}".lstrip("_-")
        number = 1
        while candidate in self._ids:
            number += 1
            candidate = f"{wanted}-{number}"
        self._ids.add(candidate)
        return candidate


# The text of the two files


def _manifest_text(drafts: _Drafts, suggestions: Sequence[Suggestion], name: str) -> str:
    if not is_yaml(name):
        checks = drafts.checks
        if not drafts.is_telling:  # JSON has no comments
            checks = [check | {"recovery": f"{check['recovery']} {_NOTHING_RECOGNISED}"} for check in checks]
        return json.dumps({"version": 2, "checks": checks}, indent=2) + "\n"
    heading = "# A worker check runs where the agent will. A runner check runs outside any sandbox.\n"
    if not drafts.is_telling:
        heading += f"# {_NOTHING_RECOGNISED}\n"
    entries = [_list_item(check) for check in drafts.checks]
    entries += [f"  # {each.why}\n{indent(_yaml([each.check]), '  # ')}" for each in suggestions]
    return f"{heading}version: 2\nchecks:\n" + "\n".join(entries)


def _settings_text(drafts: _Drafts, agent: str | None, root: Path, placeholders: Mapping[str, str]) -> str:
    role_command = load_agent(agent or AGENTS[0]).command_for_role
    roles: dict[str, Draft] = {}
    for role, phase in _ROLES.items():
        jobs = [
            Job([filled(word, placeholders) for word in check["argv"]], root / check.get("cwd", ""), timeout=0)
            for check in drafts.checks
            if (check["phase"], check["execution"]) == (phase, "worker")
        ]
        roles[role] = {"phase": phase, "command": list(role_command(root, jobs, may_edit=role == "builder"))}
    roles["builder"]["edits"] = ["."]
    if drafts.caches:
        roles["builder"]["env"] = drafts.caches
    workers = _yaml({"workers": roles})
    parts = [
        "# A worker is the command line that launches it. `preflight exec --phase build` starts the builder.\n"
        + (workers if agent else indent(workers, "# ")),
    ]
    if drafts.steps:
        parts.append(
            "# A step runs outside any sandbox, when `creates` is missing or one of its `paths` has changed.\n"
            "setup:\n" + "".join(map(_list_item, drafts.steps))
        )
    if len(drafts.exclusive) > 1:
        parts.append(
            "# These build in the same folders, so each runs alone.\n" + _yaml({"exclusive": drafts.exclusive})
        )
    return "\n".join([*parts, "# pass_env: [GH_TOKEN]  # secrets that probes and workers may see\n"])


def _list_item(draft: Draft) -> str:
    return indent(_yaml([draft]), "  ")


def _yaml(data: object) -> str:
    """Mappings as blocks, and lists of words on one line."""
    return yaml.safe_dump(data, default_flow_style=None, sort_keys=False, allow_unicode=True, width=sys.maxsize)
