"""The real command without a new interpreter each time, for tests that run it often."""

import gc
import io
import os
import signal
import subprocess
from contextlib import ExitStack, chdir, redirect_stderr, redirect_stdout
from unittest.mock import patch

import pytest

from preflight_tui.cli import main
from preflight_tui.common.signals import ENDING_SIGNALS
from tests.support.projects import Project, shell
from tests.support.reports import Outcome, log_of


def run_in_process(project, arguments, env, cwd):
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with ExitStack() as stack:
        for number in ENDING_SIGNALS:
            stack.callback(signal.signal, number, signal.getsignal(number))
        stack.callback(gc.unfreeze)  # the command expects its process to end
        stack.enter_context(patch.dict(os.environ, project.env | (env or {}), clear=True))
        stack.enter_context(chdir(cwd or project.root))
        stack.enter_context(redirect_stdout(out))
        stack.enter_context(redirect_stderr(err))
        try:
            code = main(list(map(str, arguments)))
        except SystemExit as ending:
            code = ending.code
    texts = (stream.buffer.getvalue().decode() for stream in (out, err))
    return Outcome(subprocess.CompletedProcess(arguments, code, *texts))


class InProcessProject(Project):
    def run(self, *arguments, env=None, cwd=None, **options):
        """Only a launch, or a command with its own streams, limits or /etc, is worth a new interpreter."""
        if self.prefix or options or "exec" in arguments:
            return super().run(*arguments, env=env, cwd=cwd, **options)
        return run_in_process(self, arguments, env, cwd)


def in_copy(shop, script):
    """What the script prints in the copy, where it must succeed."""
    shop.manifest(shell("a", f"case $PWD in */.preflight/*) set -e; {script};; esac"))
    shop.run("approve")
    outcome = shop.check()
    assert outcome.code == 0, (outcome, log_of(outcome["a"], "copy"))
    return log_of(outcome["a"], "copy")


@pytest.fixture
def project(shop):
    """A folder's conftest.py imports this if its tests don't depend on the command having a process of its own."""
    return shop
