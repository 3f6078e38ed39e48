"""The one reader of shell text."""

import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from preflight_tui.common.shell import commands_in, expandable, has_pipeline, tokens_in, words_in

SHELL_TEXT = st.text("ab2 \n\\'\"$()|&;<>#=")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("a 'b c'\"d\"\\ e", ["a", "b cd e"]),
        ("a&&b 2>&1|c>>d", ["a", "&&", "b", "2>&", "1", "|", "c", ">>", "d"]),
        (r'"\$a \b \""', [r'$a \b "']),
        ("a#b # it's a comment\nc \\\n d", ["a#b", "\n", "c", "d"]),
        ('x=$(./a b) "$(c d)"', ["x=$", "(", "./a", "b", ")", "$(c d)"]),
        ("echo it's open", ["echo", "it's", "open"]),
    ],
)
def test_a_line_is_split_into_words_and_operators(line, words):
    assert words_in(line) == words


@pytest.mark.parametrize(
    ("line", "commands"),
    [
        ("a 2>&1 | b; c && d\ne", ["a 2>&1", "b", "c", "d", "e"]),
        ("""a 'b; $(c)' "d | e" f\\;""", ["""a 'b; $(c)' "d | e" f\\;"""]),
        ('a "$(b | c)"', ['a "$(b | c)"', "b", "c"]),
        ("if ! a; then (b); fi; for x in 1; do done-list; done", ["a", "b", "done-list"]),
        ("for x in $(ls); do c; done", ["ls", "c"]),
        ("a # b; c", ["a"]),
    ],
)
def test_a_line_is_split_into_the_commands_that_need_a_rule(line, commands):
    assert commands_in(line) == commands


def test_only_an_unquoted_bar_between_commands_is_a_pipeline():
    lines = ["a | b", "a |& b", "a || b", "a '|' b", "a >| b", "a $(b | c)"]
    assert [line for line in lines if has_pipeline(line)] == ["a | b", "a |& b"]


def test_single_quotes_protect_only_outside_double_quotes():
    assert expandable("""a '$b' "'$c'" \\$d""") == """a  "'$c'" d"""


@given(st.lists(SHELL_TEXT))
def test_quoted_words_come_back_as_they_were(words):
    assert words_in(shlex.join(words)) == words


@given(SHELL_TEXT)
def test_any_text_is_read_and_each_token_is_where_it_says(text):
    assert all(text[token.start : token.end] == token.text for token in tokens_in(text))
    assert all(commands_in(text))


@pytest.mark.timeout(60)
@pytest.mark.parametrize("part", ["a", "1", "'", '"\\', '\\"', "$(", "$(a "])
def test_long_text_does_not_take_quadratic_time(part):
    text = '"' + part * 100_000
    assert words_in(text)
    assert commands_in(text)
