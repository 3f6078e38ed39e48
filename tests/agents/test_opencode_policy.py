"""The parts of OpenCode's policy and configuration that need no call."""

import json

import pytest

from preflight_tui.agents.config_files import parse_jsonc
from preflight_tui.agents.opencode.rules import Policy, Rule, matches
from preflight_tui.common.blockers import BlockedError
from tests.support.workers import prober


def policy(*lines, bash=True):
    rules = (line.split("|") for line in ("*|*|allow", *lines))
    permission = tuple(Rule(permission=name, pattern=pattern, action=action) for name, pattern, action in rules)
    tools = {"invalid": True, "question": True, "bash": bash, "read": True, "apply_patch": True, "webfetch": False}
    return Policy(name="build", permission=permission, tools=tools, servers=("my.tracker",))


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        ("git *", "git", True),
        ("git *", "git log\n-1", True),
        ("git *", "gitk", False),
        ("git", "git log", False),
        ("a?c", "abc", True),
        ("a.c", "abc", False),
        ("[a]", "[a]", True),
        ("*.env", "config/.env", True),
    ],
)
def test_patterns(pattern, text, expected):
    assert matches(pattern, text) is expected


@pytest.mark.parametrize(
    ("rules", "named"),
    [
        (["bash|*|ask"], "bash * is ask"),
        (["bash|make *|allow", "bash|*|ask"], "bash * is ask"),
        (["bash|make *|deny"], "bash make * is deny"),
        (["*|*|ask", "bash|make test|allow"], "* * is ask"),
        (["external_directory|*|ask", "external_directory|/tmp/*|allow"], "external_directory * is ask"),
        (["external_directory|*|deny", "external_directory|/srv/*|ask"], "external_directory /srv/* is ask"),
        (["external_directory|/srv/*|ask", "external_directory|/srv/?|deny"], "external_directory /srv/* is ask"),
    ],
)
def test_a_rule_in_reach_blocks_by_name(rules, named):
    with pytest.raises(BlockedError) as caught:
        policy(*rules).require("bash", "make test", asks_allowed=False)
    assert named in caught.value.blocker.reason


@pytest.mark.parametrize(
    "rules",
    [
        ["bash|*|ask", "bash|make test|allow"],
        ["bash|git push *|ask", "edit|*|ask", "read|*.env|ask", "doom_loop|*|ask"],
        ["external_directory|/srv/*|ask", "external_directory|*|deny"],
    ],
)
def test_a_rule_out_of_reach_does_not(rules):
    policy(*rules).require("bash", "make test", asks_allowed=False)


def test_auto_answers_questions_but_lifts_no_denial():
    policy("*|*|ask").require("bash", "make", asks_allowed=True)
    with pytest.raises(BlockedError, match="denied"):
        policy("bash|*|deny").require("bash", "make", asks_allowed=True)


@pytest.mark.parametrize(
    ("rules", "mending"),
    [
        (["edit|*|ask"], {"edit": "allow"}),
        (["edit|**|ask", "edit|src/*|allow"], {"edit": {"**": "allow"}}),
        (["bash|*|ask", "bash|rm *|deny", "edit|*|ask"], {"bash": {"*": "allow"}, "edit": "allow"}),
        (["*|*|ask", "bash|*|allow"], {"*": "allow"}),
        (["my_tracker_*|*|ask"], {"my_tracker_*": "allow"}),
        (["my_tracker_close|*|ask"], {"my_tracker_close": "allow"}),
    ],
)
def test_a_broad_question_on_any_tool_blocks(rules, mending):
    with pytest.raises(BlockedError) as caught:
        policy(*rules).require_no_broad_question()
    assert f"Put {json.dumps({'permission': mending})} " in caught.value.blocker.recovery
    assert all(f"{name} *" in caught.value.blocker.reason for name in mending)


@pytest.mark.parametrize(
    "rules",
    [
        ["doom_loop|*|ask", "external_directory|*|ask", "read|*.env|ask", "read|*.env.*|ask"],
        ["edit|*|ask", "*|*|allow"],
        ["bash|git push *|ask", "bash|git *|deny"],
        ["webfetch|*|ask", "websearch|*|ask", "other_server_*|*|ask"],
        ["*|*|ask", "bash|*|allow", "read|*|allow", "edit|*|deny", "my_tracker_*|*|allow"],
    ],
)
def test_a_question_that_is_stock_or_covered_or_of_no_tool_neither_blocks_nor_warns(rules):
    policy(*rules).require_no_broad_question()
    assert policy(*rules).warnings() == []


def test_narrow_questions_make_one_warning_for_each_tool():
    narrow = policy("bash|git push *|ask", "edit|*.lock|ask", "bash|rm *|ask")
    narrow.require_no_broad_question()
    bash, edit = narrow.warnings()
    assert '"git push *"' in bash and '"rm *"' in bash
    assert 'edit for "*.lock"' in edit


def test_a_tool_that_is_off_blocks():
    with pytest.raises(BlockedError, match="no bash tool"):
        policy(bash=False).require("bash", "make", asks_allowed=False)


def test_the_narrow_rule_for_the_copy_outlasts_the_attempt():
    with pytest.raises(BlockedError) as caught:
        policy("read|*|ask").require("read", ".preflight/0/shop/a.svg", asks_allowed=False)
    assert '".preflight/*/shop/a.svg": "allow"' in caught.value.blocker.recovery


def test_jsonc():
    assert parse_jsonc('{ // note\n"a": "x//y,]", /* "b": 1 */ "c": [1,],}') == {"a": "x//y,]", "c": [1]}
    assert parse_jsonc(" \r\n") == {}


def test_a_file_as_users_save_it(agents):
    agents.write("opencode.jsonc", '\ufeff{ // a 5" disk\r\n"snapshot": {env:SNAPSHOT},\r\n"model": "local/other",}')
    assert prober(agents, "opencode run").facts.model == "local/other"
    agents.write("opencode.jsonc", '{ // note\n"model" "local/other"}')
    with pytest.raises(BlockedError, match=r"opencode\.jsonc can't be read: .*2"):
        prober(agents, "opencode run")


@pytest.mark.parametrize(
    ("flags", "config", "kept"),
    [
        ("-m openai/gpt-5", {}, "OPENAI_API_KEY"),
        ("", {"model": "anthropic/claude"}, "ANTHROPIC_API_KEY"),
        ("", {"model": "{env:CHOICE}"}, "ANTHROPIC_API_KEY"),
        ("", {"default_agent": "night", "agent": {"night": {"model": "google/gemini"}}}, "GEMINI_API_KEY"),
        ("--agent day", {}, "OPENAI_API_KEY"),
        ("", {"provider": {"local": {"options": {"apiKey": "{env:HOUSE_TOKEN}"}}}}, "HOUSE_TOKEN"),
    ],
)
def test_only_the_selected_models_key_is_kept(agents, flags, config, kept):
    keys = dict.fromkeys(["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY", "HOUSE_TOKEN"], "not-a-real-key")
    agents.opencode_config(**config)
    (agents.opencode_home / "agents").mkdir()
    (agents.opencode_home / "agents/day.md").write_text("---\nmode: primary\nmodel: openai/gpt-5\n---\nWork.\n")
    environment = prober(agents, f"opencode run {flags}", env=keys | {"CHOICE": "anthropic/claude"}).environment
    assert keys.keys() & environment.values.keys() == {kept}


def test_the_layers_are_in_opencodes_order(agents):
    def model(**env):
        return prober(agents, "opencode run", agents.root / "app", env).facts.model

    agents.write("app/main.py")
    for name in ("opencode.json", "app/opencode.json", "app/.opencode/opencode.json", ".opencode/opencode.json"):
        agents.write(name, json.dumps({"model": f"local/{name}"}))
        assert model() == f"local/{name}"
    assert model(OPENCODE_DISABLE_PROJECT_CONFIG="1") == "local/test"
    assert model(OPENCODE_CONFIG_CONTENT='{"model": "local/inline"}') == "local/inline"


def test_an_included_file_is_bound(agents):
    agents.write("opencode.jsonc", '{"snapshot": {env:SNAPSHOT}, "permission": {"bash": "{file:~/bash-rule}"}}')
    assert str(agents.home / "bash-rule") in prober(agents, "opencode run").files()
