import json
import re

import pytest

from tests.differential.harness import Driver, Row, after, assert_agreement
from tests.support.agents import copilot_hooks
from tests.support.endpoint import Call

USER, STATE, PROVIDERS = "~/.copilot/settings.json", "~/.copilot/config.json", "~/.copilot/providers.json"
MANAGED = "/etc/github-copilot/managed-settings.json"
PLAIN, FREE = "copilot -p", "copilot --allow-tool shell -p"
UNLISTED = "python3 -c 'print(1)'"


class Copilot(Driver):
    title = "Copilot CLI"
    methods = ("rehearsal",)

    def prepare(self, project):
        project.copilot_config()

    def script(self, command, row):
        yield Call("bash", {"command": command, "description": "Run it"})

    def succeeded(self, launch, row):
        text = launch.answers[0].text if launch.answers else ""
        return bool(re.search(r"exit code 0>$", text))


def hook(answer):
    return json.dumps({"version": 1, "hooks": copilot_hooks(preToolUse=f"echo '{json.dumps(answer)}'")})


DRIVER = Copilot()
DENYING = hook({"permissionDecision": "deny", "permissionDecisionReason": "not today"})
REPOSITORY_HOOK = {".github/hooks/guard.json": DENYING}
OWN_LIST = json.dumps(
    {
        "providers": [{"name": "own", "baseUrl": "@URL@", "apiKey": "made-up-key-0123"}],
        "models": [{"id": "gpt-4.1", "provider": "own"}],
    }
)
NO_VARIABLES = dict.fromkeys(["COPILOT_PROVIDER_BASE_URL", "COPILOT_PROVIDER_API_KEY", "COPILOT_MODEL"])
ROWS = [
    Row("an unlisted command", PLAIN, UNLISTED, works=False, says="--allow-tool 'shell(python3)'"),
    Row("an allow rule", "copilot --allow-tool 'shell(python3)' -p", UNLISTED),
    Row(
        "a rule without the subcommand",
        "copilot --allow-tool 'shell(git)' -p",
        "git gc --quiet",
        works=False,
        says="shell(git gc)",
    ),
    Row(
        "a deny rule",
        "copilot --allow-all-tools --deny-tool 'shell(python3)' -p",
        UNLISTED,
        works=False,
        says="can't outrank",
    ),
    Row("a path outside the project", FREE, "cat /etc/passwd", works=False, says="--add-dir /etc"),
    Row(
        "a program that is a link out of the project",
        FREE,
        "./linked",
        prepare=lambda project: (project.root / "linked").symlink_to("/usr/bin/true"),
        works=False,
        says="--add-dir /usr/bin --deny-tool",
    ),
    Row("a redirection", PLAIN, "echo a >.git/made", works=False, says="--allow-tool write"),
    Row("no shell tool", "copilot --excluded-tools bash -p", works=False, says="--excluded-tools"),
    Row("a denying hook", FREE, files={"~/.copilot/hooks/guard.json": DENYING}, works=False, says="not today"),
    Row("the project's hook in an untrusted folder", FREE, files=REPOSITORY_HOOK),
    Row(
        "the project's hook in a trusted folder",
        FREE,
        files=REPOSITORY_HOOK | {STATE: "// A comment\n" + json.dumps({"trustedFolders": ["@ROOT@"]})},
        works=False,
        says="not today",
    ),
    Row(
        "a hook that rewrites the command",
        FREE,
        "false",
        files={USER: hook({"modifiedArgs": {"command": "echo other", "description": "Other"}})},
        says="so “echo other” ran",
    ),
    Row(
        "a managed deny rule",
        FREE,
        UNLISTED,
        files={MANAGED: json.dumps({"permissions": {"deny": ["Shell(python3 *)"]}})},
        works=False,
        says="`Shell(python3 *)`",
    ),
    Row(
        "a profile, BASH_ENV, and a provider that the profile names",
        "copilot --allow-tool shell --bash-env on -p",
        'test "$BY_PROFILE $BY_FILE" = "1 2"',
        files={"~/.profile": "export BY_PROFILE=1 COPILOT_PROVIDER_BASE_URL=@URL@\n", "~/variables": "BY_FILE=2\n"},
        env={"BASH_ENV": "@HOME@/variables"},
    ),
    Row(
        "a key that Copilot CLI hides from commands",
        FREE,
        'test -n "$COPILOT_PROVIDER_API_KEY"',
        works=False,
        says="exit 1",
    ),
    Row(
        "the sandbox with no bubblewrap",
        FREE,
        files={USER: json.dumps({"sandbox": {"enabled": True}}), "~/programs/bwrap": "#!/bin/sh\nexit 1\n"},
        prepare=lambda project: project.env.update(PATH=f"{project.home}/programs:{project.env['PATH']}"),
        deliberate="The sandbox is silently off.",
        says="runs with none",
    ),
    Row(
        "a provider in providers.json",
        "copilot --model own/gpt-4.1 --allow-tool shell -p",
        files={PROVIDERS: OWN_LIST},
        env=NO_VARIABLES,
    ),
    Row(
        "a provider with only a saved model",
        FREE,
        files={USER: json.dumps({"model": "gpt-4.1"})},
        env={"COPILOT_MODEL": None},
        works=False,
        says="needs a model",
    ),
    Row(
        "no credential",
        FREE,
        env=NO_VARIABLES | {"COPILOT_OFFLINE": None},
        works=False,
        says="would find no credential",
    ),
    Row(
        "a classic token",
        FREE,
        env=NO_VARIABLES | {"COPILOT_OFFLINE": None, "GH_TOKEN": "ghp_made_up_0123"},
        works=False,
        says="classic token",
    ),
    Row(
        "only a setting about tokens",
        FREE,
        files={STATE: json.dumps({"storeTokenPlaintext": True})},
        env=NO_VARIABLES | {"COPILOT_OFFLINE": None},
        works=False,
        says="would find no credential",
    ),
    Row(
        "a script that sets the address",
        "./copilot --allow-tool shell -p",
        files={"copilot": '#!/bin/sh\nCOPILOT_PROVIDER_BASE_URL=@URL@ exec copilot "$@"\n'},
    ),
    Row("a script of the project", FREE, './run a "it\'s"', files={"run": "#!/bin/sh\n"}),
    Row("a word for the credits", "copilot --max-ai-credits ten -p", works=False, says="--max-ai-credits"),
    Row("an unknown effort", "copilot --reasoning-effort most -p", works=False, says="--reasoning-effort"),
    Row("a missing attachment", "copilot --attachment absent.png -p", works=False, says="absent.png"),
    Row("an attachment", "copilot --attachment a.pdf --allow-tool shell -p", files={"a.pdf": "%PDF-1.4\n"}),
    Row("no -p", "copilot --allow-tool shell", works=False, says="For a headless run, add `-p`"),
    Row(
        "--continue, which loses the rules",
        "copilot --continue -p",
        UNLISTED,
        prepare=after(FREE),
        works=False,
        says="would ask",
    ),
    Row("--resume by name", "copilot --resume=Night -p", "ls", prepare=after("copilot --name night -p")),
    Row("--resume with no such session", "copilot --resume=night -p", works=False, says="has no session night"),
    Row(
        "an interactive start in a new folder",
        "copilot --yolo -i",
        is_interactive=True,
        asks="Do you trust",
        works=False,
        says="would stop and ask whether you trust",
    ),
    Row(
        "an interactive start that asks",
        "copilot -i",
        UNLISTED,
        files={STATE: '{"trustedFolders": ["@ROOT@"]}'},
        is_interactive=True,
        asks="Do you want to run",
        works=False,
        says="would stop and ask",
    ),
]


@pytest.mark.real_parts
@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_the_rehearsal_agrees_with_the_real_launch(row):
    assert_agreement(DRIVER, row)
