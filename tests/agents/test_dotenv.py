import pytest

from preflight_tui.agents.config_files import dotenv_variables


@pytest.mark.parametrize(
    "text",
    [
        "KEY=a$b",
        "export KEY='a$b'\r\n",
        '# a comment\n\n  KEY = "a$b" # another\n',
        "not an assignment\nKEY=a$b\nBARE\n",
    ],
)
def test_a_file_as_users_type_it_is_read_with_nothing_expanded_or_logged(text, caplog):
    assert (dotenv_variables(text), caplog.text) == ({"KEY": "a$b"}, "")
