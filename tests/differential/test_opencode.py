import json

import pytest

from tests.differential.harness import Driver, Row, after, assert_agreement
from tests.support.endpoint import Call


class OpenCode(Driver):
    title = "OpenCode"

    def prepare(self, project):
        project.opencode_config(permission={"external_directory": "deny"})
        del project.env["OPENCODE_PURE"]

    def script(self, command, row):
        for _ in range(row.copies):
            yield Call("bash", {"command": command})

    def succeeded(self, launch, row):
        """The model is told no exit code, so each launch has `--format json`, unless it is interactive."""
        if row.is_interactive:
            return bool(launch.answers)
        events = [json.loads(line) for line in launch.process.stdout.splitlines() if line.startswith("{")]
        states = [event["part"]["state"] for event in events if event["type"] == "tool_use"]
        return [state.get("metadata", {}).get("exit") for state in states] == [0] * row.copies


def config(**fields):
    return {"opencode.json": json.dumps({"$schema": "https://opencode.ai/config.json", **fields})}


def plugin(hooks):
    return {"~/.config/opencode/plugins/own.js": f"export const Own = async () => ({{ {hooks} }})\n"}


def script(line):
    return {"~/bin/opencode": f'#!/bin/sh\n{line}\nexec @BIN@/opencode "$@"\n'}


DRIVER = OpenCode()
RUN = "opencode run --format json"
GUARD = plugin('"tool.execute.before": async () => { throw new Error("No shell today") }')
REROUTE = '"chat.message": async (_, { message }) => { message.model = { providerID: "local", modelID: "test" } }'
LIVE_LOGIN = {"type": "oauth", "access": "made-up", "refresh": "made-up", "expires": 4_000_000_000_000}
OVERRIDES = "It overrides the redirect."
ROWS = [
    Row(
        "a pipeline of allowed commands",
        RUN,
        "echo a | sort",
        files=config(permission={"bash": {"*": "deny", "echo a": "allow", "sort": "allow"}}),
    ),
    Row(
        "a pipeline with an unlisted command",
        RUN,
        "echo a | sort",
        files=config(permission={"bash": {"*": "deny", "echo *": "allow", "sh *": "allow"}}),
        works=False,
        says=r"end the bash rules with \"sort\"",
    ),
    Row("an unknown model", f"{RUN} --model local/tset", works=False, says="does not know the model local/tset"),
    Row(
        "no key",
        f"{RUN} --model anthropic/claude-sonnet-4-6",
        files=config(provider={"anthropic": {"options": {"baseURL": "@URL@"}}}),
        prepare=lambda project: project.use_opencodes_catalogue(),
        works=False,
        says="export ANTHROPIC_API_KEY",
    ),
    Row(
        "a login that no plugin can use",
        f"{RUN} --model anthropic/claude-sonnet-4-6",
        files=config(provider={"anthropic": {"options": {"baseURL": "@URL@"}}})
        | {"~/.local/share/opencode/auth.json": json.dumps({"anthropic": LIVE_LOGIN})},
        prepare=lambda project: project.use_opencodes_catalogue(),
        works=False,
        says="export ANTHROPIC_API_KEY",
    ),
    Row("a guarding plugin", RUN, files=GUARD, works=False, says="No shell today"),
    Row("a guarding plugin, and --pure", f"{RUN} --pure", files=GUARD),
    Row("a bad flag", f"{RUN} --log-level LOUD", works=False, says="refuses a flag"),
    Row("three identical checks", RUN, copies=3),
    Row("fish as SHELL", RUN, 'test -n "$BASH"', files={"~/fish": "#!/bin/false\n"}, env={"SHELL": "@HOME@/fish"}),
    Row(
        "a question about folders",
        RUN,
        files=config(permission={"external_directory": "ask"}),
        deliberate="The task's first path outside the project would end the run.",
        deliberate_for_helper="The same.",
        says="external_directory * is ask",
    ),
    Row(
        "managed providers",
        RUN,
        files={"/etc/opencode/opencode.json": '{"enabled_providers": ["local"]}'} | plugin(REROUTE),
        deliberate=OVERRIDES,
        says="overrides the provider",
    ),
    Row(
        "a plugin that chooses the model",
        RUN,
        files=plugin(REROUTE),
        deliberate=OVERRIDES,
        says="ended early",
    ),
    Row("a script that sets the configuration", f"@HOME@/bin/{RUN}", files=script("export OPENCODE_CONFIG_CONTENT={}")),
    Row(
        "a script that adds a model",
        f"@HOME@/bin/{RUN}",
        files=script('if [ "$1" = run ]; then shift; set -- run --model local/other "$@"; fi'),
    ),
    Row("a missing attachment", f"{RUN} --file=absent.md --", works=False, says="absent.md"),
    Row("a missing session", f"{RUN} --agent build --session ses_absent", works=False, says="ses_absent"),
    Row(
        "--continue, which loses the agent",
        f"{RUN} --continue",
        "touch made && rm made",
        prepare=after(f"{RUN} --agent plan"),
    ),
    Row(
        "an interactive start that asks",
        "opencode --prompt",
        "ls",
        files=config(permission={"bash": "ask"}),
        is_interactive=True,
        asks="Permission required",
        works=False,
        says="would stop and ask",
    ),
]


@pytest.mark.real_parts
@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_the_rehearsal_agrees_with_the_real_launch(row):
    assert_agreement(DRIVER, row)
