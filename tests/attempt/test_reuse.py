"""What binds the result of a check that has `reuse: true`."""

import os
import shutil
import sys
import venv
from functools import partial

import pytest

from tests.support import projects as support
from tests.support.projects import ROOT

check, shell = (partial(make, reuse=True) for make in (support.check, support.shell))

SITE = f".venv/lib/python{sys.version_info.major}.{sys.version_info.minor}/site-packages"
IGNORED = ".venv\nnode_modules\nvendor\n.env*\ncache\ntools\nbuild\n"


def furnish(shop):
    """A project with one of everything that a result is bound to."""
    venv.create(shop.root / ".venv", symlinks=True)
    for name in ("app/db.py", "vendor/lib.go", "cache/blob", ".env.local", "tools/meta", "node_modules/x/package.json"):
        shop.write(name, "1", 0o644)
    shop.write(".gitignore", IGNORED)
    shop.write("tools/probe", f"#!/bin/sh\necho a >> '{shop.outside}/probes'\n", 0o755)
    (shop.root / "vendor/current").symlink_to("../cache")
    shop.manifest(check("a", "tools/probe"), runtime_files=["tools/meta"])
    shop.settings(link=["cache", "tools/probe"])
    shop.commit()
    assert (shop.check().code, shop.probes()) == (0, ["a", "a"])


def _relink(shop):
    (shop.root / "vendor/current").unlink()
    (shop.root / "vendor/current").symlink_to("../app")


def _edit_keeping_the_time(shop):
    path = shop.root / "app/db.py"
    before = path.stat()
    path.write_text("2")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def _append(name):
    return lambda shop: shop.write(name, (shop.root / name).read_text() + "\n")


CHANGES = [
    ("source changed: app/db.py", _edit_keeping_the_time),
    ("source changed: app/db.py", lambda shop: (shop.root / "app/db.py").chmod(0o755)),
    ("source changed: app/db.py", lambda shop: (shop.root / "app/db.py").unlink()),
    ("source changed: new.py", lambda shop: shop.write("new.py")),
    ("HEAD changed", lambda shop: shop.commit()),
    ("linked files changed: vendor/lib.go", _append("vendor/lib.go")),
    ("linked files changed: vendor/current", _relink),
    ("linked files changed: cache/blob", _append("cache/blob")),
    (".env files changed: .env.local", _append(".env.local")),
    ("runtime files changed: tools/meta", _append("tools/meta")),
    ("executable changed: tools/probe", _append("tools/probe")),
    ("interpreter changed: .venv/pyvenv.cfg", _append(".venv/pyvenv.cfg")),
    ("Python packages changed: six.py", lambda shop: shop.write(f"{SITE}/six.py")),
    ("Node packages changed: x", _append("node_modules/x/package.json")),
]


@pytest.mark.slow
def test_each_binding_makes_a_result_stale_and_is_named(shop):
    furnish(shop)
    for reason, change in CHANGES:
        change(shop)
        status = shop.status()
        assert (status.code, status.report["status"]) == (3, "STALE"), reason
        assert reason in status["a"]["changed_since"]
        assert reason in shop.check()["a"]["ran_because"]
        assert shop.probes() == ["a", "a"], reason


def test_another_release_of_the_helpers_ends_reuse(shop):
    release = shop.outside / "release"
    for name in ("preflight_tui", "runtime"):
        shutil.copytree(ROOT / name, release / name)
    shop.manifest(check("a", "true"))
    environment = {"PYTHONPATH": str(release)}
    assert shop.finish(shop.start("check", env=environment)).code == 0
    (release / "runtime/copy_guard.py").write_text("")
    outcome = shop.finish(shop.start("check", "--json", env=environment))
    assert outcome["a"]["ran_because"] == ["helpers changed"]


def test_an_older_ready_does_not_outlive_a_later_failure_under_other_bindings(shop):
    service = shop.at(shop.outside).write("service")
    shop.manifest(check("a", "test", "-e", str(service)))
    assert shop.check().code == 0
    service.unlink()
    assert shop.check(env={"OTHER": "1"}).code == 1
    entry = shop.check()["a"]
    assert (entry["status"], entry["ran_because"][0]) == ("BLOCKED", "blocked last time")


def test_what_is_not_bound_keeps_reuse_and_makes_no_copy(shop):
    furnish(shop)
    shutil.rmtree(shop.root / ".preflight")
    for name in ("build/out", "app/__pycache__/db.pyc", "app/old.pyc", "node_modules/.cache/x"):
        shop.write(name)
    shop.write("app/db.py", "1")
    terminal = dict.fromkeys(["PWD", "OLDPWD", "SHLVL", "_", "TERM", "TERM_PROGRAM", "TMUX_PANE", "SSH_TTY"], "2")
    outcome = shop.check(env=terminal | {"WITHHELD_TOKEN": "abcdef"})
    assert (outcome.code, outcome["a"]["reused"], outcome["a"]["ran_because"]) == (0, True, [])
    assert shop.probes() == []
    assert not (shop.root / ".preflight").exists()


def test_the_environment_ends_reuse_but_not_for_a_viewer(shop):
    shop.manifest(check("a", "true"))
    shop.check()
    assert shop.check(env={"NODE_OPTIONS": "x"})["a"]["ran_because"] == ["environment changed: NODE_OPTIONS"]
    assert shop.run("status", env={"PATH": os.path.dirname(shutil.which("git"))}).code == 0


def test_a_program_that_comes_first_on_path_ends_reuse(shop):
    env = {"PATH": f"{shop.outside}:{shop.env['PATH']}"}
    shop.manifest(check("a", "true"))
    shop.check(env=env)
    (shop.outside / "true").symlink_to(shutil.which("false"))
    assert shop.check(env=env).code == 1


def test_a_new_virtual_environment_makes_a_result_stale(shop):
    shop.write(".gitignore", IGNORED)
    shop.manifest(check("a", "{python}", "-V"))
    shop.check()
    venv.create(shop.root / ".venv", symlinks=True)
    assert shop.status()["a"]["changed_since"] == ["interpreter changed: .venv/bin/python"]


def test_editing_one_check_reruns_only_that_one(shop):
    shop.manifest(shop.counted("a", reuse=True), shop.counted("b", reuse=True))
    shop.check()
    shop.probes()
    shop.manifest(shop.counted("a", reuse=True), shop.counted("b", "echo", reuse=True))
    shop.settings(jobs=2)
    assert shop.check("--approve")["b"]["ran_because"] == ["check changed: argv"]
    assert shop.probes() == ["b", "b"]


def test_settings_and_the_plan_are_bound(shop):
    shop.manifest(check("a", "true"))
    shop.check()
    (shop.outside / "plan.json").write_text('{"acceptance_criteria": []}')
    shop.settings(link=["absent"], plan=str(shop.outside / "plan.json"))
    reasons = shop.check("--approve")["a"]["ran_because"]
    assert reasons == ["settings changed: link", "plan changed: acceptance_criteria"]


def test_the_other_reasons_to_run(shop):
    shop.manifest(check("on", "true"), check("off", "true", reuse=False), check("bad", "false"))
    assert shop.check()["on"]["ran_because"] == ["first run"]
    reasons = [entry["ran_because"] for entry in shop.check().report["checks"]]
    assert reasons == [[], ["reuse is off"], ["blocked last time"]]
    assert shop.check("--force")["on"]["ran_because"] == ["forced"]


def test_a_failed_rerun_withdraws_the_earlier_ready(shop):
    service = shop.outside / "service"
    service.touch()
    shop.manifest(check("a", "test", "-e", str(service)))
    shop.check()
    service.unlink()
    assert shop.check("--force").code == 1
    assert shop.check().code == 1


@pytest.mark.parametrize("damage", [lambda text: text[:40], lambda text: text.replace("first run", "other")])
def test_a_damaged_receipt_is_not_reused(shop, damage):
    shop.manifest(check("a", "true"))
    shop.check()
    (receipt,) = shop.store.glob("receipts/*")
    receipt.write_text(damage(receipt.read_text()))
    assert shop.check()["a"]["ran_because"] == ["its receipt is missing or altered"]


def test_one_checks_receipt_cannot_stand_for_anothers(shop):
    shop.manifest(check("good", "true"), shell("bad", f"test -e '{shop.outside}/up'"))
    (shop.outside / "up").touch()
    shop.check()
    one, other = shop.store.glob("receipts/*")
    texts = one.read_text(), other.read_text()
    one.write_text(texts[1])
    other.write_text(texts[0])
    (shop.outside / "up").unlink()
    assert shop.check()["bad"]["status"] == "BLOCKED"
