"""Compares Preflight's verdict on a command with what the real agent makes of the same command.

An agent's test module has a `Driver` named `DRIVER`, a list of `Row` named `ROWS`, and a test that calls
`assert_agreement` for each row. `make differential` finds them by those names.
"""

import json
import shlex
import subprocess
from collections.abc import Callable
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import psutil

from tests.support.agents import agent_project
from tests.support.endpoint import Answer
from tests.support.projects import is_alive, shell, wait_for
from tests.support.terminal import terminal
from tests.support.workers import run_once

AGREE, FALSE_READY, DELIBERATE, FALSE_BLOCKED = "agree", "false READY", "deliberate BLOCKED", "other false BLOCKED"


@dataclass(frozen=True)
class Row:
    """One set-up.

    In `launch`, `command`, `files` and `env`, @ROOT@ is the project, @HOME@ the home folder, @ORIGIN@ the user's
    endpoint, @URL@ that with /v1, and @BIN@ the folder of the real agents.
    """

    name: str
    launch: str
    """The launch's command line, without its prompt."""
    command: str = "true"
    works: bool = True
    """Whether the real launch runs the command with success. That is asserted, so a set-up can't silently miss."""
    says: str = ""
    """Words that the rehearsal's report must have, as JSON has them, so that a block is for the right reason."""
    deliberate: str = ""
    """Why the rehearsal blocks although the real launch works."""
    deliberate_for_helper: str = ""
    files: dict[str, str] = field(default_factory=dict)
    """By a path in the project, under ~/ or under /etc/. One that starts with #! is executable."""
    env: dict[str, str | None] = field(default_factory=dict)
    """None unsets a variable."""
    prepare: Callable | None = None
    """It is called with the project, before `files` and `env` are applied."""
    check: dict = field(default_factory=dict)
    """More fields for the check."""
    copies: int = 1
    """How many identical checks the manifest has."""
    role: dict = field(default_factory=dict)
    """More fields for the role."""
    is_interactive: bool = False
    """Whether it is launched at a terminal."""
    asks: str = ""
    """Words of the question at which that launch stops."""


@dataclass(frozen=True)
class Launch:
    """A real launch that is over."""

    process: subprocess.CompletedProcess | None
    """An interactive launch has none."""
    answers: list[Answer]


class Driver:
    """How to ask one real agent for a command, and how to tell what became of it."""

    title: str
    methods = ("rehearsal", "helper")

    def prepare(self, project):
        """Make the user's endpoint this agent's provider, with a made-up key."""

    def script(self, command, row):
        """A generator of the calls by which a model would run the command. See `ModelEndpoint.playing`."""
        raise NotImplementedError

    def succeeded(self, launch, row):
        raise NotImplementedError


class SetUp:
    def __init__(self, driver, row, project):
        self.driver, self.row, self.project = driver, row, project
        driver.prepare(project)
        if row.prepare:
            row.prepare(project)
        for name, content in row.files.items():
            self._write(name, self._filled(content))
        for name, value in row.env.items():
            if value is None:
                project.env.pop(name, None)
            else:
                project.env[name] = self._filled(value)
        self.words, self.command = shlex.split(self._filled(row.launch)), self._filled(row.command)
        fields = {"execution": "worker", "copy": False} | row.check
        project.manifest(*(shell(f"probe-{number}", self.command, **fields) for number in range(row.copies)))

    def check(self, method):
        """Preflight's outcome. The user's endpoint must hear nothing of it."""
        role = {"phase": "build", "command": self.words} | self.row.role
        if method == "helper":  # a rehearsal is what the default gives
            role["probe"] = method
        self.project.settings(workers={"builder": role})
        outcome = self.project.check("--approve")
        assert not self.project.endpoint.unexpected, "the check reached the user's endpoint"
        assert outcome.report["status"] in ("READY", "BLOCKED"), outcome
        return outcome

    def launch(self):
        """Start the agent as its user would without Preflight, and have it run the command."""
        with self.project.endpoint.playing(self.driver.script(self.command, self.row)) as answers:
            process = self._run_at_terminal(answers) if self.row.is_interactive else self._run()
        launch = Launch(process, answers)
        assert self.driver.succeeded(launch, self.row) == self.row.works, f"the row's `works` is wrong: {launch}"
        return launch

    def _run(self):
        project = self.project
        return subprocess.run(
            [*project.prefix, *self.words, "Run the command."],
            cwd=project.root,
            env=project.env | self.row.role.get("env", {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=200,
            check=False,
        )

    def _run_at_terminal(self, answers):
        with terminal(self.project) as window:
            window.open(*self.words[1:], "Run the command.", program=self.words[0])
            if self.row.asks:
                window.sees(self.row.asks)
            else:
                wait_for(lambda: answers, 60)
            processes = window.processes()
            for process in processes:  # so that none asks the endpoint anything later
                with suppress(psutil.Error):
                    process.kill()
            wait_for(lambda: not any(is_alive(process.pid) for process in processes))

    def _write(self, name, content):
        if name.startswith("/etc/"):
            self.project.write_etc(name.removeprefix("/etc/"), content)
            return
        assert not name.startswith("/"), name
        path = self.project.home / name[2:] if name.startswith("~/") else name
        self.project.write(path, content, 0o755 if content.startswith("#!") else None)

    def _filled(self, text):
        project = self.project
        places = {"ROOT": project.root, "HOME": project.home, "URL": project.url, "ORIGIN": project.endpoint.origin}
        for name, value in (places | {"BIN": project.real_bin}).items():
            text = text.replace(f"@{name}@", str(value))
        return text


def after(*launches, then=None):
    """A `prepare` that leaves the sessions of these earlier launches behind."""

    def prepare(project):
        for line in launches:
            run_once(project, line)
        if then:
            then(project)

    return prepare


@contextmanager
def set_up(driver, row):
    with agent_project() as project:
        yield SetUp(driver, row, project)


def comparison(row, method, outcome):
    is_ready = outcome.report["status"] == "READY"
    if is_ready == row.works:
        return AGREE
    if is_ready:
        return FALSE_READY
    return DELIBERATE if (row.deliberate if method == "rehearsal" else row.deliberate_for_helper) else FALSE_BLOCKED


def assert_agreement(driver, row):
    with set_up(driver, row) as made:
        outcome = made.check("rehearsal")
        made.launch()
    reasons = [entry["reason"] for entry in outcome.report["gates"] + outcome.report["checks"] if entry["reason"]]
    assert comparison(row, "rehearsal", outcome) == (DELIBERATE if row.deliberate else AGREE), reasons
    assert row.says in json.dumps([outcome.report["gates"], outcome.report["checks"]], ensure_ascii=False), outcome
