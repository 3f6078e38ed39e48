"""A check's `cwd`, `env`, `copy` and `paths`."""

import re
import shlex
import shutil
from functools import partial

import pytest

from tests.support.projects import check, contents, release, shell

DEFAULTS = {"cwd": ".", "env": {}, "copy": True, "paths": []}
IN_BUILT = {"cwd": "built", "copy": False}
PROOF = {"kind": "proof", "test_changes_allowed": False, "cases": [{"id": "a", "selector": "a", "kind": "preserve"}]}


def contexts(entry):
    return [probe["context"] for probe in entry["probes"]]


def test_a_check_without_a_copy_is_probed_once_and_says_so(shop):
    shop.write(".gitignore", "built\n")
    shop.write("built")
    shop.manifest(shop.counted("here", "test -e built", copy=False, reuse=True), shop.counted("both"))
    outcome = shop.check()
    assert outcome.code == 0, outcome
    assert (outcome["here"]["copy"], contexts(outcome["here"])) == (False, ["workspace"])
    assert (outcome["both"]["copy"], contexts(outcome["both"])) == (True, ["workspace", "copy"])
    assert shop.check()["here"]["reused"]
    for command in ("status", "report"):
        (line,) = [line for line in shop.run(command).out.splitlines() if "workspace only" in line]
        assert " here " in line
    assert shop.run("report", "--format", "junit").out.count('<property name="copy" value="false"') == 1


def test_no_copy_is_made_if_no_check_needs_one(shop):
    shop.write(".gitignore", "inner\n")  # a project that is ignored can't be copied
    shop = shop.at(shop.root / "inner")
    shop.manifest(shell("here", "true", copy=False, reuse=False))
    assert shop.check().code == 0
    assert not (shop.root / ".preflight").exists()
    shop.manifest(shell("here", "true", copy=False, reuse=False), shell("both", "true"))
    outcome = shop.check("--approve")
    assert (outcome["here"]["status"], outcome["both"]["status"]) == ("READY", "BLOCKED")


@pytest.mark.parametrize(("script", "reason"), [("exit 3", "exit 3"), ("touch made", "while probes ran: made")])
def test_a_check_without_a_copy_still_blocks(shop, script, reason):
    shop.manifest(shell("here", script, copy=False))
    outcome = shop.check()
    assert outcome.code == 1
    assert reason in outcome["here"]["reason"]


def test_an_ignored_project_is_not_reused_blindly(shop):
    shop.write(".gitignore", "inner\n")
    shop = shop.at(shop.root / "inner")
    shop.manifest(shell("here", "true", copy=False))
    assert "no edit would be noticed" in shop.check()["here"]["reason"]


@pytest.mark.parametrize("folder", ["", "apps/shop"])
def test_only_its_paths_bind_a_check(shop, folder):
    shop.write("other/src/a.c")
    shop = shop.at(shop.root / folder)
    shop.write("src/a.c")
    counted = partial(shop.counted, reuse=True)
    shop.manifest(counted("some", paths=["/src", "!*.md"]), counted("none", paths=[]), counted("all"))
    assert shop.check().code == 0

    def stale():
        entries = shop.status().report["checks"]
        return {entry["id"]: entry["changed_since"] for entry in entries if entry["status"] == "STALE"}

    shop.probes()
    shop.write("src/notes.md")
    shop.commit()
    assert list(stale()) == ["all"]
    assert (shop.check().code, set(shop.probes())) == (0, {"all"})
    shop.write("src/b.c")
    assert stale() == {"some": ["source changed: src/b.c"], "all": ["source changed: src/b.c"]}
    assert (shop.check().code, set(shop.probes())) == (0, {"some", "all"})
    shop.manifest(counted("some"), counted("none", paths=["src"]), counted("all", paths=[]))
    assert [entry["ran_because"] for entry in shop.check("--approve").report["checks"]] == [
        ["check changed: paths"]
    ] * 3


@pytest.mark.parametrize("context", ["workspace", "copy"])
def test_an_edit_during_a_probe_blocks_only_what_it_binds(shop, context):
    shop.write("src/a.c")
    shop.manifest(shop.held("some", context, paths=["src"], reuse=True))

    def check_while_editing(name):
        for left in ("released", "some.pid"):
            (shop.outside / left).unlink(missing_ok=True)
        checking = shop.start("check", "--json", "--force")
        shop.pid_of("some")
        shop.write(name, "edited")
        shop.commit()
        release(shop)
        return shop.finish(checking)

    unbound = check_while_editing("notes.md")
    assert unbound.code == 0, unbound
    assert "notes.md (running: some)" in unbound["some"]["warnings"][0]
    assert (shop.check()["some"]["reused"], shop.status()["some"]["warnings"]) == (True, [])
    bound = check_while_editing("src/a.c")
    assert bound.code == 1
    assert "while probes ran: src/a.c (running: some)" in bound["some"]["reason"]


def test_a_probe_may_not_write_to_what_binds_another_check(shop):
    shop.manifest(shell("all", "true", reuse=True))
    assert shop.check().code == 0
    shop.manifest(shell("all", "true", reuse=True), shell("writer", "touch made", paths=[], copy=False))
    outcome = shop.check("--approve")
    assert outcome.code == 1
    assert "made (running: writer)" in outcome.report["errors"][0]


@pytest.mark.parametrize(
    ("keys", "fault", "fix"),
    [
        ({"cwd": "away/deep"}, "leads outside the project", "a folder inside the project"),
        ({"cwd": "wbe"}, "wbe is not a folder", "correct cwd"),
        ({"cwd": "loop"}, "loop is not a folder", "correct cwd"),
        ({"paths": ["web", "scr/**"]}, "'scr/**' in its paths matches no source file", "Correct or remove it"),
        ({"paths": ["built"]}, "'built' in its paths matches no source file", "runtime_files"),
        ({"paths": ["!web"]}, "leave no source file", "paths: []"),
    ],
)
def test_a_place_that_is_not_there_is_named_and_not_probed(shop, keys, fault, fix):
    shop.write(".gitignore", "built\n")
    shop.write("built/app")
    shop.write("web/index.html")
    (shop.outside / "deep").mkdir()
    (shop.root / "away").symlink_to(shop.outside)
    (shop.root / "loop").symlink_to("loop")
    shop.manifest(shop.counted("lost", **keys))
    for command, code in (("validate", 2), ("approve", 0), ("check", 1)):
        outcome = shop.run(command)
        assert outcome.code == code, outcome
        assert fault in outcome.out + outcome.err and fix in outcome.out + outcome.err, outcome
    assert shop.probes() == []


@pytest.mark.parametrize(
    ("keys", "version", "fault"),
    [
        ({"cwd": "../x"}, 2, "must be a folder inside the project"),
        ({"cwd": "/tmp"}, 2, "must be a folder inside the project"),
        ({"env": {"A-B": "x"}}, 2, "is not a variable's name"),
        ({"env": {"PORT": 80}}, 2, "env.PORT"),
        ({"paths": ["./src"]}, 2, "Write it from the project's root"),
        ({"copy": False, "contract": PROOF}, 2, "Remove copy: false"),
        *(({key: value}, 1, f"{key}: needs version 2") for key, value in DEFAULTS.items()),
    ],
)
def test_a_faulty_key_is_refused(shop, keys, version, fault):
    shop.manifest(shell("faulty", "true", **keys), version=version)
    outcome = shop.run("validate")
    assert outcome.code == 2
    assert fault in outcome.err


def test_a_cwd_that_the_copy_lacks_blocks_with_its_fix(shop):
    shop.write(".gitignore", "built\nshared\n")
    shop.write("built/app")
    shop.write("shared/data")
    shop.settings(link=["shared"])
    shop.manifest(*(shell(name, "true", cwd=name) for name in ("built", "shared")), shell("ok", "true", **IN_BUILT))
    outcome = shop.check()
    for name in ("built", "shared"):
        assert "`copy: false`" in outcome[name]["next_steps"][1], outcome
    assert outcome["ok"]["status"] == "READY"
    shutil.rmtree(shop.root / "built")
    assert shop.status()["ok"]["status"] == "STALE"


def test_fixtures_are_looked_for_from_the_cwd(shop):
    shop.write("api/inventory.json", "{}")
    helper = "{runtime}/autocode_preflight_proof.py"
    shop.manifest(check("proof", "{python}", helper, "--inventory", "inventory.json", cwd="api"))
    assert "`preflight pin api/inventory.json`" in shop.check()["proof"]["next_steps"][1]


def test_a_new_recovery_needs_approval_but_no_probe(shop):
    shop.manifest(shop.counted("one", reuse=True))
    assert (shop.check().code, shop.probes()) == (0, ["one", "one"])
    shop.manifest(shop.counted("one", reuse=True, recovery="Ask the team."))
    before = contents(shop.state)
    preview = shop.run("approve", "--dry-run")
    assert preview.code == 0
    assert "+     recovery: Ask the team." in preview.out and "Nothing was approved" in preview.out
    assert contents(shop.state) == before
    assert shop.check().code == 1
    outcome = shop.check("--approve")
    assert (outcome.code, outcome["one"]["recovery"], shop.probes()) == (0, "Ask the team.", [])


def test_unpinned_scripts_are_named_with_a_command_that_pins_them(shop):
    scripts = ["bin/run", "web/my test.js", "ci/lint", "tools/env.py", "ci/install.sh"]
    for name in (*scripts, "data.csv", "ignored.sh"):
        shop.write(name, "x", 0o755 if name == "bin/run" else None)
    shop.write(".gitignore", "ignored.sh\n")
    shop.settings(setup=[{"id": "install", "argv": ["sh", "ci/install.sh"], "creates": "built"}])
    shop.manifest(
        check("direct", "bin/run", "data.csv", "ignored.sh", "{runtime}/autocode_preflight_unittest.py"),
        check("inner", "node", "my test.js", cwd="web"),
        shell("line", "sh ci/lint&&tool --plugin={workspace}/tools/env.py"),
        check("later", "true", cwd="built/debug", copy=False),
    )
    for command in ("validate", "approve"):
        out = shop.run(command, cwd=shop.root / "web").out
        assert sorted(re.findall(r"Not pinned: (.*) \(used by", out)) == sorted(scripts), out
    assert shop.run(*shlex.split(re.search("`preflight (pin .*?)`", out)[1]), cwd=shop.root / "web").code == 0
    assert "pin" not in shop.run("validate").out
