import pytest

from tests.support.projects import PREFLIGHT, check, release, shell

IN_COPY = "case $PWD in */.preflight/*) {};; esac"


def test_a_probe_that_writes_source_blocks_and_nothing_is_reverted(shop):
    app = shop.write("app.py", "old")
    shop.manifest(shell("formatter", "printf new > app.py"))
    outcome = shop.check()
    assert outcome.code == 1
    assert outcome["formatter"]["reason"] == (
        "source changed in the workspace while probes ran: app.py (running: formatter)"
    )
    assert app.read_text() == "new"
    assert shop.status().code == 1
    assert shop.check().code == 0


@pytest.mark.parametrize(
    ("write", "name"),
    [
        ("echo new > app.py", "app.py"),
        ("rm app.py", "app.py"),
        ("chmod +x app.py", "app.py"),
        ("touch extra", "extra"),
        ("git -c user.name=a -c user.email=a@b commit --allow-empty -m x", "HEAD"),
    ],
)
def test_a_write_to_the_copy_blocks_and_stays_there(shop, write, name):
    app = shop.write("app.py", "old", 0o644)
    shop.manifest(shell("a", IN_COPY.format(write)))
    shop.commit()
    assert shop.check()["a"]["reason"] == f"source changed in the source copy while probes ran: {name} (running: a)"
    assert (app.read_text(), shop.git("status", "--porcelain")) == ("old", "")
    assert shop.git("rev-list", "--count", "--all") == "1\n"


@pytest.mark.parametrize("context", ["workspace", "copy"])
def test_an_edit_while_probes_run_leaves_no_receipt(shop, context):
    shop.write("app.py", "old")
    shop.manifest(shop.held("a", context, reuse=True))
    running = shop.start("check", "--json")
    shop.pid_of("a")
    shop.write("app.py", "new")
    release(shop)
    outcome = shop.finish(running)
    assert outcome.code == 1
    assert "app.py (running: a)" in outcome["a"]["reason"]
    shop.write("app.py", "old")
    assert not shop.check()["a"]["reused"]


def test_another_binding_that_changes_while_probes_run_blocks(shop):
    shop.write(".gitignore", ".env\n")
    shop.manifest(shell("a", "echo A=1 > .env"))
    assert shop.check()["a"]["reason"] == "while probes ran, .env files changed: .env"


def test_a_reused_result_is_not_ready_once_another_check_changes_its_binding(shop):
    tool = shop.outside / "tool"
    tool.write_text("#!/bin/sh\n")
    tool.chmod(0o755)
    shop.manifest(check("a", str(tool), reuse=True), shell("b", f"echo false >> '{tool}'"))
    shop.check("--only", "a")
    outcome = shop.check()
    assert (outcome.code, outcome["a"]["status"]) == (3, "STALE")


def test_ignored_files_and_bytecode_are_not_source(shop):
    shop.write(".gitignore", "build/\n")
    shop.manifest(shell("a", "mkdir -p build __pycache__; echo $$ | tee build/out __pycache__/a.pyc b.pyc", reuse=True))
    assert shop.check().code == 0
    assert shop.check()["a"]["reused"]


def test_our_own_output_is_not_source(shop):
    shop.manifest(shop.counted("a", reuse=True))
    for _ in range(2):
        line = f"'{PREFLIGHT}' check --junit out/junit.xml > out.txt 2> night.log"
        assert shop.call("sh", "-c", line).code == 0
    assert shop.probes() == ["a", "a"]
    assert shop.status().code == 0


def test_what_a_launched_command_prints_is_source_but_our_notes_are_not(shop):
    shop.manifest(shell("a", "! grep bad made.py", reuse=True))
    shop.run("approve")
    line = f"'{PREFLIGHT}' exec --phase build -- echo bad > made.py 2> night.log"
    shop.output("sh", "-c", line)
    entry = shop.check()["a"]
    assert (entry["status"], entry["ran_because"]) == ("BLOCKED", ["source changed: made.py"])
