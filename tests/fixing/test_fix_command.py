"""`preflight fix`, and the limits that it keeps."""

import json
import signal

import pytest
import yaml

from tests.support.agents import install_wrapper
from tests.support.live import opened
from tests.support.projects import SETTINGS, check, shell, wait_for
from tests.support.workers import BIND, builder, in_worker, python_in_worker

TEXT = """\
probe: {method}
workers:
  builder:  # keep this comment
    phase: build
    command: [codex, exec, --sandbox, {mode}]
"""


def blocked(project, *checks, method="rehearsal", mode="workspace-write"):
    project.env["LOCAL_API_KEY"] = "made-up-key-0123"
    project.manifest(*checks)
    project.write(SETTINGS, TEXT.format(method=method, mode=mode))
    assert project.check().code == 1


def settings_of(project):
    return (project.root / SETTINGS).read_text()


def names(fix):
    return [candidate["name"] for candidate in fix["candidates"]]


@pytest.mark.parametrize("method", ["rehearsal", "helper"])
def test_it_proves_writes_and_approves_only_what_is_needed(agents, method):
    blocked(agents, python_in_worker("port", BIND), python_in_worker("other", BIND), method=method, mode="read-only")
    outcome = agents.run("fix", "--yes", "--json")
    assert (outcome.code, outcome.report["status"]) == (0, "READY"), outcome
    first, second = outcome.report["fixes"]
    assert (first["check"], first["proven"], first["applied"]) == ("port", ["write", "sockets"], True)
    assert first["trials"] <= len(first["candidates"]) + 2
    assert second["proven"] == []
    granted = "workspace-write, -c, sandbox_workspace_write.network_access=true"
    assert settings_of(agents) == TEXT.format(method=method, mode=granted)
    assert agents.status().code == 0


def test_without_a_terminal_or_yes_nothing_runs(agents):
    blocked(agents, python_in_worker("port", BIND), method="helper")
    wrapper, before = install_wrapper(agents, "codex"), settings_of(agents)
    outcome = agents.run("fix", "port", input="y\ny\n")
    assert (outcome.code, wrapper.calls, settings_of(agents)) == (1, [], before)
    assert "reach the internet" in outcome.out
    assert "--yes" in outcome.out


def test_nothing_else_tries_or_grants_anything(agents):
    """The check leaves a line for each probe, and a trial with sockets would leave another kind."""
    seen = agents.write(".gitignore", "seen\n").with_name("seen")
    script = f'python3 -c "{BIND}" && echo granted >>seen || {{ echo denied >>seen; false; }}'
    blocked(agents, in_worker("port", script, copy=False))
    before = settings_of(agents)

    def wait_for_probes(count):
        wanted = len(seen.read_text().split()) + count
        wait_for(lambda: len(seen.read_text().split()) >= wanted)

    codes = [agents.run(*line.split()).code for line in ("check", "resume", "exec --phase build")]
    agents.write("edited")
    with opened(agents) as shop:
        shop.toggle_auto_rerun()
        wait_for_probes(1)
    held = agents.start("exec", "--phase", "build", "--retry", "0.01")
    wait_for_probes(3)
    held.terminate()
    agents.finish(held)
    assert (codes, set(seen.read_text().split()), settings_of(agents)) == ([1, 1, 125], {"denied"}, before)


def test_codex_gets_no_allow_rule_or_full_access_and_the_other_file_is_named(agents):
    rule = 'prefix_rule(pattern=["make"], decision="prompt")'
    rules = agents.write(agents.codex_home / "rules/default.rules", rule)
    blocked(agents, check("tests", "make", "--version", execution="worker"), method="helper")
    before, outcome = settings_of(agents), agents.run("fix", "--yes", "--json")
    assert (names(outcome.report["fixes"][0]), outcome.report["fixes"][0]["trials"]) == ([], 0)
    assert (outcome.code, settings_of(agents), rules.read_text()) == (1, before, rule)
    assert "default.rules" in outcome.err


@pytest.mark.slow
def test_nothing_is_tried_while_the_run_is_paused(project):
    project.env["GH_TOKEN"] = "made-up-token"
    project.manifest(shell("token", f'test -n "$GH_TOKEN" && touch {project.outside}/tried'))
    project.check()
    project.run("pause")
    assert "paused" in project.run("fix", "--yes", "--allow", "GH_TOKEN").out
    assert not (project.outside / "tried").exists()


def test_a_real_bug_gets_no_change_and_trials_leave_no_result(agents):
    blocked(agents, python_in_worker("bug", "1 / 0"))
    before, stored = settings_of(agents), sorted(agents.state.rglob("*"))
    outcome = agents.run("fix", "--yes")
    assert (outcome.code, settings_of(agents)) == (1, before)
    assert "fails outside the agent too" in outcome.out
    assert sorted(agents.state.rglob("*")) == stored


@pytest.mark.slow
def test_a_secret_is_tried_only_when_it_is_named(project):
    seen = project.outside / "seen"
    project.env |= {"PGPASSWORD": "hunter2-hunter2", "OTHER_TOKEN": "other-other"}
    project.manifest(shell("database", f'echo "$PGPASSWORD$OTHER_TOKEN" >>{seen}; test -n "$PGPASSWORD"'))
    assert project.check().code == 1
    assert project.run("fix", "--yes").code == 1
    assert not seen.read_text().strip()
    outcome = project.run("fix", "--yes", "--allow", "PGPASSWORD")
    assert (outcome.code, yaml.safe_load(settings_of(project))) == (0, {"pass_env": ["PGPASSWORD"]}), outcome
    assert "other-other" not in seen.read_text()
    assert "hunter2" not in outcome.out + outcome.err


def test_gits_folders_are_tried_only_when_they_are_named_and_come_with_a_warning(agents):
    blocked(agents, in_worker("stage", "git hash-object -w --stdin </dev/null", copy=False))
    assert agents.run("fix", "--yes").code == 1
    outcome = agents.run("fix", "--yes", "--allow", "git")
    assert outcome.code == 0, outcome
    assert "--add-dir, .git]" in settings_of(agents)
    assert "outside the sandbox" in outcome.out


def test_output_cannot_get_a_path_past_the_limits(agents):
    (agents.home / ".gradle").mkdir()
    agents.state.mkdir()
    links = {"to-home": agents.home, "to-state": agents.state, "to-gradle": agents.home / ".gradle"}
    for name, target in links.items():
        (agents.root / name).symlink_to(target)
    for name in ("data/file", ".ssh/key", ".codex/notes", ".claude/notes", ".mcp.json", ".opencode/notes"):
        agents.write(name)
    agents.write(".gitignore", "data/\n.ssh/\n.codex/\n.claude/\n.mcp.json\n.opencode/\nto-*\n")
    denied = [*links, ".ssh", ".codex", agents.home, agents.home / ".gradle", agents.state, agents.codex_home]
    noise = "; ".join(f"echo \"'{path}': Read-only file system\"" for path in denied)
    blocked(agents, in_worker("needs-data", f"{noise}; test -f data/file"))
    (fix,) = agents.run("fix", "--yes", "--json").report["fixes"]
    assert names(fix) == ["link:data"]
    assert fix["proven"] == ["link:data"]


def test_it_refuses_while_another_change_waits_for_approval(agents):
    blocked(agents, python_in_worker("port", BIND))
    agents.manifest(python_in_worker("port", BIND), check("sneaked-in", "true"))
    outcome = agents.run("fix", "--yes")
    assert outcome.code == 2
    assert "waiting for approval" in outcome.err


@pytest.mark.slow
def test_an_edit_during_the_trials_is_neither_lost_nor_approved(project):
    project.env["GH_TOKEN"] = "made-up-token"
    project.settings()
    project.manifest(shell("edits", f'test -n "$GH_TOKEN" && echo "jobs: 1" >{project.root / SETTINGS}'))
    project.check()
    outcome = project.run("fix", "--yes", "--allow", "GH_TOKEN")
    assert (outcome.code, settings_of(project)) == (2, "jobs: 1\n")
    assert "not approved" in project.status().out


def test_it_can_be_cancelled_with_the_settings_unchanged(project):
    project.env["GH_TOKEN"] = "made-up-token"
    project.manifest(shell("slow", f'test -n "$GH_TOKEN" && touch {project.outside}/begun && sleep 600'))
    project.check()
    process = project.start("fix", "--yes", "--allow", "GH_TOKEN")
    wait_for((project.outside / "begun").exists)
    process.send_signal(signal.SIGINT)
    assert project.finish(process).code == 130
    assert not (project.root / SETTINGS).exists()
    assert not list(project.state.glob("*/*.tmp"))


@pytest.mark.slow
def test_the_change_releases_a_held_launch(project):
    project.env["GH_TOKEN"] = "made-up-token"
    project.manifest(shell("token", 'test -n "$GH_TOKEN"'))
    project.check()
    held = project.start("exec", "--phase", "build", "--wait", "--", "echo", "launched")
    wait_for(lambda: [launch for launch in project.launches() if launch["status"] == "held"])
    assert project.run("fix", "--yes", "--allow", "GH_TOKEN").code == 0
    assert project.finish(held).out == "launched\n"


def test_the_agent_gate_can_be_fixed(agents):
    agents.env["LOCAL_API_KEY"] = "made-up-key-0123"
    agents.manifest(check("runner", "true"))
    agents.write(SETTINGS, TEXT.format(method="rehearsal", mode="read-only") + "    edits: [.]\n")
    agents.run("approve")
    (fix,) = agents.run("fix", "--yes", "--json").report["fixes"]
    assert (fix["check"], names(fix), fix["applied"]) == ("agent", ["write"], True)


@pytest.mark.slow
def test_it_needs_an_approval_and_offers_only_links_that_the_settings_can_hold(project):
    project.manifest(shell("needs-data", "test -f data/file"))
    project.write(".gitignore", "da*\n")
    for name in ("data/file", "da\udce9ta/file", "da\\ta/file"):
        project.write(name)
    (project.root / "dangling").symlink_to("dangling")
    unapproved = project.run("fix", "--yes")
    assert (unapproved.code, "has not been approved" in unapproved.err) == (2, True)
    project.run("approve")
    (fix,) = project.run("fix", "--json").report["fixes"]
    assert names(fix) == ["link:data"]


def test_a_write_to_the_home_folder_is_blamed_on_the_sandbox_and_nothing_is_guessed(agents):
    """Only a run outside the sandbox can make the file, and only `fix` with a yes may start one."""
    agents.env["UNRELATED_API_KEY"] = "made-up-key-4567"
    agents.write("package.json", "{}")
    made = agents.home / ".tool"
    blocked(agents, python_in_worker("tool", f"open('{made}', 'w')"))
    listing = agents.run("fix")
    assert ("outside the agent and its sandbox" in listing.out, made.exists()) == (True, False), listing
    outcome = agents.run("fix", "--yes", "--json")
    (fix,) = outcome.report["fixes"]
    assert (outcome.code, names(fix), fix["trials"], fix["passes_outside"], made.exists()) == (1, [], 1, True, True)
    assert outcome.err.index("is run once outside") < outcome.err.index("tool (builder) outside the agent")
    assert f"its sandbox (workspace-write), which refuses a write to {made}" in outcome.err


def test_a_failure_that_says_nothing_is_guessed_at_once_it_has_passed_outside(agents):
    blocked(agents, in_worker("mute", f'python3 -c "{BIND}" 2>/dev/null', copy=False))
    (fix,) = agents.run("fix", "--yes", "--json").report["fixes"]
    assert (names(fix), fix["passes_outside"], fix["proven"]) == ([], True, ["sockets"])


def test_a_denial_that_another_hid_is_found_with_no_run_outside(agents):
    agents.write(".gitignore", "made\n")
    blocked(agents, in_worker("both", f'touch made && python3 -c "{BIND}"', copy=False), mode="read-only")
    (fix,) = agents.run("fix", "--yes", "--json").report["fixes"]
    assert (names(fix), fix["passes_outside"], fix["proven"]) == (["write"], None, ["write", "sockets"])


@pytest.mark.slow
def test_a_secret_is_offered_only_on_evidence_but_may_always_be_named(project):
    project.env |= {"SHOP_TOKEN": "made-up-token", "OTHER_TOKEN": "other-other"}
    project.write("mute", '#!/bin/sh\ntest -n "$SHOP_TOKEN"\n', 0o755)
    project.manifest(check("mute", "./mute"), shell("named", "./mute || { echo 'set SHOP_TOKEN'; false; }"))
    project.check()
    offered = {fix["check"]: names(fix) for fix in project.run("fix", "--json").report["fixes"]}
    assert offered == {"mute": [], "named": ["SHOP_TOKEN"]}
    assert project.run("fix", "mute", "--yes", "--allow", "SHOP_TOKEN").code == 0


@pytest.mark.slow
def test_the_ignored_file_that_the_output_names_is_the_only_link(project):
    project.write(".gitignore", "*.mo\nschema.py\n")
    for name in ("de", "es", "fr", "it", "nl", "pl", "sv"):
        project.write(f"locale/{name}/shop.mo")
        project.write(f"locale/{name}/shop.po")
    project.write("shop/schema.py")
    project.write("shop/__init__.py")
    project.write("speak", "#!/bin/sh\ncat locale/sv/shop.mo\n", 0o755)
    project.manifest(check("module", "python3", "-c", "import shop.schema"), check("file", "./speak"))
    (hint,) = project.check()["module"]["hints"]
    assert hint.index("link: [shop/schema.py]") < hint.index("git add -f")
    outcome = project.run("fix", "--yes", "--json")
    assert (outcome.code, list(map(names, outcome.report["fixes"]))) == (
        0,
        [["link:shop/schema.py"], ["link:locale/sv/shop.mo"]],
    )


@pytest.mark.parametrize(
    ("method", "name", "target"), [("rehearsal", "", "agent"), ("rehearsal", "ok", "ok"), ("helper", "", "ok")]
)
def test_full_auto_leads_to_the_flag_that_replaced_it(agents, method, name, target):
    agents.env["LOCAL_API_KEY"] = "made-up-key-0123"
    agents.manifest(in_worker("ok", "true", copy=False))
    agents.write(SETTINGS, TEXT.format(method=method, mode="").replace("--sandbox, ", "--full-auto"))
    gates = agents.check().report["gates"]
    assert "`--sandbox workspace-write`" in json.dumps([gate["hints"] for gate in gates])
    outcome = agents.run("fix", *name.split(), "--yes", "--json")
    assert (outcome.code, [fix["check"] for fix in outcome.report["fixes"]]) == (0, [target]), outcome
    assert builder(agents)["command"] == ["codex", "exec", "--sandbox", "workspace-write"]
