import json
import os
import re
import shlex
import subprocess
from contextlib import closing, contextmanager

import yaml

from preflight_tui.agents.base import Invocation, load_agent
from preflight_tui.agents.roles import read_worker
from preflight_tui.manifest.settings import Role
from preflight_tui.process.supervisor import Supervisor
from preflight_tui.verdict.run import find_run
from tests.support.projects import SETTINGS, check, edit, shell

BIND = "import socket; socket.socket().bind(('127.0.0.1', 0))"
PRINT_ENVIRONMENT = "import json, os; print(json.dumps(dict(os.environ)))"
NETWORK = "-c sandbox_workspace_write.network_access=true"


def in_worker(name, script, **fields):
    return shell(name, script, execution="worker", **fields)


def python_in_worker(name, code, **fields):
    return check(name, "{python}", "-c", code, execution="worker", **fields)


def role(line, **fields):
    return {"phase": "build", "command": shlex.split(line)} | fields


def check_with(project, line, *arguments, env=None, **fields):
    """Approve and check, with this command line as the only worker."""
    project.settings(workers={"builder": role(line, **fields)})
    return project.check("--approve", *arguments, env=env)


def check_with_helper(project, line, *arguments, **fields):
    return check_with(project, line, *arguments, probe="helper", **fields)


def prober(project, line, folder=None, env=None, **fields):
    run = find_run(folder or project.root, None, project.state)
    worker = read_worker("builder", Role(phase="build", command=(command := shlex.split(line)), **fields))
    run.store.folder.mkdir(parents=True, exist_ok=True)
    invocation = Invocation(worker, command, run.project, run.store.folder, project.env | (env or {}))
    return load_agent(worker.provider).prober(invocation)


def helper(project, line, folder=None, env=None):
    return prober(project, line, folder, env, probe="helper")


@contextmanager
def supervising(project):
    lock = os.open(project.outside, os.O_RDONLY)
    try:
        with closing(Supervisor(lock, bool)) as supervisor:
            yield supervisor
    finally:
        os.close(lock)


LAUNCHES = {
    "codex": "codex exec --sandbox workspace-write --dangerously-bypass-hook-trust",
    "opencode": "opencode run --auto",
    "claude": "claude -p --permission-mode acceptEdits --allowedTools Bash --",
    "gemini": "gemini --yolo --model gemini-2.5-pro -p",
    "copilot": "copilot --allow-tool shell --allow-tool write --trust-folder -p",
}
"""For each agent, a launch that may run any command, edit files and use the project's hooks."""


def log_in(project, agent):
    """Give the agent the endpoint that stands for the user's provider, and a made-up key."""
    project.settle_in()
    project.env.pop("OPENCODE_PURE")
    project.env["SHELL"] = "/bin/bash"
    if agent in ("claude", "gemini", "copilot"):
        getattr(project, f"{agent}_config")()


def run_once(project, line):
    """Launch an agent without Preflight, so that it stores a session."""
    with project.endpoint.playing(iter(())):
        options = {"cwd": project.root, "env": project.env, "stdin": subprocess.DEVNULL, "capture_output": True}
        subprocess.run([*project.prefix, *shlex.split(line), "Rest."], check=True, timeout=200, **options)


def builder(project):
    return yaml.safe_load((project.root / SETTINGS).read_text())["workers"]["builder"]


def edit_builder(project, change):
    edit(project, SETTINGS, lambda settings: change(settings["workers"]["builder"]), yaml.safe_dump)


def drop_the_builders_caches(project):
    edit_builder(project, lambda role: role.pop("env"))


def follow_advice(project, advice):
    """Change the builder as the advice says, word for word."""
    if env := re.search(r"`env: (.*?)`", advice):
        edit_builder(project, lambda role: role.update(env=json.loads(env[1])))
    if option := re.search(r"Add `(-c .*?)`", advice):
        edit_builder(project, lambda role: role["command"].extend(option[1].split()))


def worker(line, *, added=(), **fields):
    command = [*shlex.split(line), *added]
    return read_worker("builder", Role(phase="build", command=command, **fields), added=added)
