"""The real OpenCode's `ask` rules: a broad one blocks, and a narrow one is a warning wherever results are shown."""

import json

import pytest

from preflight_tui.common.blockers import BlockedError
from tests.support.agents import install_wrapper
from tests.support.console import console
from tests.support.projects import check, shell
from tests.support.workers import check_with_helper, helper, in_worker, supervising

CLEAR = {"external_directory": "deny"}
WARNING = 'asks before it uses bash for "git push [b]*"'


def warnings(agents, line):
    opencode = helper(agents, line)
    with supervising(agents) as supervisor, opencode.started(supervisor):
        return list(opencode.warnings)


def test_broad_questions_block_until_the_advice_is_followed(agents):
    bash = {"*": "ask", "true *": "allow", "rm *": "deny"}
    agents.opencode_config(permission=CLEAR | {"edit": "ask", "webfetch": "ask", "bash": bash})
    agents.manifest(check("ok", "true", execution="worker"), check("removes", "rm", "-f", "x", execution="worker"))
    blocked = check_with_helper(agents, "opencode run --model local/gpt-5")  # this model edits with apply_patch
    assert blocked.code == 1
    assert all(f"{tool} * is ask" in blocked.gate("worker")["reason"] for tool in ("bash", "edit", "webfetch"))

    advice, _ = json.JSONDecoder().raw_decode(blocked.gate("worker")["recovery"].removeprefix("Put "))
    agents.write("opencode.json", json.dumps(advice))
    mended = agents.check()
    assert (mended["ok"]["status"], mended["ok"]["warnings"]) == ("READY", [])
    assert "bash rm * is deny" in mended["removes"]["reason"]


def test_auto_answers_every_question(agents):
    agents.opencode_config(permission={"edit": "ask", "bash": {"git push *": "ask"}})
    assert warnings(agents, "opencode run --auto") == []


def test_only_a_server_that_is_on_has_tools_that_ask(agents):
    servers = {name: {"type": "local", "command": ["true"], "enabled": name == "on"} for name in ("on", "off")}
    agents.opencode_config(mcp=servers, permission={"on_*": "ask", "off_*": "ask"})
    with pytest.raises(BlockedError, match=r"its rule on_\* \* is ask$"):
        warnings(agents, "opencode run")


async def test_a_narrow_question_is_a_warning_that_reuse_keeps(agents):
    opencode = install_wrapper(agents, "opencode")
    agents.opencode_config(permission=CLEAR | {"bash": {"git push [b]*": "ask"}})
    agents.manifest(*(in_worker(name, "true", reuse=True) for name in ("one", "two")), shell("plain", "true"))
    ready = check_with_helper(agents, "opencode run")
    [warning] = ready["one"]["warnings"]
    assert ready.code == 0 and WARNING in warning
    assert (ready["two"]["warnings"], ready["plain"]["warnings"]) == ([warning], [])
    assert {len(gate["warnings"]) for gate in ready.report["gates"]} == {0}

    calls = opencode.calls
    for command in ("check", "status"):
        outcome = agents.run(command)
        assert (outcome.code, (outcome.out + outcome.err).count(warning)) == (0, 1)
    assert agents.run("report", "--format", "markdown").out.count("**Warning:**") == 1
    launched = agents.run("exec", "--phase", "build")
    assert (launched.code, launched.out, launched.err.count(warning)) == (0, "agent out\n", 1)
    assert launched.err.index(warning) < launched.err.index("agent err")
    assert opencode.calls == [*calls, "run"]

    async with console(agents, (200, 40), watch=True) as operator:
        await operator.sees("▲ ready")
        assert operator.screen.count("▲ ready") == 2
        for _ in operator.view.rows:
            if operator.main_screen.selected.name != "one":
                await operator.press("down")
        await operator.sees(WARNING)
