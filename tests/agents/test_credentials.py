"""Which variables a launch keeps for its agent, and what it says of them."""

import json
import subprocess

import pytest

from tests.support.agents import install_wrapper
from tests.support.projects import check
from tests.support.workers import check_with, in_worker, prober, role

CODEX_NEEDS = """
[mcp_servers.local]
command = "true"
env_vars = ["SERVER_TOKEN", { name = "TABLE_TOKEN" }, "HOME", "GIT_DIR"]
[mcp_servers.remote]
url = "http://127.0.0.1:1"
bearer_token_env_var = "BEARER_TOKEN"
env_http_headers = { X-Key = "HEADER_KEY" }
[mcp_servers.off]
command = "true"
enabled = false
env_vars = ["OTHER_TOKEN"]
"""
SERVER = {"type": "local", "command": ["true"], "environment": {"TOKEN": "{env:SERVER_TOKEN}"}}


def made_up(names):
    return {name: f"made-up-{name.lower()}" for name in names.split()}


def environment_of(project, line, names, **env):
    return prober(project, line, env=made_up(names) | env).environment


def test_codex_keeps_what_its_provider_and_its_servers_name(agents):
    agents.codex_config(CODEX_NEEDS)
    kept = "BEARER_TOKEN CODEX_ACCESS_TOKEN HEADER_KEY LOCAL_API_KEY SERVER_TOKEN TABLE_TOKEN TEAM_KEY"
    line = "codex exec -c model_providers.local.env_http_headers.X-Team=TEAM_KEY"
    environment = environment_of(agents, line, f"{kept} OTHER_TOKEN GIT_DIR")
    assert environment.credentials == tuple(kept.split())
    assert (environment.withheld, environment.asked) == (("GIT_DIR", "OTHER_TOKEN"), ())
    assert environment.secrets == set(made_up(kept).values())


def test_opencode_keeps_what_its_providers_and_its_servers_name(agents):
    off = SERVER | {"enabled": False, "environment": {"TOKEN": "{env:OTHER_TOKEN}"}}
    agents.opencode_config(
        model="alibaba/qwen",
        small_model="friendli/small",
        agent={"scout": {"model": "amazon-bedrock/scout"}, "plan": {"model": "openai/gpt-5"}},
        provider={
            "alibaba": {"options": {"headers": {"X-Key": "{env:HEADER_KEY}"}}},
            "unused": {"options": {"apiKey": "{env:UNUSED_KEY}"}},
        },
        mcp={"on": SERVER, "off": off},
    )
    kept = "AWS_SESSION_TOKEN DASHSCOPE_API_KEY FRIENDLI_TOKEN HEADER_KEY OPENCODE_AUTH_CONTENT SERVER_TOKEN"
    environment = environment_of(agents, "opencode run", f"{kept} AWS_REGION OPENAI_API_KEY OTHER_TOKEN UNUSED_KEY")
    assert environment.credentials == tuple(kept.split())
    assert environment.secrets == set(made_up(kept).values())


def test_opencode_finds_its_providers_with_the_variables_that_are_kept(agents):
    """These are among the providers whose key can't be told from their name."""
    providers = ["alibaba", "clarifai", "digitalocean", "io-net", "thinkingmachines", "volcengine"]
    names = "DASHSCOPE_API_KEY CLARIFAI_PAT DIGITALOCEAN_ACCESS_TOKEN IOINTELLIGENCE_API_KEY TINKER_API_KEY ARK_API_KEY"
    agents.opencode_config(model=None, enabled_providers=providers)
    path = agents.opencode_home / "opencode.json"
    path.write_text(path.read_text().replace('"model": null, ', ""))
    agents.use_opencodes_catalogue()
    values = environment_of(agents, "opencode run", names).values
    listing = subprocess.run(
        [agents.real_bin / "opencode", "models"],
        cwd=agents.root,
        env=values,
        capture_output=True,
        text=True,
        check=True,
    )
    assert sorted({line.partition("/")[0] for line in listing.stdout.split()}) == providers


def test_opencodes_fetched_catalogue_counts_unless_it_is_damaged_or_in_the_repository(agents):
    agents.use_opencodes_catalogue()

    def kept(cache, content):
        (cache / "opencode").mkdir(parents=True, exist_ok=True)
        (cache / "opencode/models.json").write_text(content)
        names = "NEWER_KEY DASHSCOPE_API_KEY"
        return environment_of(agents, "opencode run -m alibaba/qwen", names, XDG_CACHE_HOME=str(cache)).credentials

    catalogue = json.dumps({"alibaba": {"env": ["NEWER_KEY"], "models": {}}})
    assert kept(agents.home / "cache", catalogue) == ("NEWER_KEY",)
    assert kept(agents.home / "cache", catalogue[:20]) == ("DASHSCOPE_API_KEY",)
    assert kept(agents.root / "cache", catalogue) == ("DASHSCOPE_API_KEY",)


@pytest.mark.parametrize(
    ("config", "kept", "asked"),
    [
        ({"model": "github-copilot/gpt-5"}, (), ("GITHUB_TOKEN",)),
        ({"mcp": {"own": SERVER}}, (), ("SERVER_TOKEN",)),
        ({"provider": {"local": {"env": ["GITHUB_TOKEN"]}}}, (), ("GITHUB_TOKEN",)),
        ({"model": "house/large"}, ("HOUSE_TOKEN",), ()),
    ],
)
def test_the_projects_opencode_configuration_keeps_nothing_of_its_own(agents, config, kept, asked):
    agents.opencode_config(provider={"house": {"options": {"apiKey": "{env:HOUSE_TOKEN}"}}})
    agents.write("opencode.json", json.dumps(config))
    environment = environment_of(agents, "opencode run", "GITHUB_TOKEN SERVER_TOKEN HOUSE_TOKEN")
    assert (environment.credentials, environment.asked) == (kept, asked)


def test_a_personal_file_that_is_linked_into_the_repository_keeps_nothing(agents):
    (agents.codex_home / "config.toml").unlink()
    (agents.codex_home / "config.toml").symlink_to(agents.write("codex.toml", CODEX_NEEDS))
    assert environment_of(agents, "codex exec", "SERVER_TOKEN").asked == ("SERVER_TOKEN",)


def test_a_launch_names_what_it_passes_and_what_the_project_asks_for(agents):
    codex = install_wrapper(agents, "codex")
    agents.codex_config(f'[projects."{agents.root}"]\ntrust_level = "trusted"\n')
    agents.write(".codex/config.toml", '[mcp_servers.own]\ncommand = "true"\nenv_vars = ["SERVER_TOKEN"]\n')
    agents.manifest(in_worker("ok", "true", copy=False))
    env = made_up("LOCAL_API_KEY SERVER_TOKEN")
    assert "pass_env: [SERVER_TOKEN]" in check_with(agents, "codex exec", env=env, probe="helper").out
    launch = agents.run("exec", "--phase", "build", env=env)
    assert "Credentials passed to the launch: LOCAL_API_KEY." in launch.err
    assert launch.err.count("pass_env: [SERVER_TOKEN]") == 1
    agents.settings(workers={"builder": role("codex exec", probe="helper")}, pass_env=["SERVER_TOKEN"])
    agents.check("--approve", env=env)
    launch = agents.run("exec", "--phase", "build", env=env)
    assert "Credentials passed to the launch: LOCAL_API_KEY" in launch.err
    assert "asks for" not in launch.err
    assert "made-up" not in launch.err
    assert ["SERVER_TOKEN" in each["env"] for each in codex.launches] == [False, True]


def test_the_agent_gate_does_not_count_a_key_that_is_withheld(agents):
    agents.write("codex/config.toml", (agents.codex_home / "config.toml").read_text())
    agents.write(".gitignore", "codex/\n")
    agents.manifest(check("runner", "true"), in_worker("ok", "true", copy=False))
    env = made_up("LOCAL_API_KEY") | {"CODEX_HOME": str(agents.root / "codex")}
    outcome = check_with(agents, "codex exec", env=env, probe="rehearsal")
    gate = outcome.gate("agent")
    assert gate["status"] == "BLOCKED"
    assert "pass_env: [LOCAL_API_KEY]" in gate["recovery"]
