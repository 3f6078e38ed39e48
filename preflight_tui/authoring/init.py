"""`preflight init`: a starter manifest and settings. It runs nothing of the project's, and overwrites nothing."""

import json
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from textwrap import fill, indent
from typing import Any

import yaml

from preflight_tui.agents.base import Agent, Job, Spellings, agent_titles, load_agent
from preflight_tui.agents.binary import installed_agents
from preflight_tui.authoring.drafts import Drafts
from preflight_tui.authoring.suggestions import Draft, Suggestion, suggested_checks
from preflight_tui.authoring.usual import UsualCommands
from preflight_tui.common.bundle import RUNTIME
from preflight_tui.common.errors import UnusableError
from preflight_tui.common.files import write_atomically
from preflight_tui.common.status import Phase
from preflight_tui.common.text import filled, listed, shown
from preflight_tui.manifest.definition import settings_beside
from preflight_tui.manifest.parsing import is_yaml
from preflight_tui.manifest.settings import AGENTS, Settings
from preflight_tui.toolchains.base import load_toolchains
from preflight_tui.verdict.run import Run
from preflight_tui.workspace.project import kept_files

_NOTHING_RECOGNISED = "No check builds or tests this project yet, so READY says little. Add one with its test command."
_ROLES: dict[str, Phase] = {"planner": "planning", "builder": "build", "tester": "validate"}
_WIDTH = 100


def write_starter(run: Run, agent: str | None = None) -> list[str]:
    """Returns what it did, in lines for the operator. With no `agent`, it takes the first that is installed."""
    root, name = run.root, run.named_manifest or run.default_manifest() or "qualification/preflight.yaml"
    for existing in (name, run.manifest_path()):
        if existing and os.path.lexists(root / existing):
            raise UnusableError(f"{existing} already exists, and init never overwrites. Edit it, or remove it.")
    installed = installed_agents()
    agent = agent or next(iter(installed), None)
    files = [path for path in kept_files(root) if (root / path).is_file()]
    toolchains = [toolchain(run.project, Settings(), os.environ) for toolchain in load_toolchains()]
    projects = [project for toolchain in toolchains for project in toolchain.detect(files)]
    # Only an agent whose starter command has a sandbox says how to open that to the network.
    is_sandboxed = bool(agent and load_agent(agent).network_fix)
    usual = UsualCommands(root, files, toolchains, projects)
    drafts = Drafts(projects, usual, has_worker=bool(agent), is_sandboxed=is_sandboxed)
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
        roles = _roles(load_agent(agent or AGENTS[0]), drafts, usual, root, files, placeholders)
        write_atomically(root / settings, _settings_text(drafts, agent, roles).encode(), mode=0o644)
        steps = f", and setup has {listed([step['id'] for step in drafts.steps])}" if drafts.steps else ""
        lines.append(f"Wrote {settings}: {_about_workers(agent, installed)}{steps}.")
        if agent and usual.needed:
            needed = [f"`{command.typed}`" for command in usual.needed]
            lines.append(f"The builder and the tester need to run {listed(needed, len(needed))}.")
        if agent and (note := load_agent(agent).starter_note):
            lines.append(note)
        if others := [each for each in installed if each != agent]:
            lines.append(f"Also installed: {listed(others)}. `preflight init --agent NAME` chooses.")
    if is_sandboxed:
        lines += dict.fromkeys(project.sandbox_note for project in projects if project.sandbox_note)
    lines += [*(note for project in projects for note in project.notes), *drafts.notes]
    if left_out := [f"`{line}`" for line in usual.left_out]:
        lines.append(f"Left out, since they seem to publish, deploy, use sudo or run a download: {listed(left_out)}.")
    return lines if drafts.is_telling else [*lines, _NOTHING_RECOGNISED]


def _about_workers(agent: str | None, installed: list[str]) -> str:
    if not agent:
        return f"no workers, as {agent_titles()} is not on PATH"
    return f"each phase's worker is {agent}{'' if agent in installed else ', which is not on PATH'}"


def _roles(
    agent: Agent[Any],
    drafts: Drafts,
    usual: UsualCommands,
    root: Path,
    files: Sequence[str],
    placeholders: Mapping[str, str],
) -> dict[str, Draft]:
    """An instruction file that Git ignores is not needed, since a new worktree would lack it."""
    instructions = [name for name in agent.instruction_files(root) if name in files]
    roles: dict[str, Draft] = {}
    for name, phase in _ROLES.items():
        jobs = [
            Job([filled(word, placeholders) for word in check["argv"]], root / check.get("cwd", ""), timeout=0)
            for check in drafts.checks
            if (check["phase"], check["execution"]) == (phase, "worker")
        ]
        may_edit, runs_tests = name == "builder", name != "planner"
        spellings = usual.spellings if runs_tests else Spellings()
        needs = {"commands": [each.typed for each in usual.needed if runs_tests], "instructions": instructions}
        role = {
            "phase": phase,
            "command": list(agent.command_for_role(root, jobs, spellings, may_edit=may_edit)),
            "edits": ["."] if may_edit else [],
            "env": drafts.caches if runs_tests else {},
            "needs": {key: value for key, value in needs.items() if value},
        }
        roles[name] = {key: value for key, value in role.items() if value}
    return roles


# The text of the two files


def _manifest_text(drafts: Drafts, suggestions: Sequence[Suggestion], name: str) -> str:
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


def _settings_text(drafts: Drafts, agent: str | None, roles: Mapping[str, Draft]) -> str:
    heading = "# A worker is the command line that launches it. `preflight exec --phase build` starts the builder.\n"
    if agent and (note := load_agent(agent).starter_note):
        heading += indent(fill(note, _WIDTH), "# ") + "\n"
    workers = _yaml({"workers": roles}, _RoleDumper)
    parts = [heading + (workers if agent else indent(workers, "# "))]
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


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        """`fix` can't edit what an alias shares."""
        return True


class _RoleDumper(_Dumper):
    def represent_sequence(self, tag: str, sequence: Any, flow_style: bool | None = None) -> yaml.SequenceNode:
        """A long command gets a line for each word, so that its rules can be read."""
        return super().represent_sequence(tag, sequence, flow_style=len(", ".join(sequence)) <= _WIDTH)


def _yaml(data: object, dumper: type[_Dumper] = _Dumper) -> str:
    """Mappings as blocks, and lists of words on one line."""
    return yaml.dump(
        data, Dumper=dumper, default_flow_style=None, sort_keys=False, allow_unicode=True, width=sys.maxsize
    )
