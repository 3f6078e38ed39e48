import json

import pytest

from tests.support.console import console
from tests.support.equipment import declare_servers, server, write_skill
from tests.support.projects import check, contents
from tests.support.workers import role


def test_with_no_files_it_lists_what_the_agent_is_given_and_leaves_nothing(claude):
    claude.write("CLAUDE.md", "Keep it tidy.\n")
    write_skill(claude, "claude", "release")
    declare_servers(claude, "claude", shop=server(claude, "works"), dead=server(claude, "crashes"))
    before = contents(claude.root)
    outcome = claude.run("try", "--agent", "claude")
    lines = [" ".join(line.split()) for line in outcome.out.splitlines()]
    assert outcome.code == 1 and lines[0].startswith("✗ BLOCKED"), outcome
    assert {"Credential ANTHROPIC_API_KEY", "Instructions ✓ CLAUDE.md", "Hooks none"} <= set(lines)
    assert "✓ shop 5 tools: fail, flood, hang, look_up, put_item" in lines and "release" in outcome.out
    assert outcome.out.index("DATABASE_URL is not set") < outcome.out.index("Claude Code 2.")
    assert claude.env["ANTHROPIC_API_KEY"] not in outcome.out
    assert contents(claude.root) == before and not claude.state.exists()


def test_a_command_gets_a_verdict_its_output_and_advice(claude):
    refused = claude.run("try", "--agent", "claude", "--", "python3", "-c", "print(6 * 7)")
    assert refused.code == 1 and "permissions.allow" in refused.out and "42" not in refused.out.split()

    launch = ("--launch", "claude -p --allowedTools Bash --")
    passed = claude.run("try", *launch, "--", "python3 -c 'print(6 * 7)' | cat")
    assert passed.code == 0 and "│ 42" in passed.out

    failed = claude.run("try", "--json", *launch, "--", "sh", "-c", "echo broken; exit 3")
    assert (failed.code, failed.report["output"], failed["try"]["probes"][0]["exit_code"]) == (1, "broken", 3)
    assert "preflight fix" not in json.dumps(failed["try"]) and failed["try"]["probes"][0]["log"] is None


def test_a_role_comes_from_the_approved_settings_with_its_needs(claude):
    claude.manifest(check("never", "false"))
    claude.settings(workers={"builder": role("claude -p --", needs={"commands": ["npm test"]})})
    unapproved = claude.run("try")
    assert unapproved.code == 1 and "has not been approved" in unapproved.out and not claude.state.exists()

    claude.run("approve")
    before = contents(claude.state)
    outcome = claude.run("try", "--json")
    assert outcome.gate("command:npm test")["kind"] == "command-refused" and not outcome.report["checks"]
    assert contents(claude.state) == before

    claude.settings(workers={"builder": role("claude -p --allowedTools Bash --")})
    changed = claude.run("try", "--role", "builder", "--", "touch", "made")
    assert changed.code == 1 and "not approved" in changed.out and not (claude.root / "made").exists()


@pytest.mark.parametrize(
    ("arguments", "fault"),
    [
        ([], "is not on PATH"),
        (["--launch", "claude 'open"], "no closing quotation"),
        (["--launch", ""], "give the agent's command line"),
        (["--launch", "true"], "nothing to try"),
        (["--role", "builder"], "has no manifest"),
        (["--agent", "claude", "--role", "builder"], "not allowed with"),
        (["npm", "test"], "Put `--` before the command"),
    ],
)
def test_bad_usage_is_explained(shop, arguments, fault):
    outcome = shop.run("try", *arguments)
    assert outcome.code == 2 and fault in outcome.err, outcome


def test_several_agents_or_roles_need_a_choice(claude):
    assert "Pick one with --agent" in claude.run("try").err
    claude.manifest(check("runs", "true"))
    claude.settings(workers={"builder": role("claude -p"), "tester": role("claude -p")})
    assert "Pick one with --role" in claude.run("try").err
    assert "They have: builder, tester" in claude.run("try", "--role", "planner").err


async def test_the_console_offers_the_list_without_a_manifest_and_has_it_for_each_worker(claude):
    (claude.bin / "claude").symlink_to(claude.real_bin / "claude")
    claude.env["PATH"] = claude.env["PATH"].replace(f"{claude.real_bin}:", "")
    claude.write("CLAUDE.md", "Keep it tidy.\n")
    async with console(claude) as operator:
        await operator.sees("no manifest yet")
        await operator.press("t")
        await operator.sees("Instructions ✓ CLAUDE.md")
        await operator.press("escape")

    claude.manifest(check("runs", "true", phase="planning"))
    claude.settings(workers={"builder": role("claude -p --", needs={"commands": ["ls"]})})
    async with console(claude, (120, 40)) as operator:
        await operator.settles("READY")
        assert "✓ command ls" in operator.screen and "─ no checks ─" in operator.screen
        await operator.press("2", "j")
        await operator.sees("What builder is given")
        assert "Instructions ✓ CLAUDE.md" in operator.screen
