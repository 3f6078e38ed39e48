"""What `init` does whatever the toolchain."""

import re
import socket

import pytest
import yaml

from tests.agents import agents  # noqa: F401
from tests.support import SETTINGS
from tests.toolchains.python_projects import write_pip_project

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
def test_each_phase_gets_a_worker(agents, flags, agent):  # noqa: F811
    assert "--agent NAME" in agents.run("init", *flags).out
    settings = yaml.safe_load((agents.root / SETTINGS).read_text())
    assert settings["record"] is True
    roles = settings["workers"].values()
    assert [(role["phase"], role["command"][0]) for role in roles] == [
        (phase, agent) for phase in ("planning", "build", "validate")
    ]


def test_the_suggested_checks_work_once_they_are_uncommented(agents):  # noqa: F811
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


def test_opencode_is_ready_with_the_one_line_that_init_gives(agents):  # noqa: F811
    write_pip_project(agents)
    line = re.search("Put this in opencode.json: (.*)", agents.run("init", "--agent", "opencode").out)[1]
    agents.write("opencode.json", line)
    outcome = agents.check("--approve")
    assert outcome.code == 0, outcome
    assert [probe["status"] for probe in outcome["worker-tests-collect"]["probes"]] == ["READY", "READY"]
