"""From a real agent's denial to a need or a check, and on to a launch that does the work."""

import json
import shlex

import pytest
import yaml

from tests.support.calls import edit_call, shell_calls, tool_call
from tests.support.debriefs import LAUNCHES, causes, last_debrief, launch, launch_lines, restrict
from tests.support.equipment import declare_servers, server
from tests.support.projects import EXEC, MANIFEST, SETTINGS, check, contents
from tests.support.terminal import terminal
from tests.support.workers import BIND, builder, edit_builder

SPELLINGS = ["make test", "make test V=1", "make test 2>&1 | tail -5"]


def lessons(project, *flags):
    return {each["name"]: each for each in project.run("learn", "--json", *flags).report["lessons"]}


@pytest.mark.parametrize("agent", ["claude", "opencode", "gemini", "copilot"])
def test_a_denied_command_blocks_the_next_launch_until_a_fix_allows_its_spellings(agents, agent):
    restrict(agents, agent)
    launch_lines(agents, agent, *SPELLINGS[:2])
    assert lessons(agents)["make test"]["adds"] == ["make test *", *SPELLINGS[:2]]
    assert agents.run("learn", "--add", "make test").code == 0
    assert agents.run(*EXEC, "--arg", "Work.").code == 125
    assert agents.run("fix", "--yes").code == 0
    answers = launch_lines(agents, agent, *SPELLINGS[:2], "make test V=2", "git push").answers
    assert ["tests pass" in answer for answer in answers] == [True, True, True, False]
    assert list(causes(last_debrief(agents))) == ["git push"]


def test_a_denied_launch_needs_you_wherever_it_is_shown(agents):
    events = agents.outside / "events"
    restrict(agents, "claude", notify=["sh", "-c", f"cat >> {events}"])
    outcome = launch_lines(agents, "claude", *SPELLINGS, "git push")
    summary = "exited 0 · 4 denied · nothing changed"
    status, everywhere = agents.run("status").out, agents.run("status", "--all").out
    *_, ended = map(json.loads, events.read_text().splitlines())
    texts = [
        outcome.err,
        status,
        everywhere,
        agents.run("logs", "builder").err,
        agents.run("report").out,
        ended["text"],
    ]
    assert [summary in text for text in texts] == [True] * 6
    assert ("succeeded" not in status, everywhere[0], ended["event"]) == (True, "!", "succeeded")

    launch_lines(agents, "claude", "sh ok.sh")
    assert "denials: none recorded" in agents.run("status").out
    assert agents.run("status", "--all").out[0] == "✓"


def test_nothing_is_written_unless_it_is_picked_and_on_offer(agents):
    restrict(agents, "claude", has_hook=True)
    launch_lines(agents, "claude", "make test", "git push", "sh ok.sh guarded", "python3 -c a", "python3 -c b")
    before = contents(agents.root / "qualification")
    listed = agents.run("learn")
    assert "lets any code run" in listed.out and "Nothing was added" in listed.out
    assert {name: (each["offered"], each["lets_any_code_run"]) for name, each in lessons(agents).items()} == {
        "python3": (True, True),
        "make test": (True, False),
        "git push": (False, False),
        "sh ok.sh guarded": (False, False),
    }
    for flags, words in [
        (["--add", "make test", "--add", "git push"], "meant to be refused"),
        (["--add", "make tset"], "On offer: `python3`, `make test`"),
        (["--add", "make test", "--json"], "only lists"),
        (["--add", "make test", "--role", "other"], "There are: builder"),
        (["nobody"], "No launch has"),
    ]:
        refused = agents.run("learn", *flags)
        assert (refused.code, words in refused.err) == (2, True), refused
    assert contents(agents.root / "qualification") == before

    manifest = (agents.root / MANIFEST).read_text()
    agents.manifest(check("planted", "true"))
    assert "waiting for approval" in agents.run("learn", "--add", "make test").err
    agents.write(MANIFEST, manifest)
    assert agents.run("learn", "--add", "python3 -c a").code == 0
    assert builder(agents)["needs"] == {"commands": ["python3 -c a"]}


def test_a_need_that_no_rule_cures_has_a_way_out(agents):
    restrict(agents, "claude")
    launch_lines(agents, "claude", "cat ../notes")
    assert agents.run("learn", "--add", "cat ../notes").code == 0
    recovery = agents.run("check", "--json").gate("command:cat ../notes")["recovery"]
    assert "--add-dir" in recovery and "take it out of the role's `needs.commands`" in recovery


def test_a_second_spelling_on_a_later_night_widens_what_was_learned(agents):
    restrict(agents, "claude")
    for message in ("one", "two"):
        launch_lines(agents, "claude", line := f"git commit -m {message}")
        assert agents.run("learn", "--add", line).code == 0
        assert agents.run("fix", "--yes").code == 0
    assert builder(agents)["needs"]["commands"] == ["git commit -m one", "git commit -m *", "git commit -m two"]


@pytest.mark.parametrize("agent", ["claude", "opencode", "gemini", "copilot"])
def test_fix_marks_a_rule_that_lets_any_code_run(agents, agent):
    restrict(agents, agent)
    edit_builder(agents, lambda role: role.update(needs={"commands": ["python3 *", "git stash *"]}))
    agents.run("approve")
    assert agents.run("fix").out.count("This lets any code run.") == 1


def test_a_refused_edit_and_tool_are_learned_and_the_settings_keep_their_layout(agents):
    declare_servers(agents, "claude", shop=server(agents, "works"))
    restrict(agents, "claude")
    text = "# Ours\r\nworkers:\r\n    builder:  # ours\r\n        phase: build\r\n        command: [claude, -p, --]\r\n"
    agents.write(SETTINGS, text)
    agents.run("approve")

    def script():
        yield from (edit_call("claude", path) for path in (agents.root / "cart.py", agents.home / "notes"))
        yield tool_call("claude", "shop", "put.item")

    launch(agents, script())
    assert agents.run("learn", "--add", "edits", "--add", "shop/put_item").code == 0
    added = "        edits: [.]\r\n        needs: {tools: [shop/put_item]}\r\n"
    assert (agents.root / SETTINGS).read_bytes().decode() == text + added
    assert agents.run("fix", "--yes").code == 0
    launch(agents, script())
    (denial,) = last_debrief(agents)["denied"]
    assert (denial["tool"], denial["input"]) == ("Write", {"file_path": str(agents.home / "notes")})
    assert not lessons(agents)["Write"]["offered"]


def test_a_learned_check_takes_its_own_confirmation_and_never_runs_outside_the_sandbox(agents):
    restrict(agents, "codex")
    launch_lines(agents, "codex", "sh outside.sh")
    refused = agents.run("learn", "--add", "sh outside.sh")
    assert (refused.code, "at every launch" in refused.err) == (2, True)
    assert agents.run("learn", "--add", "sh outside.sh", "--run-at-every-launch").code == 0
    learned = json.loads((agents.root / MANIFEST).read_text())["checks"][-1]
    assert (learned["argv"], learned["execution"]) == (["bash", "-eo", "pipefail", "-c", "sh outside.sh"], "worker")
    fixed = agents.run("fix", "--yes", "--json")
    assert (fixed.code, fixed.report["fixes"][0]["passes_outside"]) == (1, None)
    assert not (agents.home / "made").exists()
    assert "already there" in lessons(agents)["sh outside.sh"]["why_not"]


def test_a_check_that_is_learned_from_claude_codes_sandbox_holds_once_the_sandbox_allows_it(agents):
    restrict(agents, "claude", has_sandbox=True)
    launch_lines(agents, "claude", "sh outside.sh | tail")
    assert agents.run("learn", "--add", "sh outside.sh | tail", "--run-at-every-launch").code == 0
    assert agents.run("fix", "--yes").code == 1
    edit_builder(agents, lambda role: role["command"].insert(1, f"--add-dir={agents.home}"))
    agents.run("approve")
    assert agents.run("fix", "--yes").code == 0
    launch_lines(agents, "claude", "sh outside.sh | tail")
    assert last_debrief(agents)["denied"] == []


def test_a_refused_commit_is_learned_as_a_check_that_commits_nothing(agents):
    restrict(agents, "codex")
    agents.write("cart.py", "")
    lines = ["git add -A && git -c user.name=a -c user.email=a@b commit -m cart", "git add cart.py"]
    launch_lines(agents, "codex", *lines)
    assert agents.run("learn", "--add", lines[0], "--add", lines[1], "--run-at-every-launch").code == 0
    checks = json.loads((agents.root / MANIFEST).read_text())["checks"]
    assert [each["argv"][-1] for each in checks[1:]] == ["git add --dry-run ."]
    assert agents.run("fix", "--yes", "--allow", "git").code == 0
    assert "?? cart.py" in agents.git("status", "--short")
    launch_lines(agents, "codex", lines[0])
    assert (last_debrief(agents)["denied"], agents.git("status", "--short")) == ([], "")


def test_at_a_terminal_it_asks_for_the_numbers_the_check_and_the_change(agents):
    restrict(agents, "codex")
    (agents.root / MANIFEST).unlink()
    text = (
        "version: 2\nchecks:\n  - {id: fine, phase: build, execution: runner, argv: [id], recovery: Mend it.}\n# End\n"
    )
    agents.write("qualification/preflight.yaml", text)
    agents.run("approve")
    launch_lines(agents, "codex", "sh outside.sh", "rm -rf build")
    with terminal(agents) as window:
        window.open("learn")
        for question, answer in [("Numbers to add", "7"), ("from 1 to 2", "1"), ("Add it?", "y"), ("approve it?", "y")]:
            window.sees(question)
            window.type(answer)
        window.sees("Wrote qualification/preflight.yaml", "exit=0")
    saved = (agents.root / "qualification/preflight.yaml").read_text()
    assert saved.startswith(text.removesuffix("# End\n")) and saved.endswith("\n# End\n")
    assert [each["id"] for each in yaml.safe_load(saved)["checks"]] == ["fine", "learned-sh-outside-sh"]


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_from_the_overview_through_learn_and_fix_to_a_launch_that_works(agents, agent):
    restrict(agents, agent)
    agents.write("serve.py", f"{BIND}\nprint('tests pass')\n")
    line = "make test" if agent == "claude" else "python3 serve.py"
    launch_lines(agents, agent, line)
    with terminal(agents, size=(120, 36)) as window:
        window.open("--all")
        window.sees("1 needs you", "builder exited 0 · 1 denied · nothing changed")
        window.press("Enter")
        window.sees(f"$ {line}  DENIED", "L learn")
        window.press("L")
        window.sees("What it was denied", f"[ ] {line}")
        window.press("Enter", "y", "Space")
        if agent == "codex":
            window.sees("Press c to confirm", f"[ ] {line}")
            window.press("c")
        window.sees(f"[x] {line}")
        window.press("Enter")
        window.sees("Learn · The change")
        window.press("y")
        window.verdict_is("BLOCKED")
        window.press("F")
        window.sees("What might help")
        window.press("Enter")
        window.sees("The proven change", seconds=120)
        window.press("y")
        window.verdict_is("READY")
        assert "tests pass" in launch_lines(agents, agent, line).answers[0]
        window.sees("✓ launch builder", "succeeded")


def test_watch_mode_lists_the_calls_as_they_happen(agents):
    restrict(agents, "claude")
    agents.write("held.sh", f"until [ -e {agents.outside}/released ]; do sleep 0.1; done\n")
    with terminal(agents) as window, agents.endpoint.playing(shell_calls("claude", "git push", "sh held.sh")):
        process = agents.start(*EXEC, "--arg", "Work.")
        window.open("watch")
        window.sees("✗ $ git push  DENIED: a rule denies it", "◐ $ sh held.sh", "is running · 1 denied")
        assert "learn" not in window.screen.lower()
        (agents.outside / "released").touch()
        window.sees("✓ $ sh held.sh", "exited 0 · 1 denied")
        assert agents.finish(process).code == 0


def test_the_history_has_this_repositorys_sessions_and_no_others_even_before_init(agents):
    restrict(agents, "claude")
    agents.git("rm", "-rq", "qualification")
    agents.commit()
    nested, namesake = agents.at(agents.root / "vendor"), agents.beside("shop-vendor")
    for other in (nested, namesake):
        other.git("init", "-q")
    agents.write(".gitignore", "vendor\n")
    sessions = [
        (agents, "claude", ["make test", "sh ok.sh", "ls"]),
        (agents.worktree("cart"), "claude", [f"cd {agents.root.parent}/cart && make test", "git push"]),
        (agents, "codex", ["sh ok.sh"]),
        *((other, agent, ["make foreign"]) for other in (nested, namesake) for agent in ("claude", "codex")),
    ]
    for place, agent, lines in sessions:
        with agents.endpoint.playing(shell_calls(agent, *lines)):
            place.output(*shlex.split(LAUNCHES[agent]), "Work.")
    agents.env["PREFLIGHT_STATE_DIR"] = str(agents.outside / "new-state")
    found = agents.run("learn", "--history", "--json").report
    assert found["sessions"] == {"claude": 2, "codex": 1}
    assert [(each["name"], each["denied"], each["used"], each["offered"]) for each in found["lessons"]] == [
        ("make test", 2, 0, True),
        ("git push", 1, 0, False),
        ("sh ok.sh", 0, 2, True),
    ]
    assert "preflight init" in agents.run("learn", "--history", "--add", "sh ok.sh").err
    assert "1 session of Codex, 2 sessions of Claude Code" in agents.run("init", "--agent", "claude").out
    agents.run("approve")
    assert agents.run("learn", "--history", "--add", "sh ok.sh").code == 0
    assert builder(agents)["needs"]["commands"] == ["make test", "sh ok.sh"]
