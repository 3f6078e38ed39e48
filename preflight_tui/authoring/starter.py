"""`init`: a first manifest and settings, from the files that the project has. It runs and overwrites nothing."""

import os
import shutil

from preflight_tui.agents.base import agent_titles, load_agent
from preflight_tui.authoring.drafts import NOTHING_RECOGNISED, Drafts
from preflight_tui.authoring.starter_text import manifest_text, settings_text
from preflight_tui.authoring.suggestions import suggested_checks
from preflight_tui.common.bundle import RUNTIME
from preflight_tui.common.errors import UnusableError
from preflight_tui.common.files import write_atomically
from preflight_tui.common.text import listed, shown
from preflight_tui.manifest.definition import settings_beside
from preflight_tui.manifest.settings import AGENTS, Settings
from preflight_tui.manifest.syntax import is_yaml
from preflight_tui.toolchains.base import load_toolchains
from preflight_tui.verdict.run import Run
from preflight_tui.workspace.project import kept_files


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
    starters = [starter for toolchain in toolchains for starter in toolchain.detect(files)]
    # Only an agent whose starter command has a sandbox says how to open that to the network.
    is_sandboxed = bool(agent and load_agent(agent).network_fix)
    drafts = Drafts(starters, has_worker=bool(agent), is_sandboxed=is_sandboxed)
    suggestions = list(suggested_checks(root, files, "worker" if agent else "runner"))

    lines = [f"Found {each.title}{f' in {shown(each.folder)}/' if each.folder else ''}." for each in starters]
    write_atomically(root / name, manifest_text(drafts, suggestions, name).encode(), mode=0o644)
    lines.append(f"Wrote {name}: {listed([check['id'] for check in drafts.checks], 12)}.")
    if is_yaml(name):
        lines.append(f"It has more checks as comments: {listed([each.check['id'] for each in suggestions])}.")
    settings = settings_beside(name)
    if os.path.lexists(root / settings):
        lines.append(f"Kept {settings}{', so no setup step was added' if drafts.steps else ''}.")
    else:
        placeholders = {"runtime": str(RUNTIME), "workspace": str(root)}
        for values in (*(each.placeholders(None) for each in toolchains), *(each.placeholders for each in starters)):
            placeholders |= values
        write_atomically(root / settings, settings_text(drafts, agent, root, placeholders).encode(), mode=0o644)
        steps = f", and setup has {listed([step['id'] for step in drafts.steps])}" if drafts.steps else ""
        lines.append(f"Wrote {settings}: {_about_workers(agent, installed)}{steps}.")
        if agent and (note := load_agent(agent).starter_note):
            lines.append(note)
        if others := [each for each in installed if each != agent]:
            lines.append(f"Also installed: {listed(others)}. `preflight init --agent NAME` chooses.")
    if is_sandboxed:
        lines += dict.fromkeys(starter.sandbox_note for starter in starters if starter.sandbox_note)
    lines += [note for starter in starters for note in starter.notes]
    return lines if drafts.is_telling else [*lines, NOTHING_RECOGNISED]


def _about_workers(agent: str | None, installed: list[str]) -> str:
    if not agent:
        return f"no workers, as {agent_titles()} is not on PATH"
    return f"each phase's worker is {agent}{'' if agent in installed else ', which is not on PATH'}"
