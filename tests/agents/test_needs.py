"""A role's `needs`, what is looked at without them, and the tool check. tests/differential has the plain cases."""

import json

import pytest

from preflight_tui.agents.rehearsal.equipment import Declaration
from preflight_tui.agents.rehearsal.hooks import Hook, hook_warning
from preflight_tui.manifest.settings import AGENTS
from tests.support.agents import copilot_hooks, hooks
from tests.support.equipment import (
    INSTRUCTIONS,
    STRICT_LAUNCHES,
    declare_servers,
    gate_statuses,
    running_servers,
    server,
    settle,
    tool_calls,
    tool_check,
    write_skill,
)
from tests.support.projects import check, find_chromium
from tests.support.reports import blocked, log_of, proven
from tests.support.workers import LAUNCHES, builder, check_with, in_worker, role


@pytest.fixture
def shop(agents):
    agents.manifest(check("runs", "true", copy=False))
    return agents


def warnings(outcome):
    return "\n".join(outcome.gate("agent")["warnings"])


def given(outcome):
    return outcome.report["workers"][0]["given"]


@pytest.mark.parametrize("agent", AGENTS)
def test_the_projects_servers_are_waited_for_and_each_fault_blocks_with_no_setting(shop, agent):
    settle(shop, agent)
    faulty = ("babbles", "crashes", "floods", "hangs")
    declare_servers(shop, agent, 20, **{name: server(shop, name) for name in ("slow", *faulty)})
    outcome = check_with(shop, LAUNCHES[agent])
    reason = blocked(outcome.gate("agent"))
    states = {each["name"]: each["state"] for each in given(outcome)["servers"]}
    assert states == {"slow": "started"} | dict.fromkeys(faulty, "failed"), outcome
    assert all(f"the MCP server {name} did not start" in reason for name in faulty)
    assert "DATABASE_URL is not set" in reason or agent in ("codex", "opencode")
    assert "needs.servers" in outcome.gate("agent")["recovery"]
    assert not running_servers(shop) and not tool_calls(shop)


def test_a_server_of_the_users_or_a_skipped_one_only_warns_and_an_empty_list_opts_out(shop):
    settle(shop, "codex")
    shop.codex_config('mcp_servers.own.command = "false"\nmcp_servers.off = { command = "false", enabled = false }\n')
    declare_servers(shop, "codex", untrusted=server(shop, "works"))
    outcome = check_with(shop, LAUNCHES["codex"])
    assert outcome.code == 0
    assert "server own did not start" in warnings(outcome) and "does not start the MCP server untrusted" in warnings(
        outcome
    )
    assert "server off" not in warnings(outcome)

    outcome = check_with(shop, LAUNCHES["codex"], needs={"servers": ["untrusted", "off", "onw"]})
    assert "trust_level" in outcome.gate("server:untrusted")["recovery"]
    assert "turns it off" in blocked(outcome.gate("server:off"))
    assert (
        outcome.gate("server:onw")["kind"] == "unknown-name" and "are: own," in outcome.gate("server:onw")["recovery"]
    )

    flag = "-c mcp_servers.given.command=/bin/false"
    assert check_with(shop, f"{LAUNCHES['codex']} {flag}").gate("agent")["kind"] == "server-failed"
    outcome = check_with(shop, f"{LAUNCHES['codex']} {flag}", needs={"servers": []})
    assert outcome.code == 0 and "the mcp server" not in warnings(outcome).lower()


def test_a_servers_secret_stays_out_of_the_report(shop):
    settle(shop, "claude")
    entry = {
        "command": "sh",
        "args": ["-c", "echo bad $SHOP_TOKEN >&2", "key-0123"],
        "env": {"SHOP_TOKEN": "made-up-4567"},
    }
    shop.write(".mcp.json", json.dumps({"mcpServers": {"shop": entry}}))
    outcome = check_with(shop, LAUNCHES["claude"])
    assert "It printed: bad" in blocked(outcome.gate("agent"))
    assert "made-up-4567" not in outcome.out and "key-0123" not in outcome.out


@pytest.mark.parametrize("agent", AGENTS)
def test_fix_proves_the_rule_for_a_tool_and_calls_nothing(shop, agent):
    settle(shop, agent)
    shop.opencode_config(permission={"external_directory": "deny", "shop_put_item": "deny"})
    declare_servers(shop, agent, shop=server(shop, "works"))
    outcome = check_with(shop, STRICT_LAUNCHES[agent], needs={"tools": ["shop/put.item"]})
    assert outcome.gate("tool:shop/put.item")["kind"] in ("tool-refused", "unprovable")
    fixed = shop.run("fix", "--yes", "--json")
    assert fixed.code == 0 and len(proven(fixed)["tool:shop/put.item"]) == 1, fixed
    assert not tool_calls(shop)


def test_fix_proves_rules_for_a_command_that_is_never_run_and_for_a_skill(shop):
    settle(shop, "claude")
    write_skill(shop, "claude", "release", "allowed-tools: Bash(ls)\n")
    line = f"touch {shop.outside}/ran && git push"
    outcome = check_with(shop, "claude -p --", needs={"commands": [line], "skills": ["release"], "tools": ["WebFetch"]})
    assert set(gate_statuses(outcome).values()) == {"BLOCKED"}
    assert "would stop and ask" in blocked(outcome.gate("skill:release"))
    assert shop.run("fix", "--yes").code == 0
    assert {f"Bash({line})", "Skill(release)", "WebFetch"} <= set(builder(shop)["command"])
    assert "acceptEdits" not in builder(shop)["command"] and not (shop.outside / "ran").exists()


@pytest.mark.parametrize(
    ("agent", "flags", "name"),
    [
        ("codex", "-c mcp_servers.shop.tools.put_item.approval_mode=approve", "put_item"),
        ("copilot", "--allow-tool 'shop(put.item)' -p", "put.item"),
    ],
)
def test_a_rule_in_a_spelling_that_the_agent_ignores_proves_nothing(shop, agent, flags, name):
    settle(shop, agent)
    declare_servers(shop, agent, shop=server(shop, "works"))
    shop.manifest(tool_check("stores", f"shop/{name}"))
    line = f"{STRICT_LAUNCHES[agent].removesuffix(' -p')} {flags}"
    outcome = check_with(shop, line, needs={"tools": [f"shop/{name}"]})
    assert (outcome.gate(f"tool:shop/{name}")["kind"], outcome["stores"]["kind"]) == ("unprovable", "tool-refused")
    assert shop.run("fix", "stores", "--yes", "--json")["stores"]["status"] == "READY"


def test_an_approval_in_a_project_that_codex_does_not_trust_proves_nothing(shop):
    settle(shop, "codex")
    program, *arguments = server(shop, "works")
    shop.codex_config(f"mcp_servers.shop = {{ command = {json.dumps(program)}, args = {json.dumps(arguments)} }}\n")
    shop.write(".codex/config.toml", 'mcp_servers.shop.default_tools_approval_mode = "approve"\n')
    outcome = check_with(shop, LAUNCHES["codex"], needs={"tools": ["shop/fail"]})
    assert outcome.gate("tool:shop/fail")["kind"] == "unprovable"


def test_a_resumed_launch_has_its_needs_proven_too(shop):
    settle(shop, "claude")
    needs = {"commands": ["git push"], "tools": ["WebFetch"]}
    outcome = check_with(shop, "claude -p --continue --allowedTools WebFetch 'Bash(git push)' --", needs=needs)
    assert outcome.code == 0 and len(gate_statuses(outcome)) == 2, outcome


def test_a_skill_is_judged_with_its_keys_and_the_lines_that_it_runs(shop):
    settle(shop, "claude")
    write_skill(shop, "claude", "plain", "allowed-tools: []\n")
    write_skill(shop, "claude", "narrowing", '"disallowed-tools": Write\n')
    path = write_skill(shop, "claude", "running")
    path.write_text(f"{path.read_text()}Status: !`python3 -V`\n")
    outcome = check_with(shop, "claude -p --", needs={"skills": ["plain", "narrowing", "running"]})
    assert list(gate_statuses(outcome).values()) == ["READY", "BLOCKED", "BLOCKED"], json.dumps(outcome.report["gates"])
    assert proven(shop.run("fix", "skill:running", "--yes", "--json")) == {"skill:running": ["allow:Bash(python3 -V)"]}


def test_a_rule_that_denies_every_use_blocks_the_tool(shop):
    settle(shop, "claude")
    shop.claude_config(permissions={"deny": ["Edit(**)", "WebFetch(domain:*)"], "allow": ["WebFetch"]})
    outcome = check_with(shop, LAUNCHES["claude"], needs={"tools": ["Edit", "WebFetch", "Read"]})
    assert list(gate_statuses(outcome).values()) == ["BLOCKED", "BLOCKED", "READY"]


def test_a_need_is_stale_once_its_skill_or_import_has_gone(shop):
    settle(shop, "claude")
    shop.write_all({"CLAUDE.md": "Read **@docs/style.md** first.\n", "docs/style.md": "Be plain.\n"})
    skill = write_skill(shop, "claude", "release")
    assert check_with(shop, "claude -p --", needs={"skills": ["release"], "instructions": ["CLAUDE.md"]}).code == 0
    skill.unlink()
    (shop.root / "docs/style.md").unlink()
    assert list(gate_statuses(shop.status()).values()) == ["STALE", "STALE"]
    assert list(gate_statuses(shop.run("resume", "--json")).values()) == ["BLOCKED", "BLOCKED"]


@pytest.mark.parametrize(
    ("text", "brief", "warning"),
    [
        ("NTFY_TOKEN=made-up-0123 curl -H 'Authorization: made-up-4567' example.invalid", "curl", None),
        ("https://me:made-up@example.invalid/made-up-0123", "https://example.invalid", None),
        ("uv run hooks/gone.py --key made-up", "hooks/gone.py", "is missing"),
        ("python3 -u guard.py", "guard.py", "relative path"),
        ("python3 -m guard.main", "python3", None),
        ("bash -c 'cat a/b'", "bash", None),
        ('"$CLAUDE_PROJECT_DIR"/guard.py', "$CLAUDE_PROJECT_DIR/guard.py", "not executable"),
        ("node $CLAUDE_PROJECT_DIR/guard.py", "$CLAUDE_PROJECT_DIR/guard.py", None),
        ("", "", None),
    ],
)
def test_a_hook_is_named_by_its_script_alone_and_warned_of_if_that_can_not_run(tmp_path, text, brief, warning):
    (tmp_path / "guard.py").touch()
    hook = Hook("PreToolUse", text)
    found = hook_warning(hook, tmp_path, tmp_path, follows_the_shell=True)
    assert hook.brief == f"PreToolUse: {brief}"
    assert warning in found if warning else found is None


def test_the_secrets_in_a_servers_entry_are_found_wherever_they_stand():
    entry = {
        "args": ["--api-key", "made-up-1111", "--token=made-up-2222", "--port", "8080", "db://me:made-up-3333@host/x"],
        "url": "https://example.invalid/mcp?api_key=made-up-4444&view=compact",
        "headers": {"Authorization": "Bearer made-up-5555", "X-API-Key": "made-up-6666", "Accept": "application/json"},
    }
    secrets = Declaration("shop", entry, None, is_the_projects=True).secrets
    assert secrets == {f"made-up-{str(number) * 4}" for number in range(1, 7)}


def test_an_unknown_name_gets_the_nearest_real_ones(shop):
    settle(shop, "claude")
    declare_servers(shop, "claude", shop=server(shop, "works"))
    write_skill(shop, "claude", "release")
    shop.write("CLAUDE.md", "Keep it tidy.\n")
    needs = {"tools": ["shop/lookup", "Webfetch", "shpo/look_up"], "skills": ["relase"], "instructions": ["CLAUD.md"]}
    gates = [gate for gate in check_with(shop, "claude -p --", needs=needs).report["gates"] if ":" in gate["id"]]
    assert {gate["kind"] for gate in gates} == {"unknown-name"}
    nearest = [gate["recovery"].split(": ")[1].split()[0].rstrip(",.") for gate in gates]
    assert nearest == ["shop/look_up", "WebFetch", "shop", "CLAUDE.md", "release"]


def test_a_tool_that_only_a_call_can_prove_points_to_a_tool_check(shop):
    settle(shop, "claude")
    shop.claude_config(hooks=hooks(PreToolUse="echo no >&2; exit 2"))
    declare_servers(shop, "claude", shop=server(shop, "works"))
    shop.manifest(tool_check("looks", "shop/look_up"))
    write_skill(shop, "claude", "release")
    needs = {"tools": ["shop/look_up"], "skills": ["release"]}
    outcome = check_with(shop, "claude -p --allowedTools mcp__shop --", needs=needs)
    assert outcome.gate("skill:release")["kind"] == "unprovable"
    gate = outcome.gate("tool:shop/look_up")
    assert gate["kind"] == "unprovable" and "a check that has `tool`" in gate["recovery"]
    assert outcome["looks"]["kind"] == "tool-refused" and not tool_calls(shop)


@pytest.mark.parametrize("model", ["gpt-5.5", "gpt-5.2"])
def test_codex_has_its_tools_found_however_its_model_is_offered_them(shop, model):
    settle(shop, "codex")
    declare_servers(shop, "codex", **{"my-db": server(shop, "works")})
    shop.manifest(tool_check("looks", "my-db/look_up"))
    outcome = check_with(shop, f"{LAUNCHES['codex']} -m {model}")
    assert outcome.code == 0 and log_of(outcome["looks"]).count("three in stock") == 1, outcome
    assert sorted(given(outcome)["servers"][0]["tools"]) == ["fail", "flood", "hang", "look_up", "put_item"]


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_call_that_hangs_ends_at_its_deadline_and_spares_the_other_checks(shop, agent):
    settle(shop, agent)
    shop.env |= {"CLAUDE_AUTO_BACKGROUND_TASKS": "1", "CLAUDE_CODE_MCP_AUTO_BACKGROUND_MS": "200"}
    declare_servers(shop, agent, shop=server(shop, "works"))
    flag = {"claude": "--allowedTools mcp__shop --", "codex": "-c mcp_servers.shop.default_tools_approval_mode=approve"}
    checks = tool_check("floods", "shop/flood"), tool_check("hangs", "shop/hang", timeout_seconds=2)
    shop.manifest(*checks, in_worker("runs", "true"))
    outcome = check_with(shop, f"{LAUNCHES[agent].removesuffix(' --')} {flag[agent]}")
    assert outcome.statuses == {"floods": "READY", "hangs": "BLOCKED", "runs": "READY"}, outcome
    assert outcome["hangs"]["kind"] == "timed-out" and "no answer in 2s" in outcome["hangs"]["reason"]
    assert not running_servers(shop)


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_tool_check_opens_a_page_with_playwright(shop, agent):
    settle(shop, agent)
    browser = ["--headless", "--no-sandbox", "--isolated", "--executable-path", find_chromium(whole=False)]
    argv = [str(shop.real_bin / "playwright-mcp"), *browser, "--output-dir", str(shop.outside / "pages")]
    declare_servers(shop, agent, playwright=argv)
    pages = {"opens": "data:text/html,<title>The shop</title>", "is-down": "http://127.0.0.1:9999/"}
    shop.manifest(*(tool_check(name, "playwright/browser_navigate", input={"url": url}) for name, url in pages.items()))
    assert check_with(shop, STRICT_LAUNCHES[agent])["opens"]["kind"] == "tool-refused"
    outcome = shop.run("fix", "opens", "--yes", "--json")
    assert outcome.statuses == {"opens": "READY", "is-down": "BLOCKED"}, outcome
    assert "Page Title: The shop" in log_of(outcome["opens"]) and len(outcome["opens"]["probes"]) == 1
    assert "ERR_CONNECTION_REFUSED" in outcome["is-down"]["reason"]


def test_instructions_that_are_cut_warn_by_default_block_if_named_and_are_fixed(shop):
    settle(shop, "codex")
    shop.write("AGENTS.md", "".join(f"Rule {number} is to be kept by all.\n" for number in range(2000)))
    outcome = check_with(shop, LAUNCHES["codex"])
    assert outcome.code == 0 and "Codex cuts AGENTS.md at line 1059 of 2000" in warnings(outcome)
    outcome = check_with(shop, LAUNCHES["codex"], needs={"instructions": ["AGENTS.md"]})
    assert outcome.gate("instructions:AGENTS.md")["kind"] == "instructions-lost" and not warnings(outcome)
    assert proven(shop.run("fix", "--yes", "--json")) == {"instructions:AGENTS.md": ["instructions"]}

    shop.write("AGENTS.override.md", "")
    assert shop.status().gate("instructions:AGENTS.md")["status"] == "STALE"
    assert "AGENTS.override.md in the place of AGENTS.md" in blocked(shop.check().gate("instructions:AGENTS.md"))


@pytest.mark.parametrize("agent", AGENTS)
def test_an_import_must_arrive_too_however_the_file_was_saved(shop, agent):
    settle(shop, agent)
    text = (
        "\ufeff# Café\r\n<!-- a note -->\r\n\r\nAsk\t@someone about `@docs/gone.md`, and read @docs/style.md now.\r\n"
    )
    text += "A zero\u200bwidth sign.\r\n\r\n~~~\r\n@docs/gone.md\r\n~~~\r\n\r\n@docs/more.md\r\n"
    shop.write("docs/more.md", "And more.\n")
    shop.write_all({INSTRUCTIONS[agent]: text, "docs/style.md": 'Use <long> & "clear" names.\n'})
    gate = check_with(shop, LAUNCHES[agent], needs={"instructions": [INSTRUCTIONS[agent]]}).gate(
        f"instructions:{INSTRUCTIONS[agent]}"
    )
    if agent in ("codex", "opencode"):  # they have no imports, so only a line of its own is meant as one
        assert "imports @docs/more.md, which" in blocked(gate)
    else:
        assert gate["status"] == "READY", gate


def test_claude_code_is_watched_for_lost_instructions_ignored_settings_and_broken_guards(shop):
    settle(shop, "claude")
    shop.write_all({"CLAUDE.md": "See @docs/gone.md\n", "AGENTS.md": "Keep it tidy.\n", "guard.sh": "true\n"})
    shop.write(".claude/settings.json", json.dumps({"permissions": {"allow": ["Bash(ls)"]}}))
    guards = hooks(PreToolUse="sh guard.sh", Stop='"$CLAUDE_PROJECT_DIR"/gone.sh', SessionStart="echo a/b")
    shop.claude_config(hooks=guards, permissions={"allow": ["Bash("]})
    outcome = check_with(shop, "claude -p --")
    expected = [
        "loads CLAUDE.md in the place of AGENTS.md",
        "CLAUDE.md imports @docs/gone.md, which does not exist",
        "PreToolUse: guard.sh names its script by a relative path",
        "gone.sh can't run, since that file is missing",
        'Invalid permission rule "Bash("',
        "has not been trusted",
    ]
    assert outcome.code == 0 and len(outcome.gate("agent")["warnings"]) == len(expected), warnings(outcome)
    assert all(words in warnings(outcome) for words in expected), warnings(outcome)


@pytest.mark.parametrize("agent", AGENTS)
def test_a_guard_that_is_silently_off_is_a_warning(shop, agent):
    settle(shop, agent)
    shop.claude_config(hooks=hooks(PreToolUse="exit 2"), disableAllHooks=True)
    shop.gemini_config(hooks=hooks(BeforeTool="exit 2"), hooksConfig={"enabled": False})
    shop.write(shop.codex_home / "hooks.json", json.dumps({"hooks": hooks(PreToolUse="exit 2")}))
    shop.write(shop.opencode_home / "plugins/guard.js", "export const Guard = async () => ({})\n")
    shop.write(".github/hooks/guard.json", json.dumps({"version": 1, "hooks": copilot_hooks(preToolUse="exit 2")}))
    outcome = check_with(shop, STRICT_LAUNCHES[agent].replace("--trust-folder ", ""))
    (warning,) = outcome.gate("agent")["warnings"]
    assert outcome.code == 0 and " skips " in warning and given(outcome)["hooks"] == []


@pytest.mark.parametrize("fields", [{"command": ["codex", "exec"], "probe": "helper"}, {"command": ["true"]}])
def test_without_a_rehearsal_a_need_and_a_tool_check_block_and_say_so(shop, fields):
    shop.manifest(tool_check("looks", "shop/look_up"))
    shop.settings(workers={"builder": role("") | fields | {"needs": {"commands": ["ls"]}}})
    outcome = shop.check()
    assert outcome.gate("command:ls")["kind"] == outcome["looks"]["kind"] == "unprovable"
    assert shop.run("exec", "--phase", "build").code == 125


def test_a_launch_that_can_not_be_rehearsed_does_not_start_if_it_has_a_need(shop):
    settle(shop, "codex")
    line = "codex exec --oss --local-provider local"
    assert check_with(shop, line).code == 0
    outcome = check_with(shop, line, needs={"skills": ["release"]})
    assert outcome.code == 1 and outcome.gate("skill:release")["stopped_by"] == "agent"


@pytest.mark.parametrize(
    ("fields", "fault"),
    [
        ({"argv": ["true"]}, "Remove argv"),
        ({"execution": "runner"}, "needs execution: worker"),
        ({"copy": True, "reuse": True}, "Remove copy and reuse"),
        ({"tool": {"name": "look_up"}}, "must be SERVER/TOOL"),
        ({"tool": None}, "argv: is required"),
    ],
)
def test_a_faulty_tool_check_is_refused(project, fields, fault):
    project.manifest(tool_check("looks", "shop/look_up") | fields)
    outcome = project.run("validate")
    assert outcome.code == 2 and fault in outcome.err
