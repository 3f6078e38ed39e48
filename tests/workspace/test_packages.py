"""The source copy's own packages."""

import json
import os
import shutil
import subprocess

import pytest

from preflight_tui.workspace.identity import is_settled
from preflight_tui.workspace.mirror import LARGEST_COPIED
from tests.in_process import contents, in_copy, log_of, statuses
from tests.support import check, shell, wait_for

ONLY_IN_COPY = "case $PWD in */.preflight/*) {};; esac"


@pytest.fixture
def modules(shop):
    shop.write(".gitignore", "node_modules/\ndist/\n")
    for name in ("package.json", "edited", "removed", "same"):
        last = shop.write(f"node_modules/dep/{name}", "{}\n")
    wait_for(lambda: is_settled(last.stat()))
    return shop.root / "node_modules"


@pytest.fixture
def no_clones(monkeypatch):
    """A disk that can clone needs no hard links, so there a wrong request stands for one that can't."""
    monkeypatch.setattr("preflight_tui.workspace.copying._FICLONE", 0)


def test_a_probes_changes_stay_in_the_copy_and_only_they_are_put_back(shop, modules):
    before, look = contents(modules), "pwd; cd node_modules/dep; ls; cat edited; stat -c '%i %z' same"
    first = in_copy(shop, f"{look}; echo more >> edited; rm removed; touch added")
    assert contents(modules) == before
    assert first.startswith(f"{shop.root}/.preflight/0/shop\n")
    assert in_copy(shop, look) == first


def test_only_a_large_file_is_shared_and_a_write_to_it_is_named(shop, modules, no_clones):
    shop.write("node_modules/dep/small", bytes(LARGEST_COPIED))
    shop.write("node_modules/dep/large", bytes(LARGEST_COPIED + 1))
    assert in_copy(shop, "cd node_modules/dep; stat -c %h small large; rm large").split() == ["1", "2"]
    shop.manifest(shell("a", ONLY_IN_COPY.format("printf x 1<> node_modules/dep/large")))
    shop.run("approve")
    entry = shop.check()["a"]
    assert entry["status"] == "BLOCKED"
    assert "changed in both while probes ran: node_modules/dep/large" in entry["reason"]


def test_a_write_to_a_shared_file_is_named_even_if_the_probe_is_paused(shop, modules, no_clones):
    shop.write("node_modules/dep/large", bytes(LARGEST_COPIED + 1))
    script = f"echo >> node_modules/dep/large; preflight -C '{shop.root}' pause; sleep 60"
    shop.manifest(shell("a", ONLY_IN_COPY.format(script)))
    outcome = shop.run("check")
    assert outcome.code == 3
    assert "changed in both while probes ran: node_modules/dep/large" in outcome.err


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


def test_a_check_that_reinstalls_is_told_to_use_setup_and_the_packages_survive(shop):
    shop.write(".gitignore", "node_modules/\n")
    shop.write("dep/package.json", json.dumps({"name": "dep", "version": "1.0.0"}))
    shop.write("dep/index.js")
    shop.write("package.json", json.dumps({"dependencies": {"dep": "file:dep-1.0.0.tgz"}}))
    shop.env |= {"npm_config_offline": "true", "npm_config_audit": "false", "npm_config_update_notifier": "false"}
    subprocess.run("npm pack ./dep && npm install", shell=True, cwd=shop.root, env=shop.env, check=True)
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
