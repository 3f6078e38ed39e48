"""Rehearsing the real OpenCode. It takes seconds to start, so each test asks several things of one run."""

import json
import sqlite3
from contextlib import closing

import pytest

from preflight_tui.common.blockers import BlockedError
from tests.agents.test_reads import FILES
from tests.support.agents import install_as_agent
from tests.support.projects import check
from tests.support.reports import log_of, verdicts
from tests.support.workers import check_with, in_worker, prober, supervising

CLEAR = {"external_directory": "deny"}
WITH_PLUGINS = {"OPENCODE_PURE": "0"}
KEY = {"type": "api", "key": "made-up"}
EXPIRED = {"type": "oauth", "access": "made-up-access", "refresh": "made-up-refresh", "expires": 1}
PLUGIN = """\
import { appendFileSync } from "node:fs"
export const Own = async ({ client }) => ({
  auth: {
    provider: "local",
    methods: [],
    loader: async (login) => {
      appendFileSync(process.env.SEEN, `login ${JSON.stringify(await login())}\\n`)
      await client.auth.set({ path: { id: "local" }, body: { type: "api", key: "refreshed" } })
      return {}
    },
  },
  "shell.env": async (_, output) => { output.env.FROM_PLUGIN = process.env.PREFLIGHT_REHEARSAL },
  "tool.execute.before": async (_, { args }) => {
    if (args.command === "touch guarded") throw new Error("Not on my watch")
    if (args.command === "touch replaced") args.command = "echo refused"
  },
})
"""


def rehearse(project, line="opencode run", *arguments, env=None, **fields):
    return check_with(project, line, *arguments, env=env, probe="rehearsal", **fields)


def rehearsal(project, line="opencode run"):
    return prober(project, line, probe="rehearsal")


def script_around(project, lines):
    install_as_agent(project, "opencode", f'#!/bin/sh\n{lines}\nexec {project.real_bin / "opencode"} "$@"\n')


def test_two_starts_probe_everything_and_leave_nothing(agents):
    script_around(agents, f'echo "$1" >>{agents.outside}/starts')
    rules = {"git push *": "ask", "curl *": "deny"}
    agents.opencode_config(permission=CLEAR | {"bash": rules}, agent={"build": {"steps": 2}}, shell="dash")
    agents.write("sub/file")
    ours = "${PREFLIGHT_REHEARSAL-}${XDG_DATA_HOME-}${OPENCODE_DB-}${OPENCODE_AUTH_CONTENT-}"
    agents.manifest(
        in_worker("where", f'pwd; echo "${{0##*/}} $RED $OPENCODE_CONFIG_CONTENT{ours}"', cwd="sub", env={"RED": "1"}),
        in_worker("slow", "echo begun; sleep 600", timeout_seconds=0.5, copy=False),
        in_worker("denied", "echo | curl example", copy=False),
        in_worker("asked", "git push origin", copy=False),
        in_worker("killed", "kill -KILL $$", copy=False),
        in_worker("much", "seq 100000; exit 7", copy=False),
    )
    inline = '{"username":"me"}'
    outcome = rehearse(agents, env={"OPENCODE_CONFIG_CONTENT": inline}, edits=["."])
    assert verdicts(outcome["where"]) == {"workspace": "READY", "copy": "READY"}, outcome
    assert log_of(outcome["where"]) == f"{agents.root}/sub\ndash 1 {inline}\n"
    assert f"{agents.root}/.preflight/" in log_of(outcome["where"], "copy")
    assert 'asks before it uses bash for "git push *"' in outcome["where"]["warnings"][0]
    assert outcome["slow"]["probes"][0]["timed_out"]
    assert "bash curl * is deny, and it said “The user has specified a rule" in outcome["denied"]["reason"]
    assert "bash git push * is ask, and it said “The user rejected permission" in outcome["asked"]["reason"]
    assert [outcome[name]["probes"][0]["exit_code"] for name in ("killed", "much")] == [137, 7]
    assert log_of(outcome["much"]) == "".join(f"{number}\n" for number in range(1, 100001))
    assert outcome.gate("agent")["status"] == "READY"
    (worker,) = outcome.report["workers"]
    assert (worker["probe"], worker["permissions_checked"], worker["sandbox_attested"]) == ("rehearsal", True, False)
    assert (agents.outside / "starts").read_text().split() == ["serve", "run"]
    assert not (agents.home / ".local/share/opencode").exists()
    assert not [*agents.state.glob("*/rehearsal-*"), *agents.root.glob("preflight-*")]


def test_plugins_and_servers_run_and_never_see_the_saved_login(agents):
    seen, data = agents.outside / "seen", agents.home / ".local/share"
    saved = agents.write(data / "opencode/auth.json", json.dumps({"local": EXPIRED}))
    agents.write(data / "server/notes", "its own data")
    agents.write(agents.opencode_home / "plugins/own.js", PLUGIN)
    server = ["sh", "-c", 'echo "server $PREFLIGHT_REHEARSAL $(cat "$XDG_DATA_HOME/server/notes")" >>"$SEEN"']
    agents.opencode_config(permission=CLEAR, mcp={"own": {"type": "local", "command": server}})
    agents.manifest(
        in_worker("guarded", "touch guarded", copy=False),
        in_worker("replaced", "touch replaced", copy=False),
        in_worker("told", 'test "$FROM_PLUGIN" = 1', copy=False),
    )
    outcome = rehearse(agents, "opencode run -m local/gpt-5", env=WITH_PLUGINS | {"SEEN": str(seen)}, edits=["."])
    assert "Not on my watch" in outcome["guarded"]["reason"], outcome
    assert "so “echo refused” ran" in outcome["replaced"]["warnings"][0]
    assert (outcome["told"]["status"], outcome.gate("agent")["status"]) == ("READY", "READY")
    assert set(seen.read_text().splitlines()) == {'login {"type":"api","key":"preflight"}', "server 1 its own data"}
    assert json.loads(saved.read_text()) == {"local": EXPIRED}
    assert (data / "server/notes").exists()


def test_the_agent_gate_follows_the_saved_login(agents):
    agents.use_opencodes_catalogue()
    agents.opencode_config(model="anthropic/claude-sonnet-4-6")
    saved = agents.write(agents.home / ".local/share/opencode/auth.json", json.dumps({"anthropic": KEY}))
    agents.manifest(check("runner", "true"))
    assert rehearse(agents, edits=["."]).code == 0
    saved.write_text("{}")
    assert "no credential for its provider anthropic" in agents.check().gate("agent")["reason"]


def test_the_agent_gate_names_each_fault(agents):
    agents.opencode_config(permission={"edit": {"docs/*": "deny"}})
    agents.write("docs/file")
    agents.write("a")
    agents.manifest(check("runner", "true"))
    reason = rehearse(agents, "opencode run --agent explore -m local/test -f a", edits=["docs"]).gate("agent")["reason"]
    assert "no primary agent explore" in reason
    assert "the prompt would not reach the agent" in reason
    assert "edit docs/* is deny" in reason


@pytest.mark.parametrize("sees_images", [True, False])
def test_files_are_read_whole_with_the_shell_denied(agents, sees_images):
    model = {"limit": {"context": 100, "output": 10}, "modalities": {"input": ["text", "image"], "output": ["text"]}}
    agents.opencode_config(permission={"bash": "deny"})
    if sees_images:
        agents.write("opencode.json", json.dumps({"provider": {"local": {"models": {"test": model}}}}))
    contents = FILES | {"empty.txt": "", "blank.txt": "\n\n", "lines.txt": "1: a\n\n(b)\n</content>\n" * 1200}
    contents |= {f"part-{number}.html": "<p>" for number in range(30 * sees_images)}
    files = {name: agents.write(name, content) for name, content in contents.items()}
    worker, found = rehearsal(agents), {}
    with supervising(agents) as supervisor, worker.started(supervisor):
        found.update(worker.read(files | {"gone.txt": agents.root / "gone.txt"}, supervisor, 1))
    faults = {name: fault for name, fault in found.items() if fault}
    assert found.keys() == {*files, "gone.txt"}
    assert "File not found" in faults.pop("gone.txt")
    assert "2000 characters" in faults.pop("line.txt")
    assert "binary" in faults.pop("font.woff2")
    assert "read *.env is ask" in faults.pop("site.env")
    assert sees_images or "takes no image input" in faults.pop("shot.png")
    assert not faults


@pytest.mark.parametrize(
    ("permission", "reason"),
    [({"webfetch": "ask"}, r"its rule webfetch \* is ask"), ({"*": "deny"}, r"its rule \* \* is deny")],
)
def test_hopeless_rules_block_before_the_run(agents, permission, reason):
    agents.opencode_config(permission=permission)
    with (
        pytest.raises(BlockedError, match=reason),
        supervising(agents) as supervisor,
        rehearsal(agents).started(supervisor),
    ):
        pass


def test_a_shell_that_the_configuration_names_is_bound(agents):
    agents.opencode_config(shell="/bin/dash")
    assert "/bin/dash" in rehearsal(agents).files()


def test_what_cannot_be_rehearsed_blocks_before_any_start(agents):
    script_around(agents, f"touch {agents.outside}/started")

    def reason(line):
        with pytest.raises(BlockedError) as caught, supervising(agents) as own, rehearsal(agents, line).started(own):
            pass
        return caught.value.blocker.reason

    assert "--attach" in reason("opencode run --attach http://127.0.0.1:1")
    login = {"https://example.invalid": {"type": "wellknown", "key": "TOKEN", "token": "made-up"}}
    saved = agents.write(agents.home / ".local/share/opencode/auth.json", json.dumps(login))
    assert "your organisation" in reason("opencode run")
    saved.unlink()
    with closing(sqlite3.connect(saved.with_name("opencode.db"))) as database:
        database.executescript("CREATE TABLE account_state (active_org_id); INSERT INTO account_state VALUES ('o')")
    assert "your organisation" in reason("opencode run")
    assert not (agents.outside / "started").exists()
