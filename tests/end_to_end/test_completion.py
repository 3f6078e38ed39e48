"""The tab key, in real shells."""

import pytest

from tests.support.projects import MANIFEST, shell
from tests.support.terminal import terminal

# How each shell is started, and then the line from the manual.
SHELLS = {
    "bash": ("bash --norc", 'eval "$(preflight completion bash)"'),
    "zsh": ("zsh -f", 'autoload -U compinit; compinit -u; eval "$(preflight completion zsh)"'),
    "fish": ("fish --no-config", "preflight completion fish | source"),
}
COMPLETIONS = {
    "preflight vali": "date",
    "preflight check --only unit": "-tests",
    "preflight logs inst": "all-all",
    "preflight logs bo": "ss",
    "preflight exec --phase build --role b": "uilder",
    "preflight -C ~/../../shop check --only li": "nter",
    "preflight pin qualification/preflight.j": "son",
}


@pytest.fixture
def shop(project):
    project.manifest(shell("unit-tests", "true"), shell("linter", "true"))
    workers = {"builder": {"phase": "build", "command": ["true"]}, "boss": {"phase": "planning", "command": ["true"]}}
    project.settings(workers=workers, setup=[{"id": "install-all", "argv": ["true"], "creates": "made"}])
    return project


@pytest.mark.real_parts
@pytest.mark.parametrize("name", SHELLS)
def test_commands_ids_roles_and_files(shop, name):
    program, set_up = SHELLS[name]
    with terminal(shop) as window:
        window.type(f"exec {program}")
        window.type(f"{set_up}; printf '%s-%s\\n' set up")
        window.sees("set-up")
        for typed, rest in COMPLETIONS.items():
            window.write(typed)
            window.press("Tab")
            window.sees(typed + rest)
            window.press("C-u")
    assert not shop.state.exists()


def test_a_faulty_manifest_gives_no_ids_and_no_message(shop):
    def completions():
        line, answer = "preflight logs u", shop.outside / "answer"
        request = {"_ARGCOMPLETE": "1", "COMP_LINE": line, "COMP_POINT": str(len(line))}
        outcome = shop.run(env=request | {"_ARGCOMPLETE_STDOUT_FILENAME": str(answer)})
        assert (outcome.code, outcome.out, outcome.err) == (0, "", "")
        return answer.read_text().split()

    assert completions() == ["unit-tests"]
    shop.write(MANIFEST, "{")
    assert completions() == []


def test_an_ordinary_command_does_not_load_the_library(shop):
    imports = shop.run("status", env={"PYTHONPROFILEIMPORTTIME": "1"}).err
    assert "preflight_tui.cli" in imports and "argcomplete" not in imports
