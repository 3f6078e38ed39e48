"""The bundled visual task as a project of its own, and ways to spoil it."""

import re
import shutil

import psutil

from tests.support.agents import Agents
from tests.support.projects import ROOT, SETTINGS, edit, find_chromium, real_part

EXAMPLE = ROOT / "examples/visual-task"
MANIFEST = "qualification/preflight.yaml"
PLAN = "qualification/plan.yaml"
EXPORT = "qualification/design/manifest.json"
SCREENSHOT = "qualification/design/cart-empty.png"
CONTEXT = "qualification/design/cart-empty.json"
ASSET = "qualification/design/basket.svg"
PARTS = ["qualification/readable/part-0000.txt", "qualification/readable/part-0001.txt"]
FONT = "qualification/fonts/Inter.woff2"
CONFIG = "qualification/browser/config.json"
FIXTURE = "qualification/browser/fixture.cjs"
INVENTORY = "qualification/proof/inventory.json"
LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'ab' * 32}\nsize 12237\n"


def copy_example(project):
    leftovers = shutil.ignore_patterns("node_modules", "__pycache__", ".preflight")
    shutil.copytree(EXAMPLE, project.root, ignore=leftovers, dirs_exist_ok=True)
    project.output("chmod", "-R", "u=rwX,go=rX", "qualification")
    return project


def install(project):
    """The walk-through's set-up, with this repository's packages in place of `npm install`."""
    copy_example(project)
    link_playwright(project)
    _confine_chromium(project, find_chromium(whole=False))
    if isinstance(project, Agents):
        project.settle_in()
    return project


def link_playwright(project):
    """Only this package, since the source copy gets all that is in `node_modules`."""
    (project.root / "node_modules").mkdir()
    (project.root / "node_modules/playwright").symlink_to(real_part("node_modules/playwright"))


def use_whole_chromium(project):
    _confine_chromium(project, find_chromium(whole=True))


def _confine_chromium(project, real):
    """The browser on PATH resolves no name but loopback."""
    script = project.outside / "browser/chromium"
    script.parent.mkdir(exist_ok=True)
    script.write_text(f'#!/bin/sh\nexec "{real}" --host-resolver-rules="MAP * ~NOTFOUND, EXCLUDE 127.0.0.1" "$@"\n')
    script.chmod(0o755)
    project.env["PATH"] = f"{script.parent}:{project.env['PATH']}"


def edit_check(project, name, change):
    edit(project, MANIFEST, lambda manifest: change(next(c for c in manifest["checks"] if c["id"] == name)))


def set_workers(project, **workers):
    edit(project, SETTINGS, lambda settings: settings.update(workers=workers))


def pin(project, *arguments):
    outcome = project.run("pin", *arguments)
    assert outcome.code == 0, outcome


def survivors(project):
    """The live processes that were started in the project or its copy."""
    found = psutil.process_iter(["cwd", "name", "status"])
    return [
        process.info["name"]
        for process in found
        if (process.info["cwd"] or "").startswith(str(project.root)) and process.info["status"] != psutil.STATUS_ZOMBIE
    ]


def unpin(project, *prefixes):
    def drop(manifest):
        manifest["inputs"] = [entry for entry in manifest["inputs"] if not entry["path"].startswith(prefixes)]

    edit(project, MANIFEST, drop)


def follow(project, entry):
    """Run the first preflight or git command that a blocked check or gate prints, as an operator would paste it."""
    command = re.search("`((?:preflight|git) .+?)`", "\n".join(entry["next_steps"]))[1]
    project.output("sh", "-c", command)
    return command
