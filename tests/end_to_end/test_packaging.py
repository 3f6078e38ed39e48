"""What users install: the wheel, in a fresh environment outside the checkout."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.agents import agents  # noqa: F401
from tests.end_to_end.terminal import terminal
from tests.support import ROOT
from tests.visual.example import install


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Only the product comes from the wheel. Its dependencies are borrowed, since tests reach no registry."""
    folder = tmp_path_factory.mktemp("installed")
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT], check=True)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "venv"], check=True)
    pip = ["-m", "pip", "--python", folder / "venv/bin/python", "install", "--no-deps", "--no-index"]
    subprocess.run([sys.executable, *pip, *folder.glob("*.whl")], check=True)
    packages = next(folder.glob("venv/lib/*/site-packages"))
    (packages / "borrowed.pth").write_text(next(path for path in sys.path if path.endswith("site-packages")))
    return folder / "venv/bin/preflight"


def test_the_wheel_opens_the_demo(installed, project):
    with terminal(project) as console:
        console.open("demo", project.outside / "demo", program=installed)
        console.verdict_is("BLOCKED")
        console.sees("No module named 'shop.price'")


def test_every_helper_works_from_the_wheel(installed, agents):  # noqa: F811
    install(agents)

    def run(*arguments):
        return json.loads(subprocess.check_output([installed, *arguments], cwd=agents.root, env=agents.env))

    report = run("check", "--json", "--phase", "planning", "--phase", "build")
    words = {word for entry in report["checks"] for probe in entry["probes"] for word in probe["argv"]}
    helpers = {Path(word).name for word in words if word.startswith(str(installed.parent.parent))}
    assert helpers == {f"autocode_preflight_{name}" for name in ("unittest.py", "proof.py", "browser.cjs")}
    assert len(run("split", "package.json", "--encoding", "text", "--output", agents.outside / "parts")["parts"]) == 1
