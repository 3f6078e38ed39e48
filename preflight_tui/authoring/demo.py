"""A small real project with one block: inside the agent if one is installed, and otherwise a broken import."""

import tempfile
from pathlib import Path

import yaml

from preflight_tui.agents.base import agent_titles, load_agent
from preflight_tui.agents.binary import installed_agents
from preflight_tui.common.errors import UnusableError
from preflight_tui.common.files import real_path
from preflight_tui.manifest.definition import settings_beside
from preflight_tui.workspace.git import GitCall

_MANIFEST_PATH = "qualification/preflight.yaml"
_MANIFEST = """\
# The Preflight demo.
version: 2
checks:
  - id: python-version
    phase: planning
    execution: runner
    argv: ["{python}", -c, "import sys; print(sys.version); assert sys.version_info >= (3, 9)"]
    recovery: Install Python 3.9 or later.
  - id: catalogue-loads
    phase: planning
    execution: runner
    argv: ["{python}", -m, shop.catalogue]
    recovery: Restore shop/catalogue.json.
  - id: tests-collect
    phase: build
    execution: runner
    argv: ["{python}", "{runtime}/autocode_preflight_unittest.py", --named, tests.test_cart]
    recovery: In shop/cart.py, change shop.price to shop.prices.
  - id: can-listen
    phase: validate
    execution: runner
    argv: ["{python}", -c, "import socket; print(socket.create_server(('127.0.0.1', 0)).getsockname())"]
    recovery: Let local programs listen on loopback.
"""
_WORKER_CHECK = """\
  - id: agent-can-listen
    phase: build
    execution: worker
    argv: ["{python}", -m, shop.server]
    recovery: The runner can listen (can-listen), so the agent's set-up is the cause. Press F to find the change.
"""
_SERVER = """\
import socket

with socket.create_server(("127.0.0.1", 0)) as server:
    print("listening on port", server.getsockname()[1])
"""

FILES = {
    ".gitignore": "__pycache__/\n",
    _MANIFEST_PATH: _MANIFEST,
    "shop/__init__.py": "",
    "shop/catalogue.json": '{"tea": 350, "mug": 900, "kettle": 2400, "tray": 1250, "spoon": 120, "tin": 480}\n',
    "shop/catalogue.py": """\
import json
import time
from pathlib import Path

CENTS = json.loads(Path(__file__).with_suffix(".json").read_text())

if __name__ == "__main__":
    for name, cents in CENTS.items():
        print(f"\\x1b[32mloaded\\x1b[0m {name:8} {cents / 100:6.2f}")
        time.sleep(0.15)  # slow enough to watch, and to pause
""",
    "shop/prices.py": "from shop.catalogue import CENTS\n\n\ndef price_of(name):\n    return CENTS[name]\n",
    "shop/cart.py": "from shop.price import price_of\n\n\ndef total(names):\n    return sum(map(price_of, names))\n",
    "tests/__init__.py": "",
    "tests/test_cart.py": """\
import unittest

from shop.cart import total


class CartTest(unittest.TestCase):
    def test_total(self):
        self.assertEqual(total(["tea", "mug"]), 1250)
""",
}


def demo_agent() -> str | None:
    return next((name for name in installed_agents() if load_agent(name).demo_env), None)


def without_agent_note() -> str:
    return (
        f"With {agent_titles()} on PATH, the demo also has a check that passes for you and is blocked inside the "
        "agent, and F finds the change that clears it. That needs no login."
    )


def write_demo(folder: Path | None, agent: str | None) -> Path:
    """A folder that already holds the demo is opened as it is."""
    folder = real_path(folder or Path(tempfile.mkdtemp(prefix="preflight-demo-"), "shop"))
    manifest = folder / _MANIFEST_PATH
    if manifest.is_file() and manifest.read_bytes().startswith(b"# The Preflight demo."):
        return folder
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UnusableError(f"{folder} is not an empty folder. Name a new one for the demo.")
    for name, content in (FILES | _with_agent(agent) if agent else FILES).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
    GitCall(folder, "init", "--quiet").output()
    return folder


def _with_agent(name: str) -> dict[str, str]:
    """The import is whole here, so that the one block is the agent's."""
    agent = load_agent(name)
    builder = {"phase": "build", "command": list(agent.starter_command), "env": dict(agent.demo_env)}
    settings = {"workers": {"builder": builder}}
    return {
        _MANIFEST_PATH: _MANIFEST.replace("In shop/cart.py, change shop.price to shop.prices.", "Mend the import.")
        + _WORKER_CHECK,
        settings_beside(_MANIFEST_PATH): "# The key is made up. A rehearsal calls no model.\n"
        + yaml.safe_dump(settings, default_flow_style=None, sort_keys=False, width=200),
        "shop/cart.py": FILES["shop/cart.py"].replace("shop.price ", "shop.prices "),
        "shop/server.py": _SERVER,
    }
