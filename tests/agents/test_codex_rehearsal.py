"""What a rehearsal of Codex sends and leaves behind, and the shell that its probes get."""

import json
import shlex

import pytest

from preflight_tui.agents.base import Invocation, Job
from preflight_tui.agents.codex import AGENT
from preflight_tui.agents.codex.script import CodexWire
from preflight_tui.agents.roles import read_worker
from preflight_tui.manifest.settings import Role
from preflight_tui.verdict.run import find_run
from tests.differential.harness import Row, set_up
from tests.differential.test_codex import (
    DRIVER,
    WRITER,
    built_in_provider,
    config,
    hook,
    login_shell,
    saved_login,
    script_around,
)
from tests.support.reports import log_of
from tests.support.workers import check_with, in_worker, supervising

KEY = {"LOCAL_API_KEY": "made-up-key-0123"}


@pytest.mark.parametrize(
    "env", [{}, {"CODEX_API_KEY": "made-up-key"}, {"CODEX_ACCESS_TOKEN": "at-made-up"}], ids=["login", "key", "token"]
)
def test_no_credential_or_prompt_is_sent_and_an_expired_login_is_not_refreshed(agents, monkeypatch, env):
    """The user's endpoint is also the proxy for everything, so the fixture sees any other request."""
    built_in_provider(agents)
    (login,) = saved_login(expiry=1).values()
    saved = agents.write(agents.codex_home / "auth.json", login)
    seen = []
    monkeypatch.setattr(CodexWire, "is_background_request", lambda _, request: seen.append(request))
    command = shlex.split("codex exec -s workspace-write 'my own prompt'")
    worker = read_worker("builder", Role(phase="build", command=command, probe="rehearsal"))
    run = find_run(agents.root, None, agents.state)
    run.store.folder.mkdir(parents=True, exist_ok=True)
    proxies = dict.fromkeys(["HTTP_PROXY", "HTTPS_PROXY"], agents.endpoint.origin)
    codex = AGENT.prober(Invocation(worker, command, run.project, run.store.folder, agents.env | proxies | env))
    with supervising(agents) as supervisor, codex.started(supervisor):
        assert codex.probe(Job(["true"], agents.root, 60), supervisor, len).code == 0
    assert len(seen) == 2
    assert not any("authorization" in request.headers for request in seen)
    assert "made-up" not in repr(seen) and "my own prompt" not in repr(seen)
    assert saved.read_text() == login


def test_only_hooks_and_servers_run_and_they_are_told_why(agents):
    def note(name):
        return f'echo "$PREFLIGHT_REHEARSAL" >{agents.outside}/{name}.note'

    agents.codex_config(
        f"notify = {json.dumps(['sh', '-c', note('notify')])}\n"
        f'otel.exporter.otlp-http = {{ endpoint = "{agents.url}/logs", protocol = "json" }}\n'
        f'[mcp_servers.mine]\ncommand = "sh"\nargs = {json.dumps(["-c", note("server")])}\n'
    )
    agents.write(agents.codex_home / "hooks.json", *hook("Bash", note("hook")).values())
    before = (agents.codex_home / "config.toml").read_text()
    agents.manifest(in_worker("ok", "true"))
    line = f"{WRITER} --dangerously-bypass-hook-trust -o {agents.outside}/last.note"
    assert check_with(agents, line, env=KEY, probe="rehearsal").code == 0
    assert {path.stem: path.read_text() for path in agents.outside.glob("*.note")} == {"hook": "1\n", "server": "1\n"}
    assert (agents.codex_home / "config.toml").read_text() == before
    assert not list(agents.codex_home.rglob("*.jsonl"))


def test_a_command_may_outlast_the_yield_and_one_that_misses_the_hook_is_not_ready(agents):
    agents.manifest(in_worker("slow", "echo before; sleep 1.5; echo after; exit 7", copy=False))
    entry = check_with(agents, WRITER, env=KEY, probe="rehearsal")["slow"]
    assert (entry["probes"][0]["exit_code"], log_of(entry)) == (7, "before\nafter\n")
    agents.write(agents.home / ".profile", "unset BASH_ENV\n")
    agents.manifest(in_worker("ok", "true"))
    entry = check_with(agents, f"{WRITER} --disable shell_snapshot", env=KEY, probe="rehearsal")["ok"]
    assert "did not read Preflight's start-up hook" in entry["reason"]


def start_up_file(name, more=""):
    """It leaves an exported variable, which every later shell has, and a plain one, which only this shell has."""
    return f"export EXPORTED_{name}=1; plain_{name}=1\n{more}"


BASH = {
    "~/.profile": start_up_file("profile", "shared() { :; }; export -f shared\n"),
    "~/.bashrc": start_up_file("rc"),
    "~/own": start_up_file("own"),
}
ZSH = login_shell("zsh") | {
    f"~/{folder}.z{name}": start_up_file(f"{folder[:-1]}{name}")
    for folder in ("", "dot/")
    for name in ("shenv", "profile", "shrc")
}
DESCRIBE = (
    "PATH=/usr/bin:/bin; command -v shared; "
    "set | grep -E '^(EXPORTED_|plain_|BASH_ENV=|ZDOTDIR=|SHOP=|PREFLIGHT_(SH|REH))' | sort"
)


def shell_row(name, files, flags="", policy="", **env):
    prepare = config(f"[shell_environment_policy]\n{policy}\n")
    return Row(name, f"codex exec {flags}", DESCRIBE, files=files, prepare=prepare, env={"SHOP": "1"} | env)


@pytest.mark.real_parts
@pytest.mark.parametrize(
    "row",
    [
        shell_row("inherited BASH_ENV", BASH, BASH_ENV="@HOME@/own"),
        shell_row("BASH_ENV from a profile", BASH | {"~/.profile": "export BASH_ENV=~/own"}),
        shell_row("a bash script around Codex", BASH | script_around('"$@"', "bash")),
        shell_row("no SHLVL", BASH, SHLVL=None, BASH_ENV="@HOME@/own"),
        shell_row("core", BASH, policy='inherit = "core"', BASH_ENV="@HOME@/own"),
        shell_row("none", BASH | login_shell("bash"), policy='inherit = "none"'),
        shell_row("include_only", BASH, policy='include_only = ["PATH", "HOME"]'),
        shell_row("exclude", BASH, policy='exclude = ["bash_*", "SHOP"]', BASH_ENV="@HOME@/own"),
        shell_row("no login shell", BASH, "-c allow_login_shell=false", 'inherit = "core"'),
        shell_row("no snapshot", BASH, "--disable shell_snapshot"),
        shell_row("zsh", ZSH),
        shell_row("inherited ZDOTDIR", ZSH, ZDOTDIR="@HOME@/dot"),
        shell_row("ZDOTDIR from .zshenv", ZSH | {"~/.zshenv": "export ZDOTDIR=~/dot"}),
        shell_row("zsh with no snapshot", ZSH | {"~/.zshenv": "ZDOTDIR=~/dot"}, "--disable shell_snapshot"),
    ],
    ids=lambda row: row.name,
)
def test_a_probe_gets_the_shell_that_the_real_launch_gets(row):
    with set_up(DRIVER, row) as made:
        outcome = made.check("rehearsal")
        assert outcome.code == 0, outcome
        real = made.launch().answers[-1].text.partition("\nOutput:\n")[2]
        assert "EXPORTED_" in real
        assert log_of(outcome["probe-0"]) == real
