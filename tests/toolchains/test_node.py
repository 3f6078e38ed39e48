"""The real npm, pnpm and Yarn, from `init` to a verdict."""

import json
import re
import shutil

import pytest

from tests.support.node_projects import TEST_FILE, equip, installed, pack, write_package, write_workspace
from tests.support.projects import check, real_part, shell
from tests.support.reports import advice, log_of, statuses

WORKSPACES = {"npm": "jest", "pnpm": "vitest", "yarn 1": "mocha", "yarn": "mocha", "yarn pnp": "node"}
WHERE_PRICES_IS = {
    "pnpm": "shop/packages/app/node_modules",
    "yarn pnp": "outside/home/.yarn/berry/cache/prices-*",
}


def node_statuses(outcome):
    return {name: status for name, status in outcome.statuses.items() if "node-" in name}


def only(project, name):
    return project.check("--only", name)[name]


def remove(folder, pattern):
    (path,) = folder.glob(pattern)
    shutil.rmtree(path) if path.is_dir() else path.unlink()


@pytest.mark.real_parts
@pytest.mark.parametrize(("manager", "runner"), WORKSPACES.items())
def test_what_init_writes_tells_a_healthy_workspace_from_a_broken_one(project, manager, runner):
    write_workspace(project, manager, runner)
    before = installed(project)
    assert project.run("init").code == 0
    outcome = project.check("--execution", "runner")
    assert node_statuses(outcome) == dict.fromkeys(["node-packages", "node-tests-load", "node-types"], "READY"), outcome
    assert installed(project) == before

    project.write(TEST_FILE, 'require("absent");\n')
    entry = only(project, "node-tests-load")
    assert entry["status"] == "BLOCKED"
    assert "absent is not installed" in advice(entry) and f"Run `{manager.split()[0]} install" in advice(entry)

    remove(project.root.parent, WHERE_PRICES_IS.get(manager, "shop/node_modules/prices"))
    entry = only(project, "node-packages")
    assert entry["status"] == "BLOCKED"
    project.output("sh", "-c", re.search(rf"Run `({manager.split()[0]} .*?)`", advice(entry))[1])
    assert only(project, "node-packages")["status"] == "READY"


@pytest.mark.real_parts
@pytest.mark.parametrize("manager", WORKSPACES)
def test_a_new_worktree_installs_its_own_packages(project, manager):
    write_workspace(project, manager, "node")
    project.run("init")
    project.commit()
    worktree = project.root / "worktrees/new"  # Node would find the main checkout's packages from here
    project.git("worktree", "add", "-q", str(worktree))
    outcome = project.check("--only", "node-packages", cwd=worktree)
    assert outcome.code == 0, outcome
    assert (worktree / (".pnp.cjs" if manager == "yarn pnp" else "node_modules")).exists()


@pytest.mark.parametrize("manager", ["npm", "pnpm", "yarn 1", "yarn pnp"])
def test_the_starter_loads_the_tests_in_a_sandbox(agents, manager):
    write_workspace(agents, manager, "mocha")
    agents.settle_in()
    agents.run("init", "--agent", "codex")
    outcome = agents.check("--only", "worker-node-packages", "--only", "worker-node-tests-load")
    assert outcome.code == 0, outcome


@pytest.mark.real_parts
def test_a_type_error_blocks(project):
    write_workspace(project, "npm", "node")
    project.write("packages/lib/total.ts", 'export const total: number = "one";\n')
    project.run("init")
    entry = only(project, "node-types")
    assert entry["status"] == "BLOCKED" and "TS2322" in log_of(entry)


@pytest.mark.real_parts
def test_npm_ci_in_the_copy_leaves_the_workspace_alone(project):
    write_workspace(project, "npm", "node")
    project.write("node_modules/prices/by-hand.js")
    before = installed(project)
    reinstall = "case $PWD in */.preflight/*) npm ci && ! test -e node_modules/prices/by-hand.js || exit;; esac"
    project.manifest(shell("in-copy", f"{reinstall}; node -e \"require('prices')\""))
    assert statuses(project.check()["in-copy"]) == ["READY", "READY"]
    assert installed(project) == before

    project.manifest(shell("in-both", "npm ci && node -e \"require('prices')\""))
    project.check("--approve")
    assert (project.root / "node_modules/prices/index.js").exists()


@pytest.mark.real_parts
def test_ignored_build_output_does_not_answer_for_the_copy(project):
    write_workspace(project, "npm", "jest")
    project.write("packages/lib/dist/built.js", "exports.built = 1;\n")
    project.write("packages/lib/dist/built.d.ts", "export const built: number;\n")
    project.write("packages/app/use.ts", 'import { built } from "lib/dist/built.js";\n')
    project.write(TEST_FILE, 'require("lib/dist/built");\nit("loads", () => {});\n')
    project.manifest(
        check("require", "node", "-e", "require('lib/dist/built')"),
        check("import", "node", "-e", "import('lib/dist/built.js')"),
        check("jest", "npx", "jest"),
        check("tsc", "npx", "tsc", "--noEmit", "--module", "nodenext", "--lib", "es5", "packages/app/use.ts"),
    )
    outcome = project.check()
    for name in ("require", "import", "jest", "tsc"):
        assert statuses(outcome[name]) == ["READY", "BLOCKED"], name
        assert "Git ignores" in advice(outcome[name]), log_of(outcome[name], "copy")


@pytest.mark.real_parts
@pytest.mark.parametrize("manager", ["pnpm 10", "pnpm", "yarn pnp"])
def test_nor_does_it_through_a_program_that_the_manager_starts(project, manager):
    write_workspace(project, manager, "mocha")
    project.write("packages/lib/dist/built.js")
    project.write(TEST_FILE, 'require("lib/dist/built");\nit("loads", () => {});\n')
    project.run("init")
    entry = only(project, "node-tests-load")
    assert statuses(entry) == ["READY", "BLOCKED"]
    assert "Git ignores" in advice(entry)


@pytest.mark.parametrize(("manager", "command"), [("npm", "npm cache add ./archives/prices.tgz"), ("yarn pnp", "yarn")])
def test_the_advice_for_a_denied_cache_works(agents, manager, command):
    write_workspace(agents, manager, "node")
    if manager == "yarn pnp":
        remove(agents.root.parent, WHERE_PRICES_IS[manager])
    agents.settle_in()
    agents.manifest(shell("fetch", command, execution="worker", copy=False))
    role = {"phase": "build", "command": ["codex", "exec", "--sandbox", "workspace-write"]}
    agents.settings(workers={"builder": role})
    env = re.search(r"`env: (.*?)`", advice(agents.check()["fetch"]))[1]
    agents.settings(workers={"builder": role | {"env": json.loads(env)}})
    assert "exit" not in agents.run("check", "--approve").out
    assert any((agents.root / ".preflight/cache").rglob("*prices*" if manager == "yarn pnp" else "content-v2"))


@pytest.mark.real_parts
def test_a_deletion_in_pnpms_store_folder_ends_reuse(project):
    write_workspace(project, "pnpm", "node")
    project.manifest(check("taxes", "pnpm", "exec", "node", "-e", "require('taxes')", cwd="packages/app"))
    assert project.check().code == 0
    assert project.status()["taxes"]["status"] == "READY"
    remove(project.root, "node_modules/.pnpm/prices@*/node_modules/prices")
    assert project.status()["taxes"]["status"] == "STALE"


@pytest.mark.real_parts
def test_next_builds_in_the_copy(project):
    equip(project, "npm")
    project.write(".gitignore", "node_modules/\n.next/\n")
    write_package(project, ".", "shop", private=True)
    project.write("package-lock.json", "{}")  # Next takes the outermost of these for the top of the project
    project.write("pages/index.js", "export default () => <p>shop</p>;\n")
    modules = real_part("node_modules")
    waiting = ["next", "react", "react-dom"]
    while waiting:
        name = waiting.pop()
        if (modules / name).is_dir() and not (project.root / "node_modules" / name).exists():
            shutil.copytree(modules / name, project.root / "node_modules" / name)
            fields = json.loads((modules / name / "package.json").read_text())
            waiting += {*fields.get("dependencies", ()), *fields.get("optionalDependencies", ())} - {"sharp"}
    argv = ["node", "node_modules/next/dist/bin/next", "build"]
    project.manifest(check("build", *argv, env={"NEXT_TELEMETRY_DISABLED": "1"}, timeout_seconds=600))
    entry = project.check()["build"]
    assert statuses(entry) == ["READY", "READY"], log_of(entry, "copy")


def test_advice_names_the_manager_of_the_folder_where_a_check_starts(project):
    project.write(".gitignore", "node_modules/\n")
    write_package(project, "web", "web", packageManager="pnpm@12.30.1", devDependencies={"bundle-it": "1"})
    project.write("web/node_modules/.bin/lint-it")
    project.manifest(check("absent", "bundle-it", cwd="web"), check("not-on-path", "lint-it", cwd="web"))
    outcome = project.check()
    assert "Run `pnpm install` in web." in advice(outcome["absent"])
    assert "`pnpm exec lint-it`" in advice(outcome["not-on-path"])


@pytest.mark.real_parts
def test_a_cache_that_vitest_starts_in_a_package_is_no_change(project):
    write_workspace(project, "npm", "vitest")
    project.run("init")
    assert only(project, "node-tests-load")["status"] == "READY"
    assert (project.root / "packages/app/node_modules").is_dir()
    assert project.status()["node-tests-load"]["status"] == "READY"


@pytest.mark.real_parts
@pytest.mark.parametrize(
    ("manager", "spelling"),
    [
        ("npm", "../common"),
        ("npm", "file:{}/common"),
        ("pnpm", "../common"),
        ("pnpm", "link:{}/common"),
        ("yarn", "portal:../common"),
        ("yarn 1", "link:{}/common"),
    ],
)
def test_a_dependency_beside_the_repository_works_from_the_copy_and_ends_reuse(project, manager, spelling):
    equip(project, manager)
    program = manager.split()[0]
    project.write(".gitignore", "node_modules/\n.pnp.*\n.yarn/\n")
    write_package(project, "../common", "common")
    project.write("../common/index.js")
    needs = {"common": spelling.format(project.root.parent)}
    write_package(project, ".", "shop", dependencies=needs, scripts={"use": "node -e \"require('common')\""})
    project.output("sh", "-c", f"{program} install")
    project.manifest(check("use", program, "run", "use", reuse=True))
    assert statuses(project.check()["use"]) == ["READY", "READY"]
    assert project.check()["use"]["reused"]
    project.write("../common/index.js", "throw 1;\n")
    assert statuses(project.check()["use"]) == ["BLOCKED", "BLOCKED"]


@pytest.mark.real_parts
@pytest.mark.parametrize("manager", ["npm", "pnpm", "yarn 1", "yarn pnp"])
def test_a_lock_file_that_is_behind_is_named(project, manager):
    write_workspace(project, manager, "node")
    project.run("init")
    extra = pack(project, "extra", {})
    fields = json.loads((project.root / "package.json").read_text())
    write_package(project, ".", **fields | {"dependencies": {"extra": f"file:{extra}"}})
    remove(project.root, ".pnp.cjs" if manager == "yarn pnp" else "node_modules")
    assert "The lock file does not match package.json" in (outcome := project.run("check")).out, outcome
