"""The night of docs/overnight.md, with the guide's own script, and the morning after it in a real terminal."""

import json
import re
import socket
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import psutil
import pytest
import yaml

from tests.support.projects import ROOT, check, shell, wait_for
from tests.support.terminal import terminal

CONNECT = """
import pathlib, socket
for file in pathlib.Path().glob("database.port"):
    socket.create_connection(("127.0.0.1", int(file.read_text()))).close()
"""
BUILDER = """
[ -z "$SECRET_ALERT_URL" ] || exit 1
echo "$1" > work.txt
case $1 in *search*) echo "I could not find the index"; exit 7 ;; esac
"""


def first_block_of_the_guide(language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs/overnight.md").read_text(), re.DOTALL)[1]


def prepare(project, port):
    """The guide's settings, with scripts in place of the installer and the agents. Only `orders` needs the port."""
    settings = yaml.safe_load(first_block_of_the_guide("yaml"))
    settings["setup"][0]["argv"] = ["mkdir", ".venv"]
    settings["workers"]["builder"]["command"] = ["sh", "-c", BUILDER, "builder"]
    settings["workers"]["tester"]["command"] = ["echo"]
    project.settings(**settings)
    project.manifest(
        check("db-is-up", "python", "-c", CONNECT, copy=False, reuse=False, recovery="Start the database."),
        shell("has-packages", "test -d .venv", phase="validate", copy=False),
    )
    for name, content in {".gitignore": ".venv/\n", "uv.lock": "", "pyproject.toml": ""}.items():
        project.write(name, content)
    project.commit()
    project.git("switch", "-qc", "orders")
    project.write("database.port", str(port))
    project.commit()
    project.git("switch", "-q", "main")
    assert project.run("check", "--approve").code == 0


@contextmanager
def webhook(project):
    events = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            events.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        project.env["SECRET_ALERT_URL"] = f"http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever).start()
        try:
            yield events
        finally:
            server.shutdown()


@contextmanager
def night(project):
    script = ["sh", "-c", first_block_of_the_guide("sh")]
    with subprocess.Popen(script, cwd=project.root, env=project.env | {"RETRY": "0.5"}) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                for child in psutil.Process(process.pid).children(recursive=True):
                    with suppress(psutil.NoSuchProcess):
                        child.kill()


@pytest.mark.real_parts
def test_a_held_launch_is_released_with_no_key_and_the_morning_opens_on_the_failure(project):
    with socket.socket() as database, webhook(project) as events, terminal(project, size=(80, 24)) as window:
        database.bind(("127.0.0.1", 0))  # it refuses connections until it listens
        prepare(project, database.getsockname()[1])
        with night(project) as script:
            [held] = wait_for(lambda: [event for event in events if event["event"] == "held"])
            assert held["project"] == str(project.root.with_name("orders"))
            assert all(part in held["text"] for part in ("orders: builder", "db-is-up", "Start the database."))
            window.open("watch", "--all")
            window.sees("builder held", "db-is-up: exit 1", "ConnectionRefusedError")
            database.listen()
            assert script.wait(120) == 0
        window.sees("1 failed · 2 finished")
        window.press("q")
        window.sees("exit=0")

        told = {}
        for event in events:
            told.setdefault(event["project"].rpartition("/")[2], []).append(f"{event['role']} {event['event']}")
        assert told == {
            "cart": ["builder succeeded", "tester succeeded"],
            "orders": ["builder held", "builder released", "builder succeeded", "tester succeeded"],
            "search": ["builder failed"],
        }

        window.open("--all")
        window.sees("1 needs you", "›├ ✗ search", "builder exited 7", "It changed 1 file: work.txt.", "q Quit")
        assert re.findall(r"[├└] (\S \w+)", window.screen) == ["✗ search", "✓ cart", "✓ orders"]
        window.press("Enter")
        window.sees("It exited 7", "✗ output", "I could not find the index", "esc Projects")
        window.press("Escape")
        window.sees("4 projects")
        window.press("q")
        window.sees("exit=0")
    assert project.run("-C", "../search", "logs", "builder").out == "I could not find the index\n"
