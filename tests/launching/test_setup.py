"""Setup steps around launches: a new worktree, a running agent, and files that an agent may have edited."""

import json
import shutil

import pytest

from preflight_tui.live.project import OpenProject
from tests.support.live import opened, row, settles
from tests.support.projects import EXEC, check, real_part, wait_for
from tests.support.setup_steps import configure, entry, runs, step

EDITED = "lock changed since an agent was launched here"


@pytest.fixture
def edited(project):
    """A project where an agent has changed the step's lock file, and has ended."""
    configure(project, step(project))
    assert project.run(*EXEC, "--", "sh", "-c", "echo 2 > lock").code == 0
    return project


def launch_states(project):
    return [launch["status"] for launch in project.launches()]


@pytest.mark.real_parts
def test_a_new_worktree_goes_from_nothing_to_a_launch_in_one_command(project):
    project.env["PATH"] = f"{real_part('node_modules/.bin')}:{project.env['PATH']}"
    project.write(".gitignore", "node_modules\n")
    project.write("package.json", json.dumps({"name": "shop", "dependencies": {"agent": "file:agent"}}))
    project.write("agent/package.json", json.dumps({"name": "agent", "version": "1.0.0", "bin": "index.js"}))
    project.write("agent/index.js", "#!/usr/bin/env node\nconsole.log('at work')\n", mode=0o755)
    install = ["pnpm", "install", "--offline"]
    project.output(*install, "--lockfile-only")
    packages = {"id": "packages", "argv": [*install, "--frozen-lockfile"], "creates": "node_modules"}
    project.manifest(check("imports", "node", "-e", "require('agent')"))
    project.settings(
        setup=[packages | {"paths": ["pnpm-lock.yaml", "package.json"]}],
        workers={"builder": {"phase": "build", "command": ["node_modules/.bin/agent"]}},
    )
    project.run("approve")
    project.commit()
    tree = project.worktree("tree")
    launched = tree.run(*EXEC)
    assert (launched.code, launched.out) == (0, "at work\n"), launched
    assert not tree.git("status", "--porcelain")
    assert not (project.root / "node_modules/agent").exists()


@pytest.mark.slow
def test_no_step_runs_while_an_agent_does_even_for_the_operator(project):
    configure(project, step(project))
    agent = project.start(*EXEC, "--", "sh", "-c", "echo $$; exec sleep 600")
    pid = int(agent.stdout.readline())
    assert project.run(*EXEC, "--", "true").code == 0  # a step that is done stands in nobody's way
    shutil.rmtree(project.root / "deps")
    assert f"is running in this checkout as process {pid}" in entry(project.check())["reason"]
    assert runs(project) == ["packages"]
    agent.kill()
    project.finish(agent)
    assert (project.run(*EXEC, "--", "true").code, runs(project)) == (0, ["packages"] * 2)


@pytest.mark.slow
def test_exec_and_fix_name_edited_files_until_the_operator_checks(edited):
    for _ in range(2):
        refused = edited.run(*EXEC, "--", "true")
        assert (refused.code, EDITED in refused.err, runs(edited)) == (125, True, ["packages"])
        edited.run("clean")
    fixed = edited.run("fix", "--yes")
    assert (fixed.code, EDITED in fixed.out, runs(edited)) == (1, True, ["packages"])
    assert (edited.check().code, runs(edited)) == (0, ["packages"] * 2)
    assert edited.run(*EXEC, "--", "true").code == 0


@pytest.mark.slow
def test_a_held_launch_does_not_run_the_step_when_it_retries_but_resume_does(edited):
    held = edited.start(*EXEC, "--wait", "--", "true")
    wait_for(lambda: "held" in launch_states(edited))
    attempt = edited.status().report["attempt"]
    edited.settings(setup=[step(edited)], jobs=1)
    edited.run("approve")
    wait_for(lambda: edited.status().report["attempt"] > attempt and "held" in launch_states(edited))
    assert runs(edited) == ["packages"]
    assert edited.run("resume").code == 0
    assert (edited.finish(held).code, runs(edited)) == (0, ["packages"] * 2)


@pytest.mark.slow
def test_the_console_runs_it_neither_on_opening_nor_by_auto_rerun_but_on_r(edited):
    with opened(edited, before=OpenProject.enable_automatic_checks) as shop:
        settles(shop, "BLOCKED", 2)
        shop.toggle_auto_rerun()
        edited.write("lock", "333")
        settles(shop, "BLOCKED", 3)
        assert (row(shop, "packages").reason, runs(edited)) == (EDITED, ["packages"])
        shop.toggle_auto_rerun()
        shop.resume()
        settles(shop, "READY", 4)


def test_a_step_that_is_newer_than_the_launch_does_not_run_edited_files_either(project):
    configure(project)
    assert project.run(*EXEC, "--", "sh", "-c", "echo 2 > lock").code == 0
    project.settings(setup=[step(project)])
    project.run("approve")
    assert (EDITED in project.run(*EXEC, "--", "true").err, runs(project)) == (True, [])
