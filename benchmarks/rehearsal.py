"""The rehearsal against the helper method, on the same checks."""

import json

import yaml

from benchmarks.commands import project_with
from benchmarks.measure import ratio, timed
from tests.agents import BIN, Agents, agent_project
from tests.model_endpoint import Call
from tests.support import PREFLIGHT, SETTINGS
from tests.visual import example

KEY = {"LOCAL_API_KEY": "made-up-key-0123"}
CODEX = "codex exec -s workspace-write"


def both_methods(project, settings, *arguments):
    """A timer for a forced check under each method."""

    def under(method):
        def run():
            project.settings(**settings | {"probe": method})
            project.run("approve")
            return timed(project, PREFLIGHT, "check", "--force", *arguments)()

        return run

    project.env |= KEY
    project.use_opencodes_catalogue()
    return under("rehearsal"), under("helper")


def builder(line):
    return {"workers": {"builder": {"phase": "build", "command": line.split()}}}


def rehearsed_codex():
    with project_with(10, "true", execution="worker") as project:
        rehearsed, helper = both_methods(project, builder(CODEX))

        def bare():
            with project.endpoint.playing(Call("exec_command", {"cmd": "true"}) for _ in range(20)) as answers:
                seconds = timed(project, *CODEX.split(), "Run the commands.")()
            assert sum("exited with code 0" in answer.text for answer in answers) == 20, answers
            return seconds

        yield "10 Codex checks, rehearsed, against the helper", ratio(rehearsed, helper, count=7), "1.0×"
        yield "Floor: Codex alone, running the 20 commands in turn", ratio(bare, helper, count=7), ""


def agent_starts():
    with project_with(10, "true", execution="worker") as project:
        starts = project.outside / "starts"
        project.write(project.bin / "codex", f'#!/bin/sh\necho >>"{starts}"\nexec "{BIN / "codex"}" "$@"\n', 0o755)
        project.settings(probe="rehearsal", **builder(CODEX))
        for work, target in (("Starts of Codex for 10 rehearsed checks", "2"), ("The same, all reused", "0")):
            starts.write_text("")
            assert project.run("check", "--approve", env=KEY).code == 0
            yield work, str(len(starts.read_text())), target


def rehearsed_opencode():
    with project_with(10, "true", execution="worker") as project:
        project.opencode_config(permission={"external_directory": "deny"})
        methods = both_methods(project, builder("opencode run"))
        yield "10 OpenCode checks, rehearsed, against the helper", ratio(*methods, count=3), "0.4×"


def rehearsed_reads():
    with agent_project(Agents) as project:
        example.use_whole_chromium(example.install(project))
        text = b"".join((project.root / part).read_bytes() for part in example.PARTS).decode()
        parts = [f"qualification/readable/part-{number:04}.txt" for number in range(20)]
        for number, part in enumerate(parts):
            project.write(part, text[number * len(text) // 20 : (number + 1) * len(text) // 20])
        example.edit(project, example.MANIFEST, lambda data: data["design"]["cases"][0].update(context_parts=parts))
        example.edit_check(project, "tests-collect", lambda check: check.update(phase="build"))
        example.pin(project, *parts)
        project.opencode_config(permission={"external_directory": "deny"})
        model = {"modalities": {"input": ["text", "image"], "output": ["text"]}}
        project.write("opencode.json", json.dumps({"provider": {"local": {"models": {"test": model}}}}))
        settings = yaml.safe_load((project.root / SETTINGS).read_text())
        settings["workers"] = {"planner": {"phase": "planning", "command": ["opencode", "run"]}}
        methods = both_methods(project, settings, "--phase", "planning")
        yield "20 design parts read by OpenCode, rehearsed, against the helper", ratio(*methods, count=3), "0.35×"


ALL = (agent_starts, rehearsed_codex, rehearsed_opencode, rehearsed_reads)
