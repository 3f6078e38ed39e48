import json
import subprocess

import pytest

from preflight_tui.agents.codex.rules import require_allowed
from preflight_tui.common.blockers import BlockedError
from preflight_tui.process.command import Command
from tests.support.workers import check_with_helper, in_worker, supervising

RULES = """
prefix_rule(pattern = ["git"], decision = "allow")
prefix_rule(pattern = ["git", ["push", "fetch"]], decision = "forbidden", justification = "No remotes")
prefix_rule(["docker"], "prompt")
prefix_rule(pattern = ["make"])
"""


@pytest.mark.parametrize(
    ("line", "decision"),
    [
        ("git fetch origin", "forbidden"),
        ("/usr/bin/git push", "forbidden"),
        ("docker ps", "prompt"),
        ("git", "allow"),
        ("git log push", "allow"),
        ("make", "allow"),
        ("npm test", None),
    ],
)
def test_rules_are_read_as_codex_reads_them(agents, line, decision):
    path = agents.write("rules/default.rules", RULES)
    command = ["codex", "execpolicy", "check", "--resolve-host-executables", "--rules", path, "--", *line.split()]
    assert json.loads(subprocess.check_output(command, env=agents.env)).get("decision") == decision
    codex = Command(["codex"], agents.root, agents.env, 60)
    with supervising(agents) as supervisor:
        if decision in ("forbidden", "prompt"):
            with pytest.raises(BlockedError, match=r"line \d of .*default.rules"):
                require_allowed([path.parent], line.split(), codex, supervisor)
        else:
            require_allowed([path.parent], line.split(), codex, supervisor)


@pytest.mark.parametrize(
    ("rules", "kind", "words"),
    [
        ('NAME = "s" + "h"\nprefix_rule([NAME], "forbidden")', "command-refused", "`sh`, by a rule in"),
        ("prefix_rule(", "bad-agent-config", "failed to parse policy"),
    ],
)
def test_codex_itself_judges_a_computed_rule_and_a_broken_file(agents, rules, kind, words):
    agents.manifest(in_worker("ok", "true"))
    agents.write(agents.codex_home / "rules/night.rules", rules)
    entry = check_with_helper(agents, "codex exec")["ok"]
    assert entry["kind"] == kind and words in entry["reason"]


def test_a_new_rule_ends_reuse_and_blocks_unless_the_launch_ignores_rules(agents):
    agents.manifest(in_worker("ok", "true", reuse=True))
    assert check_with_helper(agents, "codex exec").code == 0
    agents.write(agents.codex_home / "rules/night.rules", 'prefix_rule(pattern = ["sh"], decision = "forbidden")')
    assert "forbidden to run `sh`" in agents.check()["ok"]["reason"]
    assert check_with_helper(agents, "codex exec --ignore-rules")["ok"]["reason"] is None
