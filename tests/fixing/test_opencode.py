"""What `fix` offers for the real OpenCode."""

import json

from tests.support.projects import check
from tests.support.reports import proven
from tests.support.workers import builder, check_with, in_worker


def rules_of(project):
    return json.loads(builder(project)["env"]["OPENCODE_PERMISSION"])


def test_through_the_helper_one_command_is_allowed_and_the_rest_stays_denied(agents):
    agents.opencode_config(permission={"bash": "deny"})
    agents.env["OPENCODE_PERMISSION"] = '{"webfetch": "deny"}'
    before = (agents.opencode_home / "opencode.json").read_text()
    agents.manifest(
        check("tests", "make", "--version", execution="worker", copy=False),
        check("other", "make", "--help", execution="worker", copy=False),
    )
    check_with(agents, "opencode run", probe="helper")
    outcome = agents.run("fix", "tests", "--yes", "--json")
    assert proven(outcome) == {"tests": ["no-ask:external_directory", "allow:tests"]}, outcome
    assert (outcome["tests"]["status"], outcome["other"]["status"]) == ("READY", "BLOCKED")
    assert rules_of(agents) == {
        "webfetch": "deny",
        "external_directory": {"*": "deny"},
        "bash*": {"make --version": "allow"},
    }
    assert (agents.opencode_home / "opencode.json").read_text() == before


def test_in_a_rehearsal_a_question_becomes_a_refusal_and_a_builder_may_edit(agents):
    agents.opencode_config(
        permission={"bash": {"*": "ask", "cat": "allow"}, "edit": "ask", "external_directory": "deny"}
    )
    agents.write("try", "#!/bin/sh\n", 0o755)
    agents.manifest(in_worker("tests", "{workspace}/try a && ./try b"))
    check_with(agents, "opencode run", probe="rehearsal", edits=["."])
    outcome = agents.run("fix", "tests", "--yes", "--json")
    assert (outcome.code, proven(outcome)) == (0, {"tests": ["no-ask:bash", "allow:tests", "write"]}), outcome
    allowed = [f"{agents.root}/try a", "./try b", f"{agents.root}/.preflight/*/try a"]
    assert rules_of(agents) == {"bash": {"*": "deny"}, "edit": {"*": "allow"}, "bash*": dict.fromkeys(allowed, "allow")}
