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
from tests.support.projects import Outcome, Project, shell, wait_for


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


class QuickProject(Project):
    def run(self, *arguments, env=None, cwd=None, input=""):
        """Only a launch, or a command with its own input or /etc, is worth a new interpreter."""
        if self.prefix or input or "exec" in arguments:
            return super().run(*arguments, env=env, cwd=cwd, input=input)
        return run_in_process(self, arguments, env, cwd)


class Shop(Project):
    def run(self, *arguments, env=None, cwd=None):
        return run_in_process(self, arguments, env, cwd)

    def at(self, root):
        """Another folder as the project, with the same home and state directory."""
        return Shop(root, self.outside)

    @property
    def store(self):
        (folder,) = self.state.iterdir()
        return folder

    def counted(self, name, script="true", **fields):
        """A check whose probes show in `probes`."""
        return shell(name, f"echo {name} >> '{self.outside}/probes'; {script}", **fields)

    def probes(self):
        """The counted checks that were probed since the last call, once for each probe."""
        path = self.outside / "probes"
        names = path.read_text().split() if path.exists() else []
        path.unlink(missing_ok=True)
        return names

    def held(self, name, context="workspace", **fields):
        """A check whose probe in that context lasts until `release`."""
        place = "in_copy=no; case $PWD in */.preflight/*) in_copy=yes;; esac"
        gate = f"echo $$ > '{self.outside}/{name}.pid'; until [ -e '{self.outside}/go' ]; do sleep 0.02; done"
        wanted = "yes" if context == "copy" else "no"
        return self.counted(name, f"{place}; if [ $in_copy = {wanted} ]; then echo held; {gate}; fi", **fields)

    def pid_of(self, name):
        path = self.outside / f"{name}.pid"
        return int(wait_for(lambda: path.exists() and path.read_text().strip()))

    def release(self):
        (self.outside / "go").touch()

    def copies(self):
        return [*self.root.glob(".preflight/[0-9]*"), *self.root.glob(".preflight/*.tmp")]


def contents(folder):
    return {path: (path.stat().st_mode, path.read_bytes()) for path in folder.rglob("*") if path.is_file()}


def statuses(entry):
    return [probe["status"] for probe in entry["probes"]]


def log_of(entry, index=0):
    with open(entry["probes"][index]["log"], encoding="utf-8", errors="replace") as file:
        return file.read()


def in_copy(shop, script):
    """What the script prints in the copy, where it must succeed."""
    shop.manifest(shell("a", f"case $PWD in */.preflight/*) set -e; {script};; esac"))
    shop.run("approve")
    outcome = shop.check()
    assert outcome.code == 0, (outcome, log_of(outcome["a"], 1))
    return log_of(outcome["a"], 1)


@pytest.fixture
def project(shop):
    """A folder's conftest.py imports this if its tests don't depend on the command having a process of its own."""
    return shop
