import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

RUNTIME = Path(__file__).parents[2] / "runtime"


class Scratch:
    """A project folder in which the real helpers run."""

    def __init__(self, root):
        self.root = root
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}

    def write(self, name, content=""):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
        return path

    def run(self, helper, *args, runtime=RUNTIME, **env):
        python = os.environ.get("HELPER_PYTHON", sys.executable)  # To try the helpers on another version.
        return subprocess.run(
            [python, runtime / f"autocode_preflight_{helper}.py", *args],
            cwd=self.root,
            env={**self.env, **env},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            check=False,
        )


@pytest.fixture
def scratch(tmp_path):
    root = tmp_path.resolve() / "my project"
    root.mkdir()
    return Scratch(root)
