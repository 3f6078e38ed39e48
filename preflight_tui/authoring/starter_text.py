"""The text of the files that `init` writes."""

import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from textwrap import indent

import yaml

from preflight_tui.agents.base import Job, load_agent
from preflight_tui.authoring.drafts import NOTHING_RECOGNISED, Draft, Drafts
from preflight_tui.authoring.suggestions import Suggestion
from preflight_tui.common.status import Phase
from preflight_tui.common.text import filled
from preflight_tui.manifest.settings import AGENTS
from preflight_tui.manifest.syntax import is_yaml

_ROLES: dict[str, Phase] = {"planner": "planning", "builder": "build", "tester": "validate"}


def manifest_text(drafts: Drafts, suggestions: Sequence[Suggestion], name: str) -> str:
    if not is_yaml(name):
        checks = drafts.checks
        if not drafts.is_telling:  # JSON has no comments
            checks = [check | {"recovery": f"{check['recovery']} {NOTHING_RECOGNISED}"} for check in checks]
        return json.dumps({"version": 2, "checks": checks}, indent=2) + "\n"
    heading = "# A worker check runs where the agent will. A runner check runs outside any sandbox.\n"
    if not drafts.is_telling:
        heading += f"# {NOTHING_RECOGNISED}\n"
    entries = [_list_item(check) for check in drafts.checks]
    entries += [f"  # {each.why}\n{indent(_yaml([each.check]), '  # ')}" for each in suggestions]
    return f"{heading}version: 2\nchecks:\n" + "\n".join(entries)


def settings_text(drafts: Drafts, agent: str | None, root: Path, placeholders: Mapping[str, str]) -> str:
    provider = load_agent(agent or AGENTS[0])
    roles: dict[str, Draft] = {}
    for role, phase in _ROLES.items():
        jobs = [
            Job([filled(word, placeholders) for word in check["argv"]], root / check.get("cwd", ""), timeout=0)
            for check in drafts.checks
            if (check["phase"], check["execution"]) == (phase, "worker")
        ]
        roles[role] = {"phase": phase, "command": list(provider.role_command(root, jobs, may_edit=role == "builder"))}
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
