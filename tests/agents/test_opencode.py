"""Each call of OpenCode takes seconds, so a test asks several things of it."""

import json

import pytest

from preflight_tui.agents.base import Job
from preflight_tui.common.blockers import BlockedError
from tests.support.agents import install_wrapper
from tests.support.reports import log_of
from tests.support.workers import check_with_helper, helper, in_worker, supervising

CLEAR = {"external_directory": "deny"}


def test_stock_permissions_block_until_the_advice_is_followed(agents):
    opencode = install_wrapper(agents, "opencode")
    agents.manifest(in_worker("ok", "true", reuse=True))
    blocked = check_with_helper(agents, "opencode run")
    assert (blocked.code, opencode.calls) == (1, ["debug agent build"])
    assert "external_directory * is ask" in blocked["ok"]["reason"]
    assert not blocked.report["workers"][0]["permissions_checked"]

    advice = " ".join(blocked["ok"]["next_steps"])
    config = agents.write("opencode.json", advice[advice.index("{") : advice.index("}}") + 2])
    agents.write(".opencode/agents/unused.md", "---\ndescription: Unused\n---\nRest.\n")
    ready = agents.check()
    assert ready.code == 0, ready
    assert "$schema" in json.loads(config.read_text())
    assert "$schema" in ready.err and "opencode.json" in ready.err
    [worker] = ready.report["workers"]
    assert (worker["model"], worker["permissions_checked"], worker["sandbox_attested"]) == ("local/test", True, False)

    assert agents.check()["ok"]["reused"]
    assert opencode.calls[1:] == ["debug agent build", *["debug agent build --tool"] * 2]
    assert not list(agents.home.rglob("*.db")), "probes are in the operator's history"

    agents.opencode_config(agent={"build": {"permission": {"bash": "ask"}}})
    assert "bash * is ask" in agents.check().gate("worker")["reason"]


def test_exit_13_is_13_with_all_its_output(agents):
    agents.opencode_config(permission=CLEAR)
    agents.manifest(in_worker("thirteen", "seq 30000; printf end >&2; exit 13"))
    entry = check_with_helper(agents, "opencode run")["thirteen"]
    assert [probe["exit_code"] for probe in entry["probes"]] == [13, 13]
    assert log_of(entry, "copy") == "".join(f"{number}\n" for number in range(1, 30001)) + "end"


def probes(agents, line, *commands, env=None):
    """For each command, its exit code and output, or the reason that it did not run."""
    opencode, results = helper(agents, line, env=env), []
    with supervising(agents) as supervisor, opencode.started(supervisor):
        for argv in commands:
            output = bytearray()
            try:
                code = opencode.probe(Job(argv, agents.root, 60), supervisor, output.extend).code
                results.append((code, output.decode()))
            except BlockedError as error:
                results.append(str(error))
    return results


def test_a_signal_and_awkward_words(agents):
    words = ["a b", "$HOME", "it's", "`id`", "}", "é\n", "", "*"]
    killed, printed = probes(agents, "opencode run --auto", ["sh", "-c", "kill -KILL $$"], ["printf", "<%s>", *words])
    assert killed[0] == 137
    assert printed == (0, "".join(f"<{word}>" for word in words))


def test_an_exact_allow_rule_is_enough_in_a_policy_of_any_size(agents):
    """OpenCode itself shows that it matches nothing in the probe's wrapping."""
    padding = {f"{'unrelated-' * 10}{number} *": "deny" for number in range(1000)}
    agents.opencode_config(permission={"*": "deny", **CLEAR, "bash": {**padding, "printenv OPENCODE_DB": "allow"}})
    allowed, other = probes(
        agents,
        "opencode run --model local/other",
        ["printenv", "OPENCODE_DB"],
        ["touch", "ran"],
        env={"OPENCODE_DB": "own.db"},
    )
    assert allowed == (0, "own.db\n")
    assert "* * is deny" in other
    assert not (agents.root / "ran").exists()


def test_the_advice_against_a_wildcard_works_whatever_the_order_of_keys(agents):
    agents.opencode_config(permission={"bash": "allow"})
    stricter = {"permission": {"*": "ask", **CLEAR}}
    agents.write("opencode.json", json.dumps(stricter))
    opencode = helper(agents, "opencode run")
    refusal = pytest.raises(BlockedError, match="would stop to ask")
    with supervising(agents) as supervisor, refusal as caught, opencode.started(supervisor):
        opencode.probe(Job(["true"], agents.root, 60), supervisor, len)
    advice, _ = json.JSONDecoder().raw_decode(caught.value.blocker.recovery.removeprefix("Put "))
    agents.write("opencode.json", json.dumps(stricter | advice))
    assert probes(agents, "opencode run", ["true"]) == [(0, "")]


def test_the_launchs_own_agent_is_probed(agents):
    agents.opencode_config(permission=CLEAR, default_agent="careful")
    agents.write(".opencode/agents/careful.md", "---\nmode: primary\npermission:\n  bash: ask\n---\nAsk first.\n")
    with pytest.raises(BlockedError, match=r"the OpenCode agent careful would stop to ask: its rule bash \* is ask"):
        probes(agents, "opencode run")


@pytest.mark.parametrize(
    ("flags", "reason"),
    [("--agent biuld --model local/other", "biuld not found"), ("--agent explore", "subagent"), ("-c", "any agent")],
)
def test_an_agent_that_the_launch_would_replace_blocks(agents, flags, reason):
    agents.opencode_config(permission=CLEAR)
    with pytest.raises(BlockedError, match=reason):
        probes(agents, f"opencode run {flags}")


def test_a_question_added_during_the_attempt_is_not_answered(agents):
    agents.opencode_config(permission=CLEAR)
    opencode = helper(agents, "opencode run")
    with supervising(agents) as supervisor, opencode.started(supervisor):
        agents.opencode_config(permission=CLEAR | {"bash": "ask"})
        with pytest.raises(BlockedError, match="changed"):
            opencode.probe(Job(["true"], agents.root, 60), supervisor, len)
