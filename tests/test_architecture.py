"""The rules of docs/architecture.md that import-linter can't hold."""

import ast
import re
import tomllib

import pytest

from preflight_tui.common.blockers import Kind
from preflight_tui.manifest.settings import AGENTS
from preflight_tui.toolchains.base import TOOLCHAINS
from tests.support.projects import ROOT

PACKAGE = ROOT / "preflight_tui"
TOOL_WORDS = r"\{python\}|\"python\"|PYTHON[A-Z]+|venv|site-packages|pytest|\bpip\b|node_modules|\bnpm\b|package\.json"
MAY_NAME_A_TOOL = {
    "authoring/demo.py",  # the demo is a project like any other
    "authoring/instructions.py",  # it takes no word after a package manager for a subcommand that tests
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
    """One agent may read another's files, so its package may have a path such as `.NAME` or `NAME.md`."""
    others = tuple(f"agents/{name}/" for name in AGENTS)
    found = {name for name in files_with(agent, re.IGNORECASE) if not name.startswith(others)}
    found |= files_with(rf"(?<!\.){agent}(?!\.md)", re.IGNORECASE)
    assert {name for name in found if not name.startswith(f"agents/{agent}/")} == {"manifest/settings.py"}


def test_only_the_toolchains_name_their_tools():
    own = ("agents/", *(f"toolchains/{name}" for name in TOOLCHAINS))  # the agents are npm packages themselves
    assert {name for name in files_with(TOOL_WORDS) if not name.startswith(own)} == {
        *MAY_NAME_A_TOOL,
        "toolchains/base.py",
    }


def test_the_import_contracts_cover_every_agent_and_toolchain():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    agents = {f"preflight_tui.agents.{name}" for name in AGENTS}
    toolchains = {f"preflight_tui.toolchains.{name}" for name in TOOLCHAINS}
    assert agents in [set(contract.get("containers", ())) for contract in contracts]
    assert agents | toolchains in [set(contract.get("protected_modules", ())) for contract in contracts]


def test_every_blocker_is_given_a_kind():
    """The field has a default only so that a record from before 0.4.0 opens."""
    calls = [
        (path.name, node)
        for path in PACKAGE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "Blocker"
    ]
    assert calls
    assert [(name, call.lineno) for name, call in calls if not call.args] == []


@pytest.mark.parametrize("kind", sorted(set(Kind) - {Kind.UNKNOWN}))
def test_every_kind_is_in_use(kind):
    assert files_with(rf"\bKind\.{kind.name}\b") - {"common/blockers.py"}
