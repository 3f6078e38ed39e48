"""import-linter holds who may import an agent or a toolchain. This holds who may name one."""

import re

import pytest

from preflight_tui.manifest.settings import AGENTS
from preflight_tui.toolchains.base import TOOLCHAINS
from tests.support.projects import ROOT

PACKAGE = ROOT / "preflight_tui"
TOOL_WORDS = r"\{python\}|\"python\"|PYTHON[A-Z]+|venv|site-packages|pytest|\bpip\b|node_modules|\bnpm\b|package\.json"
MAY_NAME_A_TOOL = {
    "authoring/demo.py",  # the demo is a project like any other
    "workspace/packages.py",  # it keeps its files under names that every test runner skips
    "process/supervisor.py",  # it starts Preflight's own interpreter
    "manifest/settings.py",  # `python` is a key of the file
    "manifest/yaml_syntax.py",  # and `{python}` is part of its syntax
}


def files_with(pattern, flags=0):
    found = (path for path in PACKAGE.rglob("*.py") if re.search(pattern, path.read_text(), flags))
    return {str(path.relative_to(PACKAGE)) for path in found}


@pytest.mark.parametrize("agent", AGENTS)
def test_only_its_own_package_and_the_settings_name_an_agent(agent):
    """One agent may read another's files, so its package may have a path such as `.NAME/settings.json`."""
    others = tuple(f"agents/{name}/" for name in AGENTS)
    found = {name for name in files_with(agent, re.IGNORECASE) if not name.startswith(others)}
    found |= files_with(rf"(?<!\.){agent}|{agent}(?!/)", re.IGNORECASE)
    assert {name for name in found if not name.startswith(f"agents/{agent}/")} == {"manifest/settings.py"}


def test_only_the_toolchains_name_their_tools():
    own = ("agents/", *(f"toolchains/{name}" for name in TOOLCHAINS))  # the agents are npm packages themselves
    assert {name for name in files_with(TOOL_WORDS) if not name.startswith(own)} == {
        *MAY_NAME_A_TOOL,
        "toolchains/base.py",
    }
