"""Real Git projects, driven through the real command."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path

import psutil

from tests.support.real_parts import require_real_parts, search_path

ROOT = Path(__file__).resolve().parents[2]
PREFLIGHT = str(Path(sys.executable).with_name("preflight"))
MANIFEST = "qualification/preflight.json"
SETTINGS = "qualification/preflight.settings.yaml"
JAVA_FOR_SHORT_RUNS = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


def real_part(name):
    """The path of something that `make test` installs in the repository. No test may take another way to it."""
    require_real_parts(name)
    assert (ROOT / name).exists(), f"{name} is missing: run `make test`"
    return ROOT / name


def node_compile_cache():
    return str(real_part("node_modules") / ".cache/node")


def find_chromium(*, whole):
    """The headless shell, which Playwright also prefers, starts in a third of the whole browser's time."""
    require_real_parts("Chromium")
    names = ["chromium", "chromium-browser", "google-chrome"]
    return next(filter(None, map(shutil.which, names if whole else ["chromium-headless-shell", *names])))


def wait_for(condition, seconds=60):
    """Poll until the condition is true, and return its value. The deadline only keeps a failure from hanging."""
    start = time.monotonic()
    while not (value := condition()):
        assert time.monotonic() < start + seconds, "the condition never came true"
        time.sleep(polling_gap(start))
    return value


def polling_gap(start):
    """A long wait looks less often, since each look takes processor time from what it waits for."""
    return min(0.02 + (time.monotonic() - start) / 10, 0.25)


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def check(name, *argv, **fields):
    return {
        "id": name,
        "phase": "build",
        "execution": "runner",
        "argv": list(argv),
        "recovery": f"Mend {name}.",
    } | fields


def shell(name, script, **fields):
    return check(name, "sh", "-c", script, **fields)


class Outcome:
    def __init__(self, process):
        self.code, self.out, self.err = process.returncode, process.stdout, process.stderr
        assert "preflight_tui/" not in self.err or "Traceback" not in self.err, self.err

    @property
    def report(self):
        return json.loads(self.out)

    def __getitem__(self, name):
        """The report's entry for a check."""
        return next(entry for entry in self.report["checks"] if entry["id"] == name)

    def __repr__(self):
        return f"exit {self.code}\n{self.out}\n{self.err}"


class Project:
    """A folder in a repository, with a home and a state directory of its own in `outside`."""

    def __init__(self, root, outside):
        self.root, self.outside = root, outside
        self.state = outside / "state"
        self.home = outside / "home"
        self.started = []
        self.prefix = []
        """The words before a command that is to see the files of `write_etc`."""
        for folder in (root, self.home):
            folder.mkdir(parents=True, exist_ok=True)
        self.env = {
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), search_path()]),
            "HOME": str(self.home),
            "LANG": "C.UTF-8",
            "PREFLIGHT_STATE_DIR": str(self.state),
            "GIT_CONFIG_NOSYSTEM": "1",
        }

    @classmethod
    @contextmanager
    def new_repository(cls, folder, *arguments):
        """An empty repository called shop in the folder, with its `outside` next to it."""
        with closing(cls(folder / "shop", folder / "outside", *arguments)) as project:
            project.git("init", "-q", "-b", "main")
            yield project

    def write(self, name, content="", mode=None):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        if mode is not None:
            path.chmod(mode)
        return path

    def write_etc(self, name, content):
        """From now on, Preflight sees this file in /etc. The real /etc stays as it is."""
        require_real_parts("a mount namespace")
        folder = self.outside / "etc"
        self.prefix = [sys.executable, "-IS", str(Path(__file__).with_name("private_etc.py")), str(folder)]
        return self.write(folder / name, content)

    def manifest(self, *checks, **fields):
        return self.write(MANIFEST, json.dumps({"version": 2, "checks": list(checks)} | fields, indent=2))

    def settings(self, **fields):
        return self.write(SETTINGS, json.dumps(fields))

    def git(self, *arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        command = ["git", *identity, *arguments]
        return subprocess.run(command, cwd=self.root, env=self.env, check=True, capture_output=True, text=True).stdout

    def commit(self):
        self.git("add", "-A")
        self.git("commit", "-qm", "work", "--allow-empty")

    def beside(self, name):
        """Another project with the same state directory and environment. Closing this one ends its processes too."""
        other = Project(self.root.parent / name, self.outside)
        other.env, other.started = self.env, self.started
        return other

    def worktree(self, name, branch=None):
        other = self.beside(name)
        self.git("worktree", "add", "-q", "-b", branch or name, str(other.root))
        return other

    def run(self, *arguments, env=None, cwd=None, input=""):
        process = subprocess.run(
            [*self.prefix, PREFLIGHT, *map(str, arguments)],
            cwd=cwd or self.root,
            env=self.env | (env or {}),
            input=input,
            capture_output=True,
            text=True,
            check=False,
        )
        return Outcome(process)

    def check(self, *arguments, **options):
        return self.run("check", "--json", *arguments, **options)

    def status(self):
        return self.run("status", "--json")

    def start(self, *arguments, env=None):
        """Run in the background. Pass the process to `finish` for its outcome."""
        process = subprocess.Popen(
            [*self.prefix, PREFLIGHT, *map(str, arguments)],
            cwd=self.root,
            env=self.env | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.started.append(process)
        return process

    def finish(self, process):
        out, err = process.communicate(timeout=200)
        return Outcome(subprocess.CompletedProcess(process.args, process.returncode, out, err))

    def close(self):
        for process in self.started:
            with process:
                process.kill()
