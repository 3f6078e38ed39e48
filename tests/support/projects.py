"""Real Git projects, driven through the real command."""

import copy
import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path

import psutil
import yaml

from tests.support.real_parts import require_real_parts, search_path
from tests.support.reports import Outcome

ROOT = Path(__file__).resolve().parents[2]
PREFLIGHT = str(Path(sys.executable).with_name("preflight"))
MANIFEST = "qualification/preflight.json"
SETTINGS = "qualification/preflight.settings.yaml"
EXEC = ("exec", "--phase", "build")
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

    def write_all(self, files):
        for name, content in files.items():
            self.write(name, content)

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
        return self.output("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *arguments)

    def commit(self):
        self.git("add", "-A")
        self.git("commit", "-qm", "work", "--allow-empty")

    def at(self, root):
        """Another folder as the project, with the same home, state and environment. It is closed with this one."""
        other = copy.copy(self)
        other.root = root
        root.mkdir(parents=True, exist_ok=True)
        return other

    def beside(self, name):
        return self.at(self.root.parent / name)

    def worktree(self, name, branch=None):
        other = self.beside(name)
        self.git("worktree", "add", "-q", "-b", branch or other.root.name, other.root)
        return other

    def call(self, *argv, **options):
        """Run any program in the project, to its end. `env` adds to the project's environment."""
        if "stdin" not in options:
            options.setdefault("input", "")
        return Outcome(subprocess.run(list(map(str, argv)), check=False, **self._popen_options(**options)))

    def output(self, *argv, **options):
        """What a program prints that must succeed."""
        outcome = self.call(*argv, **options)
        assert outcome.code == 0, outcome
        return outcome.out

    def run(self, *arguments, **options):
        return self.call(*self.prefix, PREFLIGHT, *arguments, **options)

    def check(self, *arguments, **options):
        return self.run("check", "--json", *arguments, **options)

    def status(self):
        return self.run("status", "--json")

    def launches(self):
        return self.status().report["launches"]

    def start(self, *arguments, stdin=subprocess.DEVNULL, **options):
        """Run in the background. Pass the process to `finish` for its outcome."""
        command = [*self.prefix, PREFLIGHT, *map(str, arguments)]
        self.started.append(process := subprocess.Popen(command, stdin=stdin, **self._popen_options(**options)))
        return process

    def finish(self, process):
        out, err = process.communicate(timeout=200)
        return Outcome(subprocess.CompletedProcess(process.args, process.returncode, out, err))

    def close(self):
        for process in self.started:
            with process:
                process.kill()

    def _popen_options(self, env=None, cwd=None, **options):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return {"cwd": cwd or self.root, "env": self.env | (env or {})} | streams | options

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
        gate = until_released(self, f"echo $$ > '{self.outside}/{name}.pid'")
        wanted = "yes" if context == "copy" else "no"
        return self.counted(name, f"{place}; if [ $in_copy = {wanted} ]; then echo held; {gate}; fi", **fields)

    def pid_of(self, name):
        path = self.outside / f"{name}.pid"
        return int(wait_for(lambda: path.exists() and path.read_text().strip()))

    def copies(self):
        return [*self.root.glob(".preflight/[0-9]*"), *self.root.glob(".preflight/*.tmp")]


def until_released(project, before=""):
    """Shell that waits until `release(project)`."""
    return f"{before}\nwhile [ ! -e '{project.outside}/released' ]; do sleep 0.02; done"


def release(project):
    (project.outside / "released").touch()


def edit(project, name, change, dump=lambda data: json.dumps(data, indent=2)):
    """Call `change` on a JSON or YAML file's data, and save what it leaves."""
    data = json.loads(json.dumps(yaml.safe_load((project.root / name).read_text())))  # with no shared aliases
    change(data)
    project.write(name, dump(data))


def replace(project, name, old, new):
    text = (project.root / name).read_text()
    assert old in text
    project.write(name, text.replace(old, new))


def wait_until_held(project):
    wait_for(lambda: [launch["status"] for launch in project.launches()] == ["held"])


def contents(*folders):
    """To tell later whether anything in them was added, removed or changed."""
    paths = (path for folder in folders for path in folder.rglob("*"))
    return {path: (path.stat().st_mode, path.read_bytes()) if path.is_file() else (None, b"") for path in paths}
