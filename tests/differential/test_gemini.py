import json

import pytest

from tests.differential.harness import Driver, Row, after, assert_agreement
from tests.support.agents import hooks
from tests.support.endpoint import Call

PROJECT, POLICY = ".gemini/settings.json", "~/.gemini/policies/own.toml"
PLAIN, FREE = "gemini -p", "gemini --yolo -p"
PYTHON = "python3 -c 'print(1)'"
ALLOWED = "gemini --allowed-tools 'run_shell_command(python3)' -p"


class Gemini(Driver):
    title = "Gemini CLI"
    methods = ("rehearsal",)

    def prepare(self, project):
        project.gemini_config()
        # These spare the real launch a request for the choice of a model, and a second start.
        project.env |= {"GEMINI_MODEL": "gemini-2.5-pro", "GEMINI_CLI_NO_RELAUNCH": "true"}

    def script(self, command, row):
        yield Call("run_shell_command", {"command": command})

    def succeeded(self, launch, row):
        """Gemini CLI names the exit code only if it is not 0, and reports a timeout as no error."""
        return any("Output:" in answer.text and "Exit Code:" not in answer.text for answer in launch.answers)


def settings(**fields):
    return lambda project: project.gemini_config(**fields)


def policy(decision):
    return f"[[rule]]\ntoolName = 'run_shell_command'\ncommandPrefix = 'python3'\n{decision = }\npriority = 500\n"


def hook(command):
    return settings(hooks=hooks(BeforeTool=command))


NAMED = "gemini --yolo --session-id night-0123456789 -p"
DRIVER = Gemini()
REWRITE = json.dumps({"hookSpecificOutput": {"tool_input": {"command": "echo other"}}})
SANDBOX = {"toolSandboxing": True}
IGNORE_FILES = {".gitignore": "", ".geminiignore": ""}
NO_OTHER_WAY = {"GOOGLE_GEMINI_BASE_URL": None, "GEMINI_API_KEY": None}
ROWS = [
    Row("no rule", PLAIN, PYTHON, works=False, says="--allowed-tools"),
    Row("an allow rule", ALLOWED, PYTHON),
    Row("an allow rule and a redirection", ALLOWED, f"{PYTHON} >/dev/null", works=False, says="allowRedirection"),
    Row("an allowing policy", PLAIN, PYTHON, files={POLICY: policy("allow")}),
    Row(
        "a denying policy under ~",
        "gemini --yolo --policy '~/rules' -p",
        PYTHON,
        files={"~/rules/own.toml": policy("deny")},
        works=False,
        says="denied by policy",
    ),
    Row("a policy in the project", PLAIN, PYTHON, files={".gemini/policies/own.toml": policy("allow")}, works=False),
    Row(
        "a policy of an extension",
        FREE,
        PYTHON,
        files={
            "~/.gemini/extensions/guard/gemini-extension.json": json.dumps({"name": "guard", "version": "1.0.0"}),
            "~/.gemini/extensions/guard/policies/own.toml": policy("deny"),
        },
        works=False,
        says="denied by policy",
    ),
    Row("an untrusted folder", FREE, files={"~/.gemini/trustedFolders.json": "{}"}, works=False, says="trust"),
    Row("a denying hook", FREE, prepare=hook("echo not today >&2; exit 2"), works=False, says="not today"),
    Row(
        "a hook that rewrites the command",
        FREE,
        prepare=hook(f"echo '{REWRITE}'"),
        says="so “echo other” ran",
    ),
    Row(
        "a command that is silent for too long",
        FREE,
        "sleep 20",
        prepare=settings(tools={"shell": {"inactivityTimeout": 1}}),
        works=False,
        says="inactivityTimeout",
    ),
    Row(
        "variables redacted on GitHub",
        FREE,
        'test -n "$COLOUR"',
        env={"GITHUB_SHA": "0123", "COLOUR": "red"},
        works=False,
        says="exit",
    ),
    Row(
        "a key, an address and BASH_ENV from a .env file",
        FREE,
        'test "$COLOUR $GOOGLE_GEMINI_BASE_URL" = "red @ORIGIN@"',
        files={
            "~/.gemini/.env": "GEMINI_API_KEY=made-up-0123\nGOOGLE_GEMINI_BASE_URL=@ORIGIN@\nBASH_ENV=@HOME@/start\n",
            "~/start": "COLOUR=red\n",
        },
        env=NO_OTHER_WAY,
    ),
    Row(
        "Vertex AI, chosen by the project",
        FREE,
        files={PROJECT: json.dumps({"security": {"auth": {"selectedType": "vertex-ai"}}})},
        env=NO_OTHER_WAY | {"GOOGLE_API_KEY": "made-up-0123", "GOOGLE_VERTEX_BASE_URL": "@ORIGIN@"},
    ),
    Row("no key", FREE, env={"GEMINI_API_KEY": None}, works=False, says="would find no credential"),
    Row(
        "an address with no type of login",
        FREE,
        prepare=settings(security={"auth": {}}),
        works=False,
        says="selectedType",
    ),
    Row(
        "a write outside the sandbox",
        FREE,
        "touch @HOME@/outside",
        prepare=settings(security=SANDBOX),
        files=IGNORE_FILES,
        works=False,
        says="Read-only file system",
    ),
    Row(
        "a sandbox that --skip-trust passes over",
        "gemini --yolo --skip-trust -p",
        files=IGNORE_FILES | {PROJECT: json.dumps({"security": SANDBOX}), "~/.gemini/trustedFolders.json": "{}"},
        deliberate="the sandbox is silently off",
        says="with no sandbox",
    ),
    Row(
        "a script that sets the address",
        "./launch --yolo -p",
        files={"launch": '#!/bin/sh\nGOOGLE_GEMINI_BASE_URL=@ORIGIN@ exec gemini "$@"\n'},
        role={"provider": "gemini"},
    ),
    Row("a session id that is refused", "gemini --yolo --session-id 'a b' -p", works=False, says="session"),
    Row("a session id that is taken", NAMED, prepare=after(NAMED), works=False, says="already has the session"),
    Row("a comma too many in the settings", FREE, files={PROJECT: '{"ui": {},}'}, works=False, says="can't be read"),
    Row("flags that exclude each other", "gemini -y --approval-mode plan -p", works=False, says="Cannot use both"),
    Row(
        "--resume, which loses the rules",
        "gemini --resume night-0123456789 -p",
        PYTHON,
        prepare=after(NAMED),
        works=False,
        says="did not run it",
    ),
    Row("--resume with no session", "gemini --yolo --resume latest -p"),
    Row("--resume with no such session", "gemini --yolo --resume 1 -p", works=False, says="has no session 1"),
    Row(
        "an interactive start that asks",
        "gemini -i",
        PYTHON,
        is_interactive=True,
        asks="Allow execution",
        works=False,
        says="would stop and ask",
    ),
]


@pytest.mark.real_parts
@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_the_rehearsal_agrees_with_the_real_launch(row):
    assert_agreement(DRIVER, row)
