import json
import shutil
from pathlib import Path

import pytest

from tests.differential.harness import Driver, Row, after, assert_agreement
from tests.support.agents import hooks
from tests.support.endpoint import Call

USER, PROJECT, LOCAL = "~/.claude/settings.json", ".claude/settings.json", ".claude/settings.local.json"
MANAGED = "/etc/claude-code/managed-settings.json"
PLAIN, FREE = "claude -p", "claude -p --allowedTools Bash --"
WORD = "it-worked"
UNLISTED = "python3 -c 'print(1)'"


class Claude(Driver):
    title = "Claude Code"
    methods = ("rehearsal",)

    def prepare(self, project):
        project.claude_config()
        project.env["SHELL"] = shutil.which("bash")

    def script(self, command, row):
        yield Call("Bash", {"command": command, "timeout": row.check.get("timeout_seconds", 60) * 1000})

    def succeeded(self, launch, row):
        """Claude Code reports a timeout, and exit 1 of `test`, as no error. So such a row's command prints a word."""
        if WORD in row.command:
            return any(WORD in answer.text.splitlines() for answer in launch.answers)
        return bool(launch.answers) and not launch.answers[0].is_error


def allow(*rules, **fields):
    return json.dumps({"permissions": {"allow": rules}} | fields)


def hook(event, **fields):
    return json.dumps({"hooks": hooks(**{event: fields})})


def variables(**values):
    return json.dumps({"env": values})


def without_bubblewrap(project):
    folder = project.outside / "programs"
    folder.mkdir()
    for entry in filter(Path.is_dir, map(Path, project.env["PATH"].split(":"))):
        for program in entry.iterdir():
            if program.name != "bwrap" and not (folder / program.name).is_symlink():
                (folder / program.name).symlink_to(program)
    project.env["PATH"] = str(folder)


def after_a_reader(project):
    project.write(*next(iter(READER.items())))
    after("claude -p --agent reader")(project)


DRIVER = Claude()
GATEWAY = variables(ANTHROPIC_BASE_URL="@ORIGIN@", ANTHROPIC_AUTH_TOKEN="made-up-token-0123")
NO_OTHER_WAY = {"ANTHROPIC_BASE_URL": None, "ANTHROPIC_API_KEY": None}
SEES_GATEWAY = 'test "$ANTHROPIC_BASE_URL $ANTHROPIC_AUTH_TOKEN" = "@ORIGIN@ made-up-token-0123" || exit 2'
BEDROCK = variables(
    CLAUDE_CODE_USE_BEDROCK="1",
    ANTHROPIC_BEDROCK_BASE_URL="@ORIGIN@",
    AWS_BEARER_TOKEN_BEDROCK="made-up-token-0123",
    AWS_ENDPOINT_URL="@ORIGIN@",
    AWS_REGION="us-east-1",
    AWS_EC2_METADATA_DISABLED="true",
)
SEES_BEDROCK = 'test "$CLAUDE_CODE_USE_BEDROCK $AWS_REGION" = "1 us-east-1" || exit 2'
KEY_HELPER = "python3 -c 'import urllib.request as r; r.urlopen(\"@ORIGIN@\")'; echo made-up"
SANDBOX = json.dumps({"sandbox": {"enabled": True}})
TRUSTED = json.dumps({"projects": {"@ROOT@": {"hasTrustDialogAccepted": True}}})
REWRITE = {"hookSpecificOutput": {"hookEventName": "PreToolUse", "updatedInput": {"command": "echo other"}}}
READER = {".claude/agents/reader.md": "---\nname: reader\ndescription: Reads.\ntools: Read\n---\nRead.\n"}
INLINE_READER = json.dumps({"reader": {"description": "Reads.", "prompt": "Read.", "tools": ["Read"]}})
WELCOMED = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": ["made-up-key-0123"]}}
AT_HOME = {"~/.claude.json": json.dumps(WELCOMED | json.loads(TRUSTED))}
EXPIRED = {"accessToken": "made-up", "refreshToken": "made-up", "expiresAt": 1, "scopes": ["user:inference"]}
EMPTY = EXPIRED | {"accessToken": "", "refreshToken": "", "expiresAt": 4_000_000_000_000}
ROWS = [
    Row("an unlisted command", PLAIN, UNLISTED, works=False, says="This command requires approval"),
    Row("an allow rule", PLAIN, UNLISTED, files={USER: allow("Bash(python3:*)")}),
    Row(
        "a deny rule",
        "claude -p --allowedTools Bash --disallowedTools 'Bash(python3 *)' --",
        UNLISTED,
        works=False,
        says="can't outrank",
    ),
    Row(
        "project rules in an untrusted folder",
        PLAIN,
        UNLISTED,
        files={PROJECT: allow("Bash(python3:*)")},
        works=False,
        says="has not been trusted",
    ),
    Row(
        "project rules in a trusted folder",
        PLAIN,
        UNLISTED,
        files={PROJECT: allow("Bash(python3:*)"), "~/.claude.json": TRUSTED},
    ),
    Row("a rule in the launch's settings", f"claude -p --settings '{allow('Bash(python3:*)')}'", UNLISTED),
    Row(
        "a path rule in the launch's settings file",
        "claude -p --settings conf/own.json",
        "cat conf/secret",
        files={"conf/own.json": json.dumps({"permissions": {"deny": ["Read(/secret)"]}}), "conf/secret": "x"},
        works=False,
    ),
    Row(
        "a denying hook",
        FREE,
        files={USER: hook("PreToolUse", command="echo not today >&2; exit 2")},
        works=False,
        says="not today",
    ),
    Row(
        "a hook that rewrites the command",
        FREE,
        "false",
        files={USER: hook("PreToolUse", command="cat rewrite.json"), "rewrite.json": json.dumps(REWRITE)},
        says="so “echo other” ran",
    ),
    Row(
        "a prompt hook",
        FREE,
        files={USER: hook("PreToolUse", type="prompt", prompt="Is this safe?")},
        deliberate="A model decides.",
        says="left it to a model",
    ),
    Row("test -f on a missing file", FREE, f"test -f missing && echo {WORD}", works=False, says="exit 1"),
    Row(
        "a timeout",
        FREE,
        f"python3 -c 'import time; time.sleep(4)' && echo {WORD}",
        check={"timeout_seconds": 1},
        works=False,
        says="timed out",
    ),
    Row("the sandbox, writing inside", FREE, "touch made && rm made", files={USER: SANDBOX}),
    Row("the sandbox, writing outside", FREE, "touch ~/made", files={USER: SANDBOX}, works=False, says="allowWrite"),
    Row(
        "the sandbox with no bubblewrap",
        FREE,
        files={USER: SANDBOX},
        prepare=without_bubblewrap,
        deliberate="The sandbox is silently off.",
        says="runs with none",
    ),
    Row(
        "the sandbox in a file with a trailing comma",
        FREE,
        files={USER: '{"sandbox": {"enabled": true},}'},
        deliberate="The sandbox is silently off.",
        says="is not JSON",
    ),
    Row("auto mode", "claude -p --permission-mode auto", UNLISTED, works=False, says="left it to a model"),
    Row(
        "auto mode with a rule",
        "claude -p --permission-mode auto --allowedTools 'Bash(git gc *)' --",
        "git gc --quiet",
    ),
    *(
        Row(f"a gateway in {name} settings", FREE, SEES_GATEWAY, files={path: GATEWAY}, env=NO_OTHER_WAY)
        for name, path in {"user": USER, "project": PROJECT, "managed": MANAGED, "state": "~/.claude.json"}.items()
    ),
    Row(
        "a key helper, a proxy and an expired login",
        FREE,
        'test "$HTTPS_PROXY" = @ORIGIN@ || exit 2',
        files={
            LOCAL: json.dumps({"apiKeyHelper": KEY_HELPER, "env": {"HTTPS_PROXY": "@ORIGIN@"}}),
            "~/.claude/.credentials.json": json.dumps({"claudeAiOauth": EXPIRED}),
        },
        env={"ANTHROPIC_API_KEY": None, "no_proxy": "127.0.0.1"},
    ),
    Row("Bedrock in user settings", FREE, SEES_BEDROCK, files={USER: BEDROCK}, env=NO_OTHER_WAY),
    Row("Bedrock in managed settings", FREE, SEES_BEDROCK, files={MANAGED: BEDROCK}, env=NO_OTHER_WAY),
    Row(
        "a managed key helper and deny rule",
        FREE,
        UNLISTED,
        files={MANAGED: json.dumps({"apiKeyHelper": KEY_HELPER, "permissions": {"deny": ["Bash(python3 *)"]}})},
        works=False,
        says="has been denied",
    ),
    Row(
        "a sandbox path in the launch's settings file",
        "claude -p --settings conf/own.json --allowedTools Bash --",
        "touch conf/kept/made && rm conf/kept/made",
        files={
            "conf/own.json": json.dumps({"sandbox": {"enabled": True, "filesystem": {"denyWrite": ["./kept"]}}}),
            "conf/kept/file": "",
        },
        works=False,
    ),
    Row(
        "a key that Claude Code hides from commands",
        FREE,
        'test -n "$ANTHROPIC_API_KEY" || exit 2',
        env={"CLAUDE_CODE_SUBPROCESS_ENV_SCRUB": "1"},
        works=False,
    ),
    Row(
        "a hook that needs its usual shell",
        FREE,
        files={USER: hook("PreToolUse", command='test "$0" = /bin/sh || exit 2')},
    ),
    Row(
        "variables in which the settings outrank the environment",
        FREE,
        'test "$AWS_PROFILE $PIP_CERT $GIT_SSL_CAINFO" = "inner inner inner" || exit 2',
        files={USER: variables(AWS_PROFILE="inner", PIP_CERT="inner", GIT_SSL_CAINFO="inner")},
        env={"AWS_PROFILE": "outer", "PIP_CERT": "outer"},
    ),
    Row(
        "a login with empty tokens",
        FREE,
        files={"~/.claude/.credentials.json": json.dumps({"claudeAiOauth": EMPTY})},
        env={"ANTHROPIC_API_KEY": None},
        works=False,
        says="Log in again",
    ),
    Row(
        "--bare with the user's key helper",
        "claude --bare -p",
        files={USER: json.dumps({"apiKeyHelper": "echo made-up"})},
        env={"ANTHROPIC_API_KEY": None},
        works=False,
        says="bare mode",
    ),
    Row("no credential", FREE, env={"ANTHROPIC_API_KEY": None}, works=False, says="would find no credential"),
    Row(
        "a script that sets the address",
        "./claude -p --allowedTools Bash --",
        files={"claude": '#!/bin/sh\nANTHROPIC_BASE_URL=@ORIGIN@ exec claude "$@"\n'},
    ),
    Row(
        "the user's prefix, file of variables and start-up hook",
        FREE,
        'test "$BY_PREFIX $BY_FILE $BY_HOOK" = "1 2 3" || exit 2',
        files={
            "~/prefix": '#!/bin/bash\nexport BY_PREFIX=1\neval "$1"\n',
            "~/variables": "export BY_FILE=2\n",
            USER: hook("SessionStart", command='echo "export BY_HOOK=3" >>"$CLAUDE_ENV_FILE"'),
            LOCAL: variables(CLAUDE_CODE_SHELL_PREFIX="@HOME@/prefix"),
        },
        env={"CLAUDE_ENV_FILE": "@HOME@/variables"},
    ),
    Row(
        "a managed prefix",
        FREE,
        files={"~/prefix": '#!/bin/bash\neval "$1"\n', MANAGED: variables(CLAUDE_CODE_SHELL_PREFIX="@HOME@/prefix")},
        deliberate="It displaces the prefix that gathers the evidence.",
        says="override the CLAUDE_CODE_SHELL_PREFIX",
    ),
    Row("a function from .bashrc", FREE, "greet", files={"~/.bashrc": "greet() { echo hello; }\n"}),
    Row("a flag that swallows the prompt", "claude -p --allowedTools Bash", works=False, says="End the role's command"),
    Row("a word for --max-turns", "claude -p --max-turns ten", works=False, says="must be a number"),
    Row("a currency in the budget", "claude -p --max-budget-usd '$5'", works=False, says="--max-budget-usd"),
    Row("limits that would cut a rehearsal short", "claude -p --max-turns 2 --max-budget-usd 5", copies=3),
    Row("a session id that is no UUID", "claude -p --session-id night", works=False, says="valid UUID"),
    Row("a missing prompt file", "claude -p --system-prompt-file absent.md", works=False, says="absent.md"),
    Row(
        "a script with its own prompt and flags",
        "./once -p",
        UNLISTED,
        files={"once": "#!/bin/sh\ncat PROMPT.md | claude -p --allowedTools Bash\n", "PROMPT.md": "Do the task."},
        role={"provider": "claude"},
    ),
    Row(
        "a script that drops the rule",
        "./once -p --allowedTools Bash --",
        UNLISTED,
        files={"once": "#!/bin/sh\nclaude -p Task\n"},
        role={"provider": "claude"},
        works=False,
        says="requires approval",
    ),
    Row(
        "a closing hook that commits",
        FREE,
        files={USER: hook("Stop", command="git add -A && git -c user.name=a -c user.email=a@b commit -m done")},
    ),
    Row("stream-json without --verbose", "claude -p --output-format stream-json", works=False, says="--verbose"),
    Row("--continue with no session", "claude -p --continue"),
    Row(
        "--continue, which loses the rules", "claude -p -c", UNLISTED, prepare=after(FREE), works=False, says="approval"
    ),
    Row("--continue, which keeps the agent", "claude -p -c", prepare=after_a_reader, works=False, says="No such tool"),
    Row(
        "--continue, after its agent has gone",
        "claude -p -c",
        prepare=after(f"claude -p --agent reader --agents '{INLINE_READER}'"),
    ),
    Row(
        "a hook that rewrites the command in the sandbox",
        FREE,
        "false",
        files={
            USER: hook("PreToolUse", command="cat rewrite.json"),
            LOCAL: SANDBOX,
            "rewrite.json": json.dumps(REWRITE),
        },
        says="so “echo other” ran",
    ),
    Row("--resume by name", "claude -p --resume night --fork-session", prepare=after("claude -p --name night")),
    Row("--resume with no such session", "claude -p --resume night", works=False, says="does not match any session"),
    Row(
        "an interactive start",
        "claude --allowedTools 'Bash(git gc *)' --",
        "git gc --quiet",
        files=AT_HOME,
        is_interactive=True,
        says="headless twin",
    ),
    Row(
        "an interactive start that asks",
        "claude --permission-mode manual",
        UNLISTED,
        files=AT_HOME,
        is_interactive=True,
        asks="proceed?",
        works=False,
        says="would stop and ask",
    ),
    Row(
        "an interactive start in a new folder",
        "claude",
        files={"~/.claude.json": json.dumps(WELCOMED)},
        is_interactive=True,
        asks="Trust this folder?",
        works=False,
        says="would stop and ask whether you trust",
    ),
]


@pytest.mark.real_parts
@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_the_rehearsal_agrees_with_the_real_launch(row):
    assert_agreement(DRIVER, row)
