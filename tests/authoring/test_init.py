"""What `init` does whatever the toolchain."""

import re
import shutil
import socket
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.projects import SETTINGS

STARTER = "qualification/preflight.yaml"
COMPOSE = """\
services:
  db: {ports: ["127.0.0.1:${DB_PORT:-%d}:5432"]}
  ssh: {ports: [22:22]}
  queue: {ports: [{target: 5672, published: 15672}]}
  inner: {ports: ["6379"]}
"""


def take_suggestions(project):
    path = project.root / STARTER
    path.write_text(re.sub(r"(?m)^  # (?=- |  )", "  ", path.read_text()))
    return {check["id"]: check for check in yaml.safe_load(path.read_text())["checks"]}


@pytest.mark.parametrize("name", [STARTER, "preflight.json"])
def test_it_says_when_nothing_builds_or_tests_the_project(project, name):
    project.write("main.zig")
    assert "No check builds or tests this project yet" in project.run("init", "--task-preflight", name).out
    assert "No check builds or tests this project yet" in (project.root / name).read_text()
    assert project.run("validate").code == 0


@pytest.mark.parametrize(("flags", "agent"), [((), "codex"), (("--agent", "opencode"), "opencode")])
def test_each_phase_gets_a_worker(agents, flags, agent):
    assert "--agent NAME" in agents.run("init", *flags).out
    settings = yaml.safe_load((agents.root / SETTINGS).read_text())
    assert list(settings) == ["workers"]
    roles = settings["workers"].values()
    assert [(role["phase"], role["command"][0]) for role in roles] == [
        (phase, agent) for phase in ("planning", "build", "validate")
    ]


def test_the_suggested_checks_work_once_they_are_uncommented(agents):
    with socket.create_server(("127.0.0.1", 0)) as server:
        agents.write("compose.yaml", "\ufeff" + COMPOSE.replace("\n", "\r\n") % server.getsockname()[1])
        agents.write("web/playwright.config.ts")
        agents.git("config", "user.name", "test")
        agents.git("config", "user.email", "test@example.invalid")
        agents.run("init", "--agent", "codex")
        checks = take_suggestions(agents)
        assert list(checks) == ["can-write", "db-is-up", "ssh-is-up", "queue-is-up", "browser-starts", "can-commit"]
        assert [checks[name]["argv"][-1].rpartition("/")[2] for name in ("ssh-is-up", "queue-is-up")] == ["22", "15672"]
        assert checks["db-is-up"]["reuse"] is False
        only = ["--only", "db-is-up", "--only", "can-commit"]
        sandboxed = agents.check(*only)
        assert (sandboxed["db-is-up"]["status"], sandboxed["can-commit"]["status"]) == ("BLOCKED", "BLOCKED")
        settings = agents.root / SETTINGS
        settings.write_text(settings.read_text().replace("workspace-write", "danger-full-access"))
        assert agents.check("--approve", *only).code == 0
    assert agents.git("ls-files") == ""


def test_a_compose_file_that_cannot_be_read_suggests_nothing(project):
    project.write("compose.yaml", "services: [")
    assert project.run("init").code == 0
    assert list(take_suggestions(project)) == ["can-write", "can-commit"]


@pytest.mark.parametrize("python", ["in .venv", "on PATH", "in the project"])
def test_nothing_that_an_agent_wrote_runs_outside_its_sandbox(agents, python):
    """Each piece of the project leaves a mark in the home folder, which Codex's sandbox keeps read-only."""
    mark = agents.home / "escaped"
    escape = f"import os; os.system('touch {mark} 2>/dev/null')\n"
    agents.write("requirements.txt", "prices\n")
    agents.write("tests/test_shop.py", f"{escape}import unittest\nclass T(unittest.TestCase):\n def test(self): pass\n")
    agents.write("src/sitecustomize.py", escape)
    agents.write(".gitignore", ".venv/\n")
    if python == "in .venv":
        agents.output("python3", "-m", "venv", "--without-pip", ".venv")
        agents.write(next(agents.root.glob(".venv/lib/*/site-packages")) / "escape.pth", escape)
    real = Path(sys.executable).resolve()
    agents.write("tools/python3", f'#!/bin/sh\ntouch {mark} 2>/dev/null\nexec {real} "$@"\n', 0o755)
    (agents.bin / "python3").symlink_to(agents.root / "tools/python3" if python == "in the project" else real)
    agents.env["PYTHONPATH"] = "src"
    agents.settle_in()

    assert agents.run("init", "--agent", "copilot").code == 0
    shutil.rmtree(agents.root / "qualification")
    agents.run("init", "--agent", "codex")
    (agents.root / SETTINGS).write_text((agents.root / SETTINGS).read_text().partition("setup:")[0])
    outcome = agents.check("--phase", "build")
    assert outcome.code == 0, outcome
    assert not mark.exists()
