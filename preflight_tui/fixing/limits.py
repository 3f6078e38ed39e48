"""What a fix never opens, whoever suggests it."""

from collections.abc import Mapping
from pathlib import Path

from preflight_tui.advice.grant import Grant
from preflight_tui.agents.base import load_agent
from preflight_tui.common.files import real_path
from preflight_tui.manifest.settings import AGENTS
from preflight_tui.verdict.run import Run

_CREDENTIALS = frozenset(
    {".ssh", ".gnupg", ".aws", ".azure", ".gcloud", ".kube", ".docker", ".netrc", ".git-credentials", ".password-store"}
)


def is_within_limits(grant: Grant, run: Run, environment: Mapping[str, str]) -> bool:
    return all(_may_open(path, run, environment) for path in grant.opens)


def _may_open(path: Path, run: Run, environment: Mapping[str, str]) -> bool:
    real, state = real_path(path), run.state_dir
    home = real_path(Path(environment.get("HOME") or Path.home()))
    if home.is_relative_to(real) or state.is_relative_to(real) or real.is_relative_to(state):
        return False
    repository = run.project.repository
    if real in (repository.git_dir, repository.common_dir):
        return True
    # Through a symlink, a path in the project could lead to anything, such as a tool's real home.
    if not real.is_relative_to(repository.top):
        return False
    barred = {*_CREDENTIALS, *(name for agent in AGENTS for name in load_agent(agent).own_names)}
    return barred.isdisjoint([path.name, *real.relative_to(repository.top).parts])
