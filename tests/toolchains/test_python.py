"""The real pip, uv and Poetry, from `init` to advice."""

import re

import pytest

from tests.support.projects import SETTINGS, check, contents, shell
from tests.support.python_projects import TEST, build_wheels, equip, pyproject, write_project
from tests.support.reports import advice, log_of, statuses
from tests.support.workers import drop_the_builders_caches

pytestmark = pytest.mark.real_parts

UNINSTALL = {
    "pip": [".venv/bin/python", "-m", "pip", "uninstall", "-y", "prices"],
    "uv": ["uv", "pip", "uninstall", "prices"],
    "poetry": ["uv", "pip", "uninstall", "prices"],
}
ADVICE = {"pip": ".venv/bin/python -m pip install", "uv": "uv sync --inexact", "poetry": "poetry install"}


@pytest.fixture(scope="session")
def wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    build_wheels(folder)
    return folder


@pytest.fixture
def shop(shop, wheels):
    equip(shop, wheels)
    return shop


@pytest.fixture
def installed(shop, wheels):
    write_project(shop, "uv", wheels)
    shop.output("uv", "sync", "--extra", "test")
    return shop


def collect(project, name="tests-collect"):
    return project.check("--execution", "runner")[name]


def new_worktree(shop):
    shop.commit()
    return shop.worktree("feature")


@pytest.mark.parametrize("tool", ["pip", "uv", "poetry"])
def test_the_starter_goes_from_nothing_to_ready_and_blocks_with_the_tools_own_advice(shop, wheels, tool):
    write_project(shop, tool, wheels)
    assert shop.run("init").code == 0
    outcome = shop.check("--execution", "runner")
    assert outcome.code == 0, outcome
    assert "test_shop.py::test_it" in log_of(outcome["tests-collect"], "copy")

    before = contents(shop.root / ".venv")
    shop.write("tests/test_shop.py", "def broken(:\n")
    entry = collect(shop)
    assert statuses(entry) == ["BLOCKED", "BLOCKED"]
    assert "SyntaxError" in log_of(entry) and not entry["hints"]
    assert contents(shop.root / ".venv") == before

    shop.write("tests/test_shop.py", TEST)
    shop.output(*UNINSTALL[tool])
    entry = collect(shop)
    assert entry["status"] == "BLOCKED"
    assert "prices is not installed" in advice(entry) and ADVICE[tool] in advice(entry)


@pytest.mark.parametrize("folder", ["api", "an api"])
def test_the_copys_environment_is_its_own(shop, wheels, folder):
    write_project(shop, "uv", wheels, folder)
    shop.output("uv", "sync", cwd=shop.root / folder)
    before = contents(shop.root / folder / ".venv")
    commands = {
        "uv": "uv run python -c 'import shop; shop.main()'",
        "script": ".venv/bin/shop",
        "isolated": ".venv/bin/python -IB -c 'import shop; shop.main()'",
        "activated": ". .venv/bin/activate && shop",
        "harm": "shop=$(.venv/bin/shop); case $PWD in */.preflight/*) uv sync -q --reinstall;; esac; echo $shop",
    }
    shop.manifest(*(shell(name, script, cwd=folder) for name, script in commands.items()))
    outcome = shop.check("--jobs", "1")
    assert outcome.code == 0, outcome
    copy = f"{shop.root}/.preflight/0/shop/{folder}"
    for name in commands:
        assert log_of(outcome[name], "copy").strip() == f"{copy}/.venv {copy}/src/shop/__init__.py"
    assert contents(shop.root / folder / ".venv") == before


def test_a_shared_part_of_the_environment_is_not_pointed_at_the_copy(installed):
    before = contents(installed.root / ".venv")
    installed.manifest(check("a", "{python}", "-c", "import shop"))
    installed.settings(link=[".venv/bin", ".venv/lib"])
    assert installed.check().code == 0
    assert contents(installed.root / ".venv") == before


def test_an_environment_outside_the_project_is_left_alone(shop, wheels):
    write_project(shop, "uv", wheels)
    venv = shop.outside / "environment"
    shop.env["UV_PROJECT_ENVIRONMENT"] = str(venv)
    shop.output("uv", "sync")
    before = contents(venv)
    shop.manifest(shell("a", "uv run shop && uv sync -q"))
    outcome = shop.check()
    assert outcome.code == 0, outcome
    assert "/.preflight/0/shop/src/shop/__init__.py" in log_of(outcome["a"], "copy")
    assert contents(venv) == before


def test_the_environment_in_poetrys_cache_is_used_and_binds_the_result(shop, wheels):
    write_project(shop, "poetry", wheels, "api")
    shop.output("poetry", "install", "--extras", "test", cwd=shop.root / "api")
    shop.output("uv", "venv")  # the runner activates this one, which is not Poetry's
    assert "run `poetry install` in each new worktree" in shop.run("init").out
    cache = shop.home / ".cache/pypoetry/virtualenvs"
    before = contents(cache)
    assert statuses(collect(shop, "api-tests-collect")) == ["READY", "READY"]
    assert contents(cache) == before
    next(cache.glob("*/lib/*/site-packages/prices.py")).unlink()
    assert shop.status()["api-tests-collect"]["status"] == "STALE"


@pytest.mark.parametrize("is_linked", [False, True])
def test_a_worktree_that_would_import_the_main_checkout_is_offered_a_step_that_works(installed, is_linked):
    installed.write("test.sh", "python -c 'import shop'")
    installed.manifest(check("a", "{python}", "-c", "import shop"), check("b", "sh", "test.sh"), check("c", "true"))
    feature = new_worktree(installed)
    if is_linked:
        (feature.root / ".venv").symlink_to(installed.root / ".venv")
    outcome = feature.check()
    assert [outcome[name]["status"] for name in "abc"] == ["BLOCKED", "BLOCKED", "READY"]
    entry = outcome["a"]
    recovery = " ".join(entry["next_steps"])
    assert f"the main checkout's code from {installed.root}/src" in entry["reason"]
    assert ("remove its .venv" in recovery) == is_linked
    (feature.root / ".venv").unlink(missing_ok=True)
    feature.write(SETTINGS, re.search("`(setup: .*)`", recovery)[1])
    outcome = feature.check("--approve")
    assert outcome.code == 0, outcome
    assert outcome["a"]["probes"][0]["argv"][0] == f"{feature.root}/.venv/bin/python"


def test_a_worktree_may_borrow_an_environment_that_has_only_dependencies(installed):
    installed.output("uv", "pip", "uninstall", "shop")
    installed.manifest(check("a", "{python}", "-c", "import shop"))
    assert new_worktree(installed).check().code == 0


def test_a_path_dependency_beside_the_repository_is_reached_and_binds_the_result(shop):
    shop.write("../common/pyproject.toml", pyproject("uv", "common", []))
    module = shop.write("../common/src/common/__init__.py")
    source = 'tool.uv.sources.common = { path = "../common", editable = true }\n'
    shop.write("pyproject.toml", source + pyproject("uv", "shop", ["common"]))
    shop.write("src/shop/__init__.py", "import common\n")
    shop.output("uv", "sync")
    shop.manifest(shell("a", "uv lock --check && uv run python -c 'import shop'"))
    outcome = shop.check()
    assert outcome.code == 0, outcome
    module.write_text("import absent\n")
    assert statuses(shop.check()["a"]) == ["BLOCKED", "BLOCKED"]


def test_the_starter_covers_every_member_of_a_uv_workspace(shop):
    top = '[tool.uv.workspace]\nmembers = ["packages/*"]\n[dependency-groups]\ndev = ["pytest"]\n'
    shop.write("pyproject.toml", top)
    for name in ("cart", "till", "untested"):
        shop.write(f"packages/{name}/pyproject.toml", pyproject("uv", name, []))
        shop.write(f"packages/{name}/src/{name}/__init__.py")
        if name != "untested":
            shop.write(f"packages/{name}/tests/test_it.py", TEST.replace("shop", name))
    shop.output("uv", "lock")
    shop.run("init")
    outcome = shop.check("--execution", "runner")
    assert outcome.code == 0, outcome
    for name in ("till", "untested"):
        shop.write(f"packages/{name}/src/{name}/__init__.py", "import absent\n")
    blocked = {entry["id"] for entry in shop.check("--execution", "runner").report["checks"] if entry["reason"]}
    assert blocked == {"tests-collect-packages-till", "python-imports"}


def test_a_sandbox_that_denies_uvs_cache_gets_advice_that_works(agents, wheels):
    equip(agents, wheels)
    write_project(agents, "uv", wheels)
    agents.settle_in()
    agents.run("init", "--agent", "codex")
    drop_the_builders_caches(agents)
    entry = agents.check("--phase", "build")["worker-tests-collect"]
    assert entry["status"] == "BLOCKED" and "uv's cache" in advice(entry)
    settings = agents.root / SETTINGS
    line = re.search("`(env: .*)`", advice(entry))[1]
    settings.write_text(re.sub(r"(?m)^( +)phase: build$", rf"\g<0>\n\1{line}", settings.read_text()))
    outcome = agents.check("--approve", "--phase", "build")
    assert outcome.code == 0, outcome


def test_the_pip_step_takes_only_the_list_for_tests_and_init_warns_of_what_it_rewrites(shop):
    for name in ("setup.py", "requirements/tests.txt", "requirements/dev.txt", "shop.egg-info/PKG-INFO"):
        shop.write(name)
    shop.write("tests/test_shop.py", TEST)
    assert "rewrites shop.egg-info" in shop.run("init").out
    assert "pip install -r requirements/tests.txt -e . pytest]" in (shop.root / SETTINGS).read_text()
