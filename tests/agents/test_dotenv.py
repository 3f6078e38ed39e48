import pytest

from preflight_tui.agents.config_files import dotenv_variables


@pytest.mark.parametrize(
    ("text", "in_node", "in_rust"),
    [
        ("KEY=a$b", "a$b", "a$b"),
        ("export KEY='a #b'\r\n", "a #b", "a #b"),
        ('# a comment\n\n  KEY = "a" # another\n', "a", "a"),
        ("not an assignment\nKEY=a\r\nBARE\n", "a", "a"),
        ("KEY= # paste it here", "", ""),
        ("KEY=# paste it here", "", "# paste it here"),
        ("KEY=hunter2#42", "hunter2", "hunter2#42"),
        ("KEY: a", "a", None),
    ],
)
def test_a_file_is_read_as_each_agent_reads_it(text, in_node, in_rust):
    assert dotenv_variables(text, is_node=True) == {"KEY": in_node}
    assert dotenv_variables(text, is_node=False).get("KEY") == in_rust
