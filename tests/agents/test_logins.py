"""Which credential a launch really uses, and whether the agent gate can tell when it has none."""

import json
import re
import shlex
import time

import pytest

from tests.support.agents import web_token
from tests.support.projects import check
from tests.support.workers import prober, role

LATER = 4_000_000_000_000
CLAUDE_LOGIN = {"accessToken": "saved", "refreshToken": "r", "expiresAt": LATER, "scopes": ["user:inference"]}
CODEX = "codex exec -c features.enable_request_compression=false"


def claude_login(project, **fields):
    project.claude_config()
    project.write(project.home / ".claude/.credentials.json", json.dumps({"claudeAiOauth": CLAUDE_LOGIN | fields}))


def claude_without_key(project, **settings):
    project.claude_config(**settings)
    del project.env["ANTHROPIC_API_KEY"]


def codex_built_in(project, toml=""):
    addresses = f'openai_base_url = "{project.url}"\nchatgpt_base_url = "{project.endpoint.origin}"\n'
    project.write(project.codex_home / "config.toml", f"{addresses}features.plugins = false\n{toml}")


def codex_login(project, **fields):
    codex_built_in(project)
    tokens = {"id_token": web_token(), "access_token": "saved", "refresh_token": "r", "account_id": "a"} | fields
    saved = {"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": time.strftime("%Y-%m-%dT%H:%M:%SZ")}
    project.write(project.codex_home / "auth.json", json.dumps(saved))


def copilot_state(project, **state):
    project.copilot_config()
    for name in ("COPILOT_PROVIDER_BASE_URL", "COPILOT_PROVIDER_API_KEY", "COPILOT_OFFLINE"):
        del project.env[name]
    project.env |= dict.fromkeys(["COPILOT_DEBUG_GITHUB_API_URL", "COPILOT_API_URL"], project.endpoint.origin)
    project.write(project.home / ".copilot/config.json", json.dumps(state))


def copilot_login(project):
    account = {"host": "https://github.com", "login": "me"}
    tokens = {"https://github.com:me": "gho_saved"}
    copilot_state(project, loggedInUsers=[account], lastLoggedInUser=account, copilotTokens=tokens)


def through_endpoint(project):
    """What an agent would send to its vendor goes to the endpoint, which refuses it."""
    return {"HTTPS_PROXY": project.endpoint.origin, "NO_PROXY": "127.0.0.1"}


def launch(project, line, **settings):
    """What `exec` said, and the credentials that the real agent then sent."""
    project.manifest(check("ok", "true"))
    project.settings(workers={"builder": role(line)}, **settings)
    project.run("approve")
    project.endpoint.requests.clear()
    with project.endpoint.playing(iter(())):
        outcome = project.run("exec", "--phase", "build", "--arg", "go", env=through_endpoint(project))
    sent = (each.headers.get(name) for each in project.endpoint.requests for name in ("authorization", "x-api-key"))
    return outcome, {value.split()[-1] for value in sent if value}


def gate(project, line, **env):
    project.manifest(check("ok", "true"))
    project.settings(workers={"builder": role(line)})
    return project.check("--approve", env=env).gate("agent")


def fault(project, line, **env):
    """The gate's finding on the credential, as one text. Making it starts no agent."""
    worker = prober(project, line, env=env)
    missing = worker._agent.missing_credential(worker._config)
    return f"{missing.reason}. {missing.recovery}" if missing else ""


@pytest.mark.parametrize(
    ("line", "log_in", "name", "login"),
    [
        ("claude -p", claude_login, "ANTHROPIC_API_KEY", "saved"),
        (CODEX, codex_login, "CODEX_API_KEY", "saved"),
        ("copilot --no-auto-update -p", copilot_login, "GH_TOKEN", "gho_saved"),
    ],
    ids=["claude", "codex", "copilot"],
)
def test_a_key_is_not_billed_beside_a_subscription_unless_it_is_passed(agents, line, log_in, name, login):
    log_in(agents)
    agents.env[name] = key = "github_pat_or_other_key"
    warning = f"{name} is withheld, since it would be billed"
    outcome, sent = launch(agents, line)
    assert (sent, outcome.err.count(warning)) == ({login}, 1), outcome
    assert warning in agents.run("check").out
    outcome, sent = launch(agents, line, pass_env=[name])
    assert (sent, warning in outcome.err) == ({key}, False), outcome


def test_a_key_stays_where_the_subscription_would_not_be_used_or_would_go_to_another_party(agents):
    def withheld(line, **env):
        return prober(agents, line, env=env).environment.outranking

    claude_login(agents)
    server = shlex.quote(json.dumps({"mcpServers": {"a": {"env": {"KEY": "${ANTHROPIC_API_KEY}"}}}}))
    assert withheld(f"claude --mcp-config {server} -p") == ("ANTHROPIC_API_KEY",)
    both = withheld("claude -p", ANTHROPIC_BASE_URL="", ANTHROPIC_AUTH_TOKEN="token")
    assert both == ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
    assert not withheld("claude --bare -p")
    assert not withheld("claude -p", ANTHROPIC_BASE_URL="https://api.anthropic.com.gateway.invalid")
    assert not withheld("claude -p", ANTHROPIC_AUTH_TOKEN="of-a-local-gateway")
    claude_login(agents, refreshToken=None, expiresAt=1000)
    assert not withheld("claude -p")
    assert withheld("claude -p", CLAUDE_CODE_OAUTH_TOKEN="token") == ("ANTHROPIC_API_KEY",)
    codex_login(agents)
    for override in ("forced_login_method=api", "openai_base_url=https://gateway.invalid", "model_provider=ollama"):
        assert not withheld(f"codex exec -c {override}", CODEX_API_KEY="key")


def test_a_login_that_cannot_work_is_no_credential(agents):
    claude_login(agents, accessToken="", refreshToken="")
    blocked = gate(agents, "claude -p", ANTHROPIC_API_KEY="")
    assert (blocked["status"], "Log in again" in blocked["recovery"]) == ("BLOCKED", True)
    for fields in ({"accessToken": ""}, {"expiresAt": 1000, "refreshToken": None}, {"scopes": []}):
        claude_login(agents, **fields)
        assert "Log in again" in fault(agents, "claude -p", ANTHROPIC_API_KEY="")
    claude_login(agents, expiresAt=1000)
    assert not fault(agents, "claude -p", ANTHROPIC_API_KEY="")

    for access in ("", web_token(exp=1000)):
        codex_login(agents, access_token=access, refresh_token="")
        assert "codex login" in fault(agents, "codex exec")
    codex_login(agents, access_token=web_token(exp=1000))
    assert not fault(agents, "codex exec")

    agents.gemini_config(security={"auth": {"selectedType": "oauth-personal"}})
    saved = agents.write(agents.home / ".gemini/oauth_creds.json", '{"access_token": "a", "expiry_date": 1000}')
    assert "log in" in fault(agents, "gemini -p")
    saved.write_text('{"refresh_token": "r", "expiry_date": 1000}')
    assert not fault(agents, "gemini -p")

    logins = {
        "empty": {"type": "api", "key": ""},
        "expired": {"type": "oauth", "access": "a", "refresh": "", "expires": 1000},
        "renewable": {"type": "oauth", "access": "a", "refresh": "r", "expires": 1000},
    }
    opencode = prober(agents, "opencode run", env={"OPENCODE_AUTH_CONTENT": json.dumps(logins)})
    assert list(opencode._agent.saved_logins(opencode._config)) == ["renewable"]


def test_codex_is_not_launched_with_a_key_that_its_settings_forbid(agents):
    codex_built_in(agents, 'forced_login_method = "chatgpt"')
    assert "log you out" in fault(agents, "codex exec", CODEX_API_KEY="key")


def test_bare_claude_code_takes_only_the_helper_of_its_own_flag(agents):
    claude_without_key(agents, apiKeyHelper="echo helped")
    assert "bare mode" in fault(agents, "claude --bare -p")
    assert "bare mode" in fault(agents, "claude -p", CLAUDE_CODE_SIMPLE="1")
    assert "Not logged in" in by_hand(agents, "claude --bare -p go")
    assert launch(agents, """claude --bare --settings '{"apiKeyHelper": "echo given"}' -p""")[1] == {"given"}


def by_hand(project, line, **env):
    with project.endpoint.playing(iter(())):
        ended = project.call(*shlex.split(line), env=through_endpoint(project) | env)
    return ended.out + ended.err


def test_copilot_takes_neither_a_classic_token_nor_a_switch_for_a_login(agents):
    copilot_state(agents, storeTokenPlaintext=True)
    assert "copilot login" in fault(agents, "copilot -p")
    assert "classic token in GH_TOKEN" in fault(agents, "copilot -p", GH_TOKEN="ghp_a", GITHUB_TOKEN="github_pat_b")
    assert "(ghp_) are not supported" in by_hand(agents, "copilot --no-auto-update -p go", GH_TOKEN="ghp_a")
    assert not fault(agents, "copilot -p", GH_TOKEN="github_pat_b")


def test_an_empty_variable_hides_geminis_key(agents):
    agents.gemini_config()
    agents.write(agents.home / ".gemini/.env", "GEMINI_API_KEY=saved\n")
    assert re.search("empty GEMINI_API_KEY hides.*Unset", fault(agents, "gemini -p", GEMINI_API_KEY=""))


def test_codex_ignores_a_projects_provider_and_so_does_the_gate(agents):
    trust = f'[projects."{agents.root}"]\ntrust_level = "trusted"\n'
    codex_built_in(agents, trust)
    own = f'model_provider = "own"\nmodel_providers.own = {{ name = "own", base_url = "{agents.url}"'
    agents.write(".codex/config.toml", f"{own} }}")
    assert gate(agents, "codex exec")["status"] == "BLOCKED"
    agents.write(".codex/config.toml", f'{own}, env_key = "UNUSED_KEY" }}')
    agents.env["CODEX_API_KEY"] = "built-in"
    outcome, sent = launch(agents, CODEX)
    assert (sent, "UNUSED_KEY" in outcome.err) == ({"built-in"}, False), outcome


def test_the_keys_that_are_ignored_in_a_project_are_those_that_codex_names(agents):
    codex_built_in(agents, f'[projects."{agents.root}"]\ntrust_level = "trusted"\n')
    texts = """
        apps_mcp_product_sku chatgpt_base_url experimental_realtime_webrtc_call_base_url model model_provider
        experimental_realtime_ws_base_url openai_base_url profile
    """
    tables = "mcp_servers model_providers otel permissions profiles responses_api_metadata shell_environment_policy"
    values = dict.fromkeys(texts.split(), '"x"') | dict.fromkeys(tables.split(), "{}")
    values |= {"notify": "[]", "cli_auth_credentials_store": '"file"', "forced_login_method": '"api"'}
    agents.write(".codex/config.toml", "".join(f"{key} = {value}\n" for key, value in values.items()))
    said = by_hand(agents, f"{CODEX} go", CODEX_API_KEY="key")
    ignored = re.search(r"project-local config keys in \S+: (.*?)\. If", said)[1].split(", ")
    assert prober(agents, "codex exec")._config.layers[2].keys() == values.keys() - set(ignored)


def test_the_files_that_codexs_configuration_names_are_bound(agents):
    trust = f'[projects."{agents.root}"]\ntrust_level = "trusted"\n'
    agents.codex_config(f'model_instructions_file = "a.md"\nagents.scout.config_file = "~/b.toml"\n{trust}')
    agents.write(".codex/config.toml", 'experimental_compact_prompt_file = "c.md"')
    named = [agents.codex_home / "a.md", agents.home / "b.toml", agents.root / ".codex/c.md", agents.root / "d.json"]
    for probe in ("helper", "rehearsal"):
        files = prober(agents, "codex exec -c model_catalog_json=d.json", probe=probe).files()
        assert set(map(str, named)) <= set(files)


def test_a_key_helper_gets_the_variables_that_it_reads(agents):
    agents.env |= {"GATEWAY_TOKEN": "of-the-gateway", "OTHER_TOKEN": "unrelated"}
    claude_without_key(agents, apiKeyHelper="echo $GATEWAY_TOKEN")
    outcome, sent = launch(agents, "claude -p")
    assert (sent, "Withheld from the launch: OTHER_TOKEN." in outcome.err) == ({"of-the-gateway"}, True), outcome
    assert "would not get GATEWAY_TOKEN" in fault(agents, "claude -p", GATEWAY_TOKEN="")
    script = agents.write(agents.home / "key", "#!/bin/sh\n# not OTHER_TOKEN\nprintenv GATEWAY_TOKEN\n", 0o755)
    provider = f'{{ name = "g", base_url = "{agents.url}", auth.command = "{script}" }}'
    codex_built_in(agents, f'model_provider = "g"\nmodel_providers.g = {provider}')
    outcome, sent = launch(agents, CODEX)
    assert (sent, "OTHER_TOKEN" in outcome.err.partition("Withheld")[2]) == ({"of-the-gateway"}, True), outcome
    agents.copilot_config()
    env = {"COPILOT_PROVIDER_API_KEY_COMMAND": "vault read -field=key model", "VAULT_TOKEN": "made-up"}
    assert "VAULT_TOKEN" in prober(agents, "copilot -p", env=env).environment.credentials


def test_a_helper_in_the_repository_keeps_nothing_and_the_block_names_the_variable(agents):
    agents.write("key", "#!/bin/sh\necho $GATEWAY_TOKEN\n", 0o755)
    claude_without_key(agents, apiKeyHelper="./key")
    blocked = gate(agents, "claude -p", GATEWAY_TOKEN="of-the-gateway")
    assert (blocked["status"], "pass_env: [GATEWAY_TOKEN]" in blocked["recovery"]) == ("BLOCKED", True)


def test_codexs_built_in_providers_keep_their_variables(agents):
    name = "amazon-bedrock-runtime"
    codex_built_in(agents, f'model_provider = "{name}"\nmodel_providers.{name}.base_url = "{agents.url}"')
    agents.env |= {
        "AWS_REGION": "us-east-1",
        "AWS_BEARER_TOKEN_BEDROCK": "of-bedrock",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    assert launch(agents, CODEX)[1] == {"of-bedrock"}
    env = {"GOOGLE_APPLICATION_CREDENTIALS": "key.json"}
    assert prober(agents, "codex exec -c model_provider=gcp", env=env).environment.credentials == tuple(env)


def test_a_workload_identity_is_kept_for_the_launch_and_is_not_presented_by_a_rehearsal(agents):
    (agents.codex_home / "config.toml").write_text("")
    token_file = str(agents.write(agents.home / "token", "made-up"))
    env = {"OPENAI_FEDERATION_RULE_ID": "rule", "OPENAI_IDENTITY_TOKEN_FILE": token_file}
    assert "OPENAI_IDENTITY_TOKEN_FILE" in prober(agents, "codex exec", env=env).environment.values
    assert gate(agents, "codex exec", **env, **through_endpoint(agents))["status"] == "READY"
    assert "not complete" in fault(agents, "codex exec", OPENAI_FEDERATION_RULE_ID="rule", CODEX_API_KEY="key")
