"""What a rehearsed worker's configuration names, which is found without starting the agent."""

import json

import pytest

from preflight_tui.agents.start_up_files import sourced_by
from tests.support.workers import prober

BASHRC = """\
export NVM_DIR="$HOME/.nvm"
[ -s "$NVM_DIR/nvm.sh" ] && \\. "$NVM_DIR/nvm.sh"
if true; then source "${XDG_CONFIG_HOME:-$HOME/.config}/shell/env"; fi
for rc in ~/.bashrc.d/*; do . "$rc"; done
# . ~/retired
. "$(brew --prefix)/etc/x"; . "$UNKNOWN/x"; . <(tool completion); . ~/.bashrc.d
date >~/.stamp; . ~/.stamp
. ~/.ssh/agent.env
"""


def bound(project, line):
    return set(prober(project, line, probe="rehearsal").files())


def test_what_a_start_up_file_loads_is_found_unless_the_shell_rewrites_it(tmp_path):
    (tmp_path / ".bashrc").write_text(BASHRC)
    (tmp_path / ".bashrc.d").mkdir()
    (tmp_path / ".bashrc.d/rust").write_text('. "$HOME/.cargo/env"\n. ~/.bashrc\n')
    found = sourced_by([f"{tmp_path}/.bashrc"], {"HOME": str(tmp_path)})
    assert found == [
        f"{tmp_path}/{name}" for name in (".nvm/nvm.sh", ".config/shell/env", ".bashrc.d/rust", ".cargo/env")
    ]


def test_zsh_is_followed_to_another_folder(tmp_path):
    (tmp_path / "zsh").mkdir()
    (tmp_path / ".zshenv").write_text("export ZDOTDIR=~/zsh\n")
    assert f"{tmp_path}/zsh/.zshrc" in sourced_by([f"{tmp_path}/.zshenv"], {"HOME": str(tmp_path)})


@pytest.mark.parametrize("line", ["codex exec", "claude -p", "opencode run", "gemini -p", "copilot -p"])
def test_a_loaded_file_is_bound(agents, line):
    agents.write(agents.home / "start", ". ~/paths\n")
    agents.env |= {"SHELL": "/bin/bash", "BASH_ENV": f"{agents.home}/start"}
    assert f"{agents.home}/paths" in bound(agents, line)


@pytest.mark.parametrize("line", ["codex exec -c model_provider=own", "claude -p"])
def test_a_missing_program_supplies_no_credential(agents, line):
    agents.codex_config(f'[model_providers.own]\nname = "own"\nauth.command = "{agents.home}/token"\n')
    agents.write(agents.home / ".claude/settings.json", json.dumps({"apiKeyHelper": "~/token --fresh"}))
    assert prober(agents, line, probe="rehearsal").launch_traits()["credential"] == "missing"
    agents.write(agents.home / "token", "#!/bin/sh\n", 0o755)
    assert prober(agents, line, probe="rehearsal").launch_traits()["credential"] == "found"


@pytest.mark.parametrize(
    "line",
    ["function f { . ~/.a; }", "if [[ -f ~/.a ]] { source ~/.a }", "if [[ -f ~/.a ]] then source ~/.a; fi"],
)
def test_a_file_that_is_sourced_after_a_keyword_is_found(tmp_path, line):
    (tmp_path / ".zshrc").write_text(line)
    assert sourced_by([str(tmp_path / ".zshrc")], {"HOME": str(tmp_path)}) == [str(tmp_path / ".a")]
