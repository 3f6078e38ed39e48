"""`init`: a first manifest and settings, from what the project visibly uses."""

import json
import os
import shutil
from collections.abc import Iterator

from preflight_tui.common.errors import UnusableError
from preflight_tui.common.files import write_atomically
from preflight_tui.common.record import Record
from preflight_tui.manifest.definition import settings_beside
from preflight_tui.manifest.settings import Settings
from preflight_tui.manifest.syntax import is_yaml
from preflight_tui.observe.run import Run
from preflight_tui.providers.table import AGENTS, agent_titles, load_provider
from preflight_tui.toolchains.table import load_toolchains
from preflight_tui.workspace.project import Project
from preflight_tui.workspace.repository import kept_files


class Draft(Record):
    id: str
    phase: str
    execution: str
    argv: list[str]
    recovery: str


def write_starter(run: Run) -> list[str]:
    """Returns what it did, in lines for the operator."""
    root, name = run.root, run.named_manifest or run.default_manifest() or "qualification/preflight.yaml"
    for existing in (name, run.manifest_path()):
        if existing and os.path.lexists(root / existing):
            raise UnusableError(f"{existing} already exists, and init never overwrites. Edit it, or remove it.")
    agents = [agent for agent in AGENTS if shutil.which(agent)]
    drafts = list(_drafts(run.project, has_worker=bool(agents)))
    write_atomically(root / name, _manifest(drafts, name).encode(), mode=0o644)
    done = [f"Wrote {name}: {', '.join(draft.id for draft in drafts)}."]
    settings = settings_beside(name)
    if os.path.lexists(root / settings):
        return [*done, f"Kept {settings}."]
    write_atomically(root / settings, _settings(agents).encode(), mode=0o644)
    found = f"the builder is {agents[0]}" if agents else f"no workers, as {agent_titles()} is not on PATH"
    return [*done, f"Wrote {settings}: {found}."]


def _drafts(project: Project, *, has_worker: bool) -> Iterator[Draft]:
    files = kept_files(project.root)
    toolchains = (toolchain(project, Settings(), os.environ) for toolchain in load_toolchains())
    for check in (
        check for toolchain in toolchains for starter in toolchain.starters(files) for check in starter.checks
    ):
        draft = Draft(check.id, "planning" if has_worker else "build", "runner", check.argv, check.recovery)
        yield draft
        if has_worker:
            recovery = f"If {draft.id} is blocked too, fix that first. Otherwise the worker's set-up is the cause."
            yield draft.but(id=f"worker-{draft.id}", phase="build", execution="worker", recovery=recovery)
    # An empty folder is not source, so this disturbs no other check.
    script = 'mkdir .preflight-$$ && rmdir .preflight-$$ && rm "$(mktemp)"'
    recovery = "Let the builder write to the project and to the temporary folder."
    yield Draft("can-write", "build", "worker" if has_worker else "runner", ["sh", "-c", script], recovery)


def _manifest(drafts: list[Draft], name: str) -> str:
    if not is_yaml(name):
        return json.dumps({"version": 2, "checks": [draft.data() for draft in drafts]}, indent=2) + "\n"
    checks = (
        f"  - id: {draft.id}\n    phase: {draft.phase}\n    execution: {draft.execution}\n"
        f"    argv: {json.dumps(draft.argv)}\n    recovery: {draft.recovery}\n"
        for draft in drafts
    )
    return (
        "# A runner check runs outside any sandbox. A worker check runs where the agent will.\n"
        "version: 2\nchecks:\n" + "\n".join(checks)
    )


def _settings(agents: list[str]) -> str:
    lines = ["# A worker is the command line that launches it. `preflight exec --phase build` starts this one."]
    lines.append("workers:" if agents else "# workers:")
    for index, agent in enumerate(agents or AGENTS[:1]):
        role = ["builder:", "  phase: build", f"  command: [{', '.join(load_provider(agent).starter_command)}]"]
        lines += [f"  {line}" if agents and not index else f"#  {line}" for line in role]
    return "\n".join([*lines, "# pass_env: [GH_TOKEN]  # secrets that probes and workers may see", ""])
