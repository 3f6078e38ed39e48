import re

import pytest

from tests.differential.harness import Driver, Row, assert_agreement
from tests.model_endpoint import Call


class Codex(Driver):
    title = "Codex"

    def prepare(self, project):
        project.env["LOCAL_API_KEY"] = "made-up-key-0123"

    def script(self, command, row):
        answer = yield Call("exec_command", {"cmd": command})
        while running := re.search(r"running with session ID (\d+)", answer.text):
            answer = yield Call("write_stdin", {"session_id": int(running[1]), "chars": ""})

    def succeeded(self, launch, row):
        return any("Process exited with code 0\n" in answer.text for answer in launch.answers)


DRIVER = Codex()
WRITER = "codex exec -s workspace-write"
ROWS = [
    Row(
        "read-only, writing", "codex exec -s read-only", "touch made && rm made", works=False, says="read-only sandbox"
    ),
    Row("workspace-write, writing", WRITER, "touch made && rm made"),
    Row(
        "a managed provider",
        WRITER,
        files={"/etc/codex/managed_config.toml": 'model_provider = "local"'},
        deliberate="It overrides the redirect.",
        says="managed_config.toml overrides",
    ),
]


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_the_rehearsal_agrees_with_the_real_launch(row):
    assert_agreement(DRIVER, row)
