"""What users install: the wheel or a Git URL, in a fresh environment outside the checkout."""

import json
import shutil
import subprocess
import sys
import venv
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.support.projects import ROOT
from tests.support.terminal import terminal
from tests.support.visual_task import install


def pip_install(*arguments, python=sys.executable):
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run([sys.executable, "-m", "pip", "--python", python, "install", *offline, *arguments], check=True)


def borrow(requirements, packages):
    """Tests reach no registry, so link to what is declared, and to nothing else."""
    for requirement in map(Requirement, requirements or ()):
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            distribution = metadata.distribution(requirement.name)
            for name in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
                if not (packages / name).exists():
                    (packages / name).symlink_to(distribution.locate_file(name))
            borrow(distribution.requires, packages)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT], check=True)
    venv.create(folder / "venv", symlinks=True)
    pip_install(*folder.glob("*.whl"), python=folder / "venv/bin/python")
    packages = next(folder.glob("venv/lib/*/site-packages"))
    borrow(metadata.Distribution.at(next(packages.glob("preflight_tui-*"))).requires, packages)
    return folder / "venv/bin/preflight"


@pytest.mark.real_parts  # pip asks rustc for its version, where there is one
def test_a_git_url_installs_what_the_wheel_does(installed, project):
    for name in ("preflight_tui", "runtime"):
        shutil.copytree(ROOT / name, project.root / name)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, project.root)
    project.commit()
    pip_install("--no-compile", "--target", project.outside / "packages", f"git+{project.root.as_uri()}")

    def files(package):
        paths = (path for path in package.rglob("*") if path.is_file() and path.suffix != ".pyc")
        return {path.relative_to(package): path.read_bytes() for path in paths}

    from_wheel = files(next(installed.parent.parent.glob("lib/*/site-packages/preflight_tui")))
    assert Path("runtime/copy_guard.py") in from_wheel
    assert files(project.outside / "packages/preflight_tui") == from_wheel


@pytest.mark.real_parts
def test_the_wheel_opens_the_demo(installed, project):
    with terminal(project) as console:
        console.open("demo", project.outside / "demo", program=installed)
        console.verdict_is("BLOCKED")
        console.sees("No module named 'shop.price'")


def test_every_helper_works_from_the_wheel(installed, agents):
    install(agents)

    def run(*arguments):
        return json.loads(agents.output(installed, *arguments))

    report = run("check", "--json", "--phase", "planning", "--phase", "build")
    words = {word for entry in report["checks"] for probe in entry["probes"] for word in probe["argv"]}
    helpers = {Path(word).name for word in words if word.startswith(str(installed.parent.parent))}
    assert helpers == {f"autocode_preflight_{name}" for name in ("unittest.py", "proof.py", "browser.cjs")}
    assert len(run("split", "package.json", "--encoding", "text", "--output", agents.outside / "parts")["parts"]) == 1
