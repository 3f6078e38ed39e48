import pytest

from preflight_tui.advice.grant import Grant, setting_variables
from preflight_tui.agents.grants import adding, replacing
from preflight_tui.authoring.splicing import with_settings
from preflight_tui.manifest.parsing import parse_settings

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


ROLE = "workers:\n  builder:\n    phase: build\n"
COMMENTS_AND_ALIASES = {
    "a comment on the last item": (
        ROLE + "    command: [\n      codex,  # the agent\n      exec  # headless\n    ]\n",
        ROLE + "    command: [\n      codex,  # the agent\n      exec,  # headless\n      -c,\n      a=true\n    ]\n",
    ),
    "a comment in the middle": (
        ROLE + "    command: [codex, exec,  # headless\n      --]\n",
        ROLE + f"    command: [codex, exec,  # headless\n{' ' * 21}-c,\n{' ' * 21}a=true,\n      --]\n",
    ),
    "only a comment": ("pass_env: [  # none yet\n  ]\n", "pass_env: [  # none yet\n  'ON']\n"),
    "a comment in a mapping": (
        ROLE + "    command: [codex]\n    env: {\n      A: b,  # why\n    }\n",
        ROLE + "    command: [codex]\n    env: {\n      A: b,  # why\n      GOCACHE: '{cache}/go',\n    }\n",
    ),
    "an alias at the end": (
        ROLE + "    command: &c [codex]\nnotify: *c  # the same\n",
        ROLE + "    command: &c [codex]\nnotify: *c  # the same\npass_env: ['ON']\n",
    ),
    "an alias at the end of a list": ("python: &p A\npass_env:\n- *p", "python: &p A\npass_env:\n- *p\n- 'ON'"),
    "an alias for the command": (
        f"notify: &c [codex, exec]\n{ROLE}    command: *c  # the same\n",
        f"notify: &c [codex, exec]\n{ROLE}    command: [codex, exec, -c, a=true]  # the same\n",
    ),
    "an alias for the role": (
        "workers:\n  first: &r {phase: build, command: [codex, exec]}\n  builder: *r\n",
        "workers:\n  first: &r {phase: build, command: [codex, exec]}\n"
        "  builder: {<<: *r, command: [codex, exec, -c, a=true]}\n",
    ),
}


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(("before", "after"), COMMENTS_AND_ALIASES.values(), ids=COMMENTS_AND_ALIASES)
def test_comments_stay_with_their_items_and_aliases_are_no_obstacle(before, after, line_end):
    grants = [grant for grant, word in zip(GRANTS[1:], ("a=true", "GOCACHE", "ON"), strict=True) if word in after]
    role = "builder" if "builder" in before else None
    assert edited(before.replace("\n", line_end), grants, role) == after.replace("\n", line_end)
