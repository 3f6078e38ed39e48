"""The source copy's own packages."""

import json
import os
import shutil
import subprocess

import pytest

from preflight_tui.workspace.identity import is_settled
from tests.support.in_process import in_copy
from tests.support.projects import PREFLIGHT, check, contents, shell, wait_for
from tests.support.reports import log_of, statuses

LARGE = bytes(3 << 20)


@pytest.fixture
def modules(shop):
    shop.write(".gitignore", "node_modules/\ndist/\n")
    for name in ("package.json", "edited", "removed", "same"):
        last = shop.write(f"node_modules/dep/{name}", "{}\n")
    wait_for(lambda: is_settled(last.stat()))
    return shop.root / "node_modules"


def test_a_probes_changes_stay_in_the_copy_and_only_they_are_put_back(shop, modules):
    before, look = contents(modules), "pwd; cd node_modules/dep; ls; cat edited; stat -c '%i %z' same"
    first = in_copy(shop, f"{look}; echo more >> edited; rm removed; touch added")
    assert contents(modules) == before
    assert first.startswith(f"{shop.root}/.preflight/0/shop\n")
    assert in_copy(shop, look) == first


def test_a_write_to_a_large_file_stays_in_the_copy(shop, modules):
    large = shop.write("node_modules/dep/large", LARGE)
    write = "stat -c %h node_modules/dep/large; printf x 1<> node_modules/dep/large; chmod 0 node_modules/dep/large"
    before = contents(modules)
    assert (in_copy(shop, write), contents(modules)) == ("1\n", before)

    (kept,) = shop.root.glob(".preflight/packages-0/**/large")
    kept.unlink()
    kept.hardlink_to(large)  # as release 0.3.0 left it
    assert (in_copy(shop, write), contents(modules)) == ("1\n", before)


def test_a_large_file_is_copied_only_once(shop, modules):
    large = shop.write("node_modules/dep/large", LARGE)
    wait_for(lambda: is_settled(large.stat()))
    look = "stat -c '%i %z' node_modules/dep/large"
    assert in_copy(shop, look) == in_copy(shop, look)


def test_a_virtual_environment_of_any_name_is_the_copys_own(shop):
    shop.write(".gitignore", "env-3/\n")
    shop.output("python3", "-m", "venv", "--without-pip", "env-3")
    module = shop.write(next(shop.root.glob("env-3/lib/*/site-packages")) / "prices.py", "")
    shop.write("requirements.txt")
    shop.env["PATH"] = f"{shop.root}/env-3/bin:{shop.env['PATH']}"
    in_copy(shop, """python3 -c 'import prices; open(prices.__file__, "w").write("harm")' """)
    assert module.read_text() == ""


@pytest.mark.real_parts
@pytest.mark.parametrize(
    ("name", "megabytes", "advice"),
    [
        ("node_modules/dep/large", 12, "12.0 MB, mostly for its own node_modules"),
        ("film.mp4", 12, "have Git ignore large files"),
        ("node_modules/dep/large", 9, None),
    ],
    ids=["packages", "source", "packages that only just fit"],
)
def test_a_full_disk_gets_its_space_back(shop, modules, name, megabytes, advice):
    """The state is on that disk too, so the block can be recorded only once the copy is gone."""
    shop.write(name, b"x" * megabytes * 1_000_000)
    shop.manifest(check("a", "true"))
    (disk := shop.outside / "disk").mkdir()
    script = """mount -t tmpfs -o size=20m small "$0" && cp -a . "$0/shop" && cd "$0/shop" || exit
        PREFLIGHT_STATE_DIR=$0/state "$1" check --json; du -sk .preflight >&2"""
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, disk, PREFLIGHT]
    done = subprocess.run(command, cwd=shop.root, env=shop.env, capture_output=True, text=True, check=True)
    (entry,) = json.loads(done.stdout)["checks"]
    assert int(done.stderr.split()[-2]) < 100
    assert entry["status"] == ("BLOCKED" if advice else "READY")
    if advice:
        assert "No space left" in entry["reason"] and advice in " ".join(entry["next_steps"])


def test_links_to_the_projects_own_packages_lead_to_the_copy(shop, modules):
    shop.write("packages/cart/index.js")
    shop.write("packages/cart/dist/built.js")
    cart = shop.root / "packages/cart"
    links = {"near": "../packages/cart", "absolute": cart, "round": "../../shop/packages/cart"}
    for name, target in {**links, "inner": modules / "dep", "outer": "../../outside"}.items():
        (modules / name).symlink_to(target)
    top = shop.root / ".preflight/0/shop"
    expected = [*[top / "packages/cart"] * 3, top / "node_modules/dep", shop.outside]
    assert in_copy(shop, "cd node_modules; realpath near absolute round inner outer").split() == [*map(str, expected)]
    shop.manifest(check("a", "cat", "node_modules/absolute/dist/built.js"))
    shop.run("approve")
    assert statuses(shop.check()["a"]) == ["READY", "BLOCKED"]


def test_packages_behind_a_symlink_are_copied_too(shop, modules):
    elsewhere = shutil.move(modules, shop.outside / "modules")
    modules.symlink_to(elsewhere)
    in_copy(shop, "rm -r node_modules/dep")
    assert (elsewhere / "dep/same").exists()


def test_link_shares_a_path_even_inside_the_packages(shop, modules):
    shop.settings(link=["node_modules/dep"])
    assert in_copy(shop, "test ! -L node_modules; realpath node_modules/dep") == f"{modules}/dep\n"


@pytest.mark.real_parts
def test_no_runner_collects_the_kept_packages_and_clean_removes_them(shop, modules):
    shop.write("pytest.ini", "[pytest]\nnorecursedirs = build\n")
    shop.write("node_modules/dep/test_dep.py", "def test_one(): pass\n")
    shop.write("node_modules/dep/dep.test.js", "throw new Error('collected')")
    in_copy(shop, "true")
    assert len([*shop.root.glob(".preflight/**/test_dep.py")]) == 1
    shop.manifest(check("a", "{python}", "-m", "pytest", "--collect-only", "-q"), check("b", "node", "--test"))
    shop.run("approve")
    outcome = shop.check(env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    assert outcome.code == 0, outcome
    assert "1 test collected" in log_of(outcome["a"])

    before = contents(modules)
    shop.write(".preflight/cache/go/module").parent.chmod(0o555)
    shutil.rmtree(shop.state)
    assert shop.run("clean").code == 0
    assert (os.listdir(shop.root / ".preflight"), contents(modules)) == ([".gitignore"], before)


def test_clean_spares_the_cache_while_an_agent_runs(shop):
    shop.manifest(check("a", "true"))
    shop.settings(record=False)  # so that the process that is killed below is the agent
    shop.check()
    cached = shop.write(".preflight/cache/go/module")
    agent = shop.start("exec", "--phase", "build", "--", "sh", "-c", f"touch {shop.outside}/up; exec sleep 60")
    wait_for((shop.outside / "up").exists)
    assert "because an agent is running" in shop.run("clean").out
    assert cached.exists()
    agent.kill()
    agent.wait()
    shop.run("clean")
    assert not cached.exists()


@pytest.mark.real_parts
def test_a_check_that_reinstalls_is_told_to_use_setup_and_the_packages_survive(shop):
    shop.write(".gitignore", "node_modules/\n")
    shop.write("dep/package.json", json.dumps({"name": "dep", "version": "1.0.0"}))
    shop.write("dep/index.js")
    shop.write("package.json", json.dumps({"dependencies": {"dep": "file:dep-1.0.0.tgz"}}))
    shop.env |= {"npm_config_offline": "true", "npm_config_audit": "false", "npm_config_update_notifier": "false"}
    shop.output("sh", "-c", "npm pack ./dep && npm install")
    before = contents(shop.root / "node_modules")
    shop.manifest(shell("a", """npm ci && node -e "require('dep')" """))
    entry = shop.check()["a"]
    assert (entry["status"], contents(shop.root / "node_modules")) == ("READY", before)
    (warning,) = entry["warnings"]
    assert "node_modules were reinstalled while a ran" in warning and "`setup`" in warning

    shop.manifest(check("a", "mkdir", "-p", "node_modules/.cache"))
    shop.run("approve")
    assert shop.check()["a"]["warnings"] == []

    shop.manifest(check("a", "npm", "ci"))
    shop.run("approve")
    shutil.rmtree(shop.root / "node_modules")
    outcome = shop.run("check")
    assert outcome.code == 1
    assert "Node packages changed" in outcome.out and "`setup`" in outcome.out
