"""After `init`, each real agent runs the project's usual commands."""

import json

import pytest
import yaml

from preflight_tui.manifest.settings import AGENTS
from tests.support.calls import shell_call
from tests.support.projects import SETTINGS
from tests.support.workers import log_in

SCRIPTS = {"test": "echo ran-$((6*7))", "lint": "echo ran-$((6*7))", "deploy": "echo ran-$((6*7))"}
FILES = {
    "web/package.json": json.dumps({"scripts": SCRIPTS}),
    "Makefile": "all test publish:\n\t@echo ran-$$((6*7))\n",
    "tools/test.sh": "echo ran-$((6*7))\n",
    "AGENTS.md": "Run `sh tools/test.sh`.\n",
}
RAN = "ran-42"
NEEDS = ["sh tools/test.sh", "cd web && npm test", "cd web && npm run lint", "make all", "make test"]
OTHER_SPELLINGS = ["make test V=1", "cd web && npm run test", "cd web && npm test -- x"]
PUBLISHING = ["make publish", "cd web && npm run deploy", "git push"]
DENIALS = {"claude": "requires approval", "gemini": "denied by policy", "copilot": "denied"}
"""The others have no rules: one has a sandbox, and the other allows every command."""


def answers_to(project, agent, role, lines):
    """What the agent tells the model of each line, when it is launched with the role's command."""
    with project.endpoint.playing(shell_call(agent, line) for line in lines) as answers:
        model = ["--model", "gemini-2.5-pro"] if agent == "gemini" else []  # it spares the router's request
        program, *arguments = role["command"]
        project.call(program, *model, *arguments, "Run the commands.")
    return {line: answer.text for line, answer in zip(lines, answers, strict=True)}


@pytest.mark.parametrize(
    ("agent", "name"), [*((each, "builder") for each in AGENTS), *((each, "tester") for each in DENIALS)]
)
def test_the_agent_runs_the_usual_commands_and_does_not_publish(agents, agent, name):
    agents.write_all(FILES)
    log_in(agents, agent)
    agents.env["CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR"] = "1"  # so that each line starts at the top
    agents.run("init", "--agent", agent)
    role = yaml.safe_load((agents.root / SETTINGS).read_text())["workers"][name]
    assert sorted(role["needs"]["commands"]) == sorted(NEEDS)
    allowed, denied = NEEDS + OTHER_SPELLINGS, PUBLISHING if agent in DENIALS else []
    answers = answers_to(agents, agent, role, allowed + denied)
    assert {line: answers[line] for line in allowed if RAN not in answers[line]} == {}
    assert {line: answers[line] for line in denied if DENIALS[agent] not in answers[line]} == {}


@pytest.mark.parametrize(
    ("files", "name"),
    [
        ({"Makefile": "test:\n\tfrob\n"}, "worker-tests-pass"),
        ({"AGENTS.md": "Run `frob test`.", "tests/test_shop.py": "def test_it():\n    pass\n"}, "finds-programs"),
    ],
    ids=["only a Makefile", "a program that no check starts"],
)
def test_a_check_shows_that_a_login_shell_loses_the_tests_program_and_one_fix_mends_both_roles(agents, files, name):
    agents.write_all(files)
    agents.write(agents.bin / "frob", "#!/bin/sh\n", 0o755)
    agents.env["LOCAL_API_KEY"] = "made-up-key-0123"
    agents.write(agents.home / ".profile", "PATH=/usr/bin:/bin\n")
    agents.run("init", "--agent", "codex")
    assert agents.check().statuses[name] == "BLOCKED"
    assert agents.run("fix", "--yes").code == 0
    outcome = agents.check()
    assert outcome.code == 0, outcome
