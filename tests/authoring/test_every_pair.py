"""`init` and then `check`, for every agent with every toolchain."""

import json
import re

import pytest
import yaml

from preflight_tui.manifest.settings import AGENTS
from preflight_tui.toolchains.base import TOOLCHAINS
from tests.support import node_projects, python_projects
from tests.toolchains import test_c, test_go, test_jvm, test_rust


def with_node(project, manager="npm", folder="."):
    archive = "file:" + ("" if folder == "." else "../") + node_projects.pack(project, "prices", {"index.js": ""})
    fields = {"dependencies": {"prices": archive}, "scripts": {"test": "node --test"}}
    node_projects.write_package(project, folder, "shop", **fields)
    project.write(f"{folder}/.gitignore", "node_modules/\n.pnp.*\n.yarn/\n")
    project.write(f"{folder}/test/shop.test.js", 'require("prices");\n')
    project.output("sh", "-c", f"cd {folder} && {manager} install")


def with_node_workspace(project, folder):
    """Its checks are lines of shell: a loop, and a list with a variable and a wildcard."""
    node_projects.write_package(project, folder, "all", workspaces=["packages/*"])
    project.write(f"{folder}/.gitignore", "node_modules/\n")
    for name, script in {"a": "node --test", "b": "node --test", "c": "TZ=UTC node --test test/*.js"}.items():
        node_projects.write_package(project, f"{folder}/packages/{name}", name, scripts={"test": script})
        project.write(f"{folder}/packages/{name}/test/it.js")


def with_rust(project):
    test_rust.with_rust(project, {"Cargo.toml": test_rust.package("shop"), "src/lib.rs": ""})
    project.output("cargo", "generate-lockfile")


def with_go(project):
    project.write_all({"go.mod": test_go.module("shop"), "shop.go": "package shop\n"})


def with_maven(project):
    """A project with no source needs no plug-in, and so no download."""
    files = {"pom.xml": test_jvm.pom("shop", "<packaging>pom</packaging>"), ".gitignore": "target/\n"}
    test_jvm.with_java(project, files)
    (project.home / ".m2/repository").mkdir(parents=True)  # as any earlier use of Maven leaves it


PROJECTS = {
    "python": python_projects.write_pip_project,
    "node": with_node,
    "rust": with_rust,
    "go": with_go,
    "c": lambda project: project.write_all(test_c.SOURCES | test_c.MAKE),
    "jvm": with_maven,
}


def init_and_check(project, agent):
    """Returns the ids of the build phase's checks. Each is the worker's, and READY in both places."""
    project.settle_in()
    if agent in ("claude", "gemini", "copilot"):
        getattr(project, f"{agent}_config")()
    said = project.run("init", "--agent", agent).out
    if agent == "opencode":
        project.opencode_config(**json.loads(re.search("Put this in opencode.json: (.*)", said)[1]))
    checks = yaml.safe_load((project.root / "qualification/preflight.yaml").read_text())["checks"]
    assert {check["execution"] for check in checks} == {"worker"}
    checks = [check for check in checks if check["phase"] == "build"]
    outcome = project.check("--phase", "build")
    assert outcome.code == 0, project.run("status").out
    for check in checks:
        assert [probe["status"] for probe in outcome[check["id"]]["probes"]] == ["READY", "READY"]
    return {check["id"] for check in checks}


@pytest.mark.parametrize("toolchain", TOOLCHAINS)
@pytest.mark.parametrize("agent", AGENTS)
def test_what_init_writes_is_ready(agents, agent, toolchain):
    if toolchain == "node":
        node_projects.equip(agents, "npm")
    PROJECTS[toolchain](agents)
    assert any(name.startswith("worker-") for name in init_and_check(agents, agent))


@pytest.mark.parametrize("agent", AGENTS)
def test_so_it_is_with_the_other_tools_in_subfolders(agents, agent):
    (wheels := agents.outside / "wheels").mkdir()
    python_projects.build_wheels(wheels)
    python_projects.equip(agents, wheels)
    python_projects.write_project(agents, "uv", wheels, "api")
    node_projects.equip(agents, "pnpm")
    with_node(agents, "pnpm", "web")
    with_node(agents, "yarn", "desk")
    with_node_workspace(agents, "apps")
    agents.write("native/CMakeLists.txt", "cmake_minimum_required(VERSION 3.13)\nproject(shop NONE)\n")
    assert init_and_check(agents, agent) >= {
        "worker-api-tests-collect",
        "worker-web-node-tests-load",
        "worker-desk-node-tests-load",
        "worker-apps-node-tests-load",
        "worker-apps-node-tests-load-2",
        "worker-native-cmake-builds",
    }
