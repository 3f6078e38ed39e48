"""What the tests of the compiled languages share."""

import json
import re

import yaml

from tests.support.projects import SETTINGS


def statuses(outcome):
    return {entry["id"]: entry["status"] for entry in outcome.report["checks"]}


def hint(outcome, name):
    assert outcome[name]["status"] == "BLOCKED", outcome
    return " ".join(outcome[name]["hints"])


def probe_only_the_workspace(project):
    """For the rest of a test whose tool is slow to start, once the source copy has been seen to work."""
    path = project.root / "qualification/preflight.yaml"
    manifest = yaml.safe_load(path.read_text())
    for check in manifest["checks"]:
        check["copy"] = False
    path.write_text(yaml.safe_dump(manifest))
    assert project.run("approve").code == 0


def drop_the_builders_caches(project):
    path = project.root / SETTINGS
    settings = yaml.safe_load(path.read_text())
    del settings["workers"]["builder"]["env"]
    path.write_text(yaml.safe_dump(settings))


def follow_advice(project, advice):
    """Change the builder as the advice says, word for word."""
    path = project.root / SETTINGS
    settings = yaml.safe_load(path.read_text())
    builder = settings["workers"]["builder"]
    if env := re.search(r"`env: (.*?)`", advice):
        builder["env"] = json.loads(env[1])
    if option := re.search(r"Add `(-c .*?)`", advice):
        builder["command"] += option[1].split()
    path.write_text(yaml.safe_dump(settings))
