"""Which lines of a role's script make it unsafe to run up to its agent."""

from contextlib import nullcontext

import pytest

from preflight_tui.agents.rehearsal.role_scripts import RoleScript
from preflight_tui.common.blockers import BlockedError


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ('claude -p "$1" > run.log', "would empty"),
        ("out=$(/opt/claude -p go 2>run.log)", "would empty"),
        ("claude -p go | tee run.log", "would empty"),
        ("claude -p go &", "in the background"),
        ("claude -p go >> run.log 2>&1 && echo done", None),
        ("claude -p 'a > run.log &' | tee -a run.log # > run.log", None),
        ('echo "Starting $HOME/bin/claude" > run.log', None),
        ('V=$(command -v claude) && echo "$V" > run.log', None),
        ("case $1 in claude) tail -f x & ;; esac", None),
        ("cat <<END\nAsk claude to go from a -> run.log\nEND", None),
    ],
)
def test_only_a_line_that_starts_the_agent_is_judged(tmp_path, line, fault):
    (tmp_path / "run.log").write_text("last night")
    (tmp_path / "run.sh").write_text(f"#!/bin/sh\n{line}\n")
    with pytest.raises(BlockedError, match=fault) if fault else nullcontext():
        RoleScript([str(tmp_path / "run.sh")], "claude", tmp_path).require_harmless({})
