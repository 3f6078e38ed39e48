import pytest

from preflight_tui.advice.grant import Grant, setting_variables
from preflight_tui.authoring.settings_text import with_settings
from preflight_tui.manifest.parsing import parse_settings
from preflight_tui.providers.editing import adding, replacing

NAME = "preflight.settings.yaml"
GRANTS = [
    Grant("write", "", replacing(["--sandbox", "-s"], "workspace-write")),
    Grant("sockets", "", adding(("-c", "a=true"))),
    Grant("cache", "", setting_variables({"GOCACHE": "{cache}/go"})),
    Grant("secret", "", pass_env="ON"),
]
FLOW = """\
# Café ☕
workers:
  builder:  # the one that pays
    phase: build
    command: [codex, exec, -s, read-only]  # keep

# the end
"""
FLOW_AFTER = """\
# Café ☕
workers:
  builder:  # the one that pays
    phase: build
    command: [codex, exec, -s, workspace-write, -c, a=true]  # keep
    env: {GOCACHE: '{cache}/go'}
pass_env: ['ON']

# the end
"""
BLOCK = """\
pass_env:
- A  # first
workers:
    builder:
        env:
            X: "1"
        command:
          - codex
          - exec  # headless
          - --
        phase: build"""
BLOCK_AFTER = """\
pass_env:
- A  # first
- 'ON'
workers:
    builder:
        env:
            X: "1"
            GOCACHE: '{cache}/go'
        command:
          - codex
          - exec  # headless
          - --sandbox
          - workspace-write
          - -c
          - a=true
          - --
        phase: build"""
JSON = '{"workers": {"builder": {"phase": "build", "env": {}, "command": ["codex", "-sread-only"]}}, "pass_env": []}'
JSON_AFTER = (
    '{"workers": {"builder": {"phase": "build", "env": {"GOCACHE": "{cache}/go"}, '
    '"command": ["codex", "-s=workspace-write", "-c", "a=true"]}}, "pass_env": ["ON"]}'
)


def edited(text, grants=GRANTS, role="builder"):
    old = new = parse_settings(text, NAME)
    for grant in grants:
        new = grant.applied_to(new, role)
    return with_settings(text, NAME, old, new)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(("before", "after"), [(FLOW, FLOW_AFTER), (BLOCK, BLOCK_AFTER), (JSON, JSON_AFTER)])
def test_comments_and_layout_stay(before, after, line_end):
    assert edited(before.replace("\n", line_end)) == after.replace("\n", line_end)


@pytest.mark.parametrize(
    ("before", "after"),
    [("", "pass_env: ['ON']\n"), ("# none yet", "# none yet\npass_env: ['ON']\n"), ("{}", '{"pass_env": ["ON"]}')],
)
def test_empty_settings(before, after):
    assert edited(before, GRANTS[-1:], None) == after


def test_a_command_that_another_role_shares_is_not_edited():
    text = "workers:\n  builder: {phase: build, command: &c [codex, exec]}\n  planner: {phase: planning, command: *c}\n"
    assert edited(text) is None
