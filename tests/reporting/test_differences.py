"""Advice from what a command had in a real agent's shell, beside what the operator has."""

import pytest

from tests.support.projects import check
from tests.support.workers import check_with, in_worker

CLAUDE = "claude -p --allowedTools Bash --"


@pytest.fixture
def shop(agents):
    agents.settle_in()
    return agents


def worker_check(name, *argv):
    return check(name, *argv, execution="worker", copy=False)


def test_a_setting_that_replaces_path_is_named_in_the_place_of_a_guess(shop):
    shop.claude_config(env={"PATH": "/opt/shims:${PATH}", "SHOP_MODE": "live"})
    shop.env["SHOP_MODE"] = "test"
    shop.manifest(worker_check("lost", "python3", "-c", "pass"), in_worker("mute", "exit 3", copy=False))
    outcome = check_with(shop, CLAUDE)
    (lost,), (mute,) = outcome["lost"]["hints"], outcome["mute"]["hints"]
    assert "You have python3 at" in lost and "Install" not in lost
    assert f"{shop.home}/.claude/settings.json replaces PATH, and a variable in its value is not expanded" in lost
    assert "another value for your variable SHOP_MODE" in mute and "replaces SHOP_MODE" in mute


def test_another_release_of_a_tool_is_a_warning_and_neither_is_run_outside(shop):
    """The agent's release would leave a file in the home folder, if it ever ran with no sandbox."""
    old = shop.write("node20/node", '#!/bin/sh\ntouch ~/ran 2>/dev/null\ntest "$2" != fail\n', 0o755)
    (shop.home / ".profile").write_text(f"PATH={old.parent}:{shop.env['PATH']}\n")
    shop.write("tool", "#!/usr/bin/env node\n", 0o755)
    shop.write("Makefile", "all:\n\t@node test.js\n")
    shop.manifest(
        worker_check("direct", "node", "--version"),
        worker_check("script", "./tool"),
        worker_check("recipe", "make"),
        worker_check("unrelated", "git", "--version"),
        worker_check("failing", "node", "test.js", "fail"),
    )
    outcome = check_with(shop, "codex exec -s workspace-write")
    for name in ("direct", "script", "recipe"):
        (warning,) = outcome[name]["warnings"]
        assert outcome[name]["status"] == "READY"
        assert f"finds node at {old}, and you have" in warning and "allow_login_shell=false" in warning
    assert (outcome["unrelated"]["warnings"], outcome["failing"]["hints"]) == ([], [warning])
    assert not (shop.home / "ran").exists()


def test_a_variable_that_codex_filters_out_is_named_with_its_setting(shop):
    shop.env["SHOP_URL"] = "http://127.0.0.1:1"
    shop.manifest(worker_check("reads", "python3", "-c", "import os; os.environ['SHOP_URL']"))
    line = """codex exec -c 'shell_environment_policy.exclude=["SHOP_*"]'"""
    (hint,) = check_with(shop, line)["reads"]["hints"]
    assert "lacks your variable SHOP_URL" in hint and "`shell_environment_policy` filters" in hint


def test_the_shell_that_a_rehearsal_supplies_is_no_difference(shop):
    shop.gemini_config()
    shop.manifest(worker_check("bash", "bash", "--version"))
    entry = check_with(shop, "gemini --yolo -p")["bash"]
    assert (entry["status"], entry["warnings"]) == ("READY", [])
