"""Huge files get a refusal that names a limit, from the real command with 500 MB of address space."""

import json

import pytest

from preflight_tui.manifest.fields import MAX_FAULTS, MAX_VALUES
from tests.support.projects import PREFLIGHT, SETTINGS, check

pytestmark = pytest.mark.slow

NEAR = MAX_VALUES - 1_000
CHECKS = f'"checks": [{json.dumps(check("a", "true"))}]'
WORD = '"a"'
REPEATED_KEY = '{"a": 0, "a": 0}'
VALUES, FAULTS = "limit of 400,000 values", "more faults than the limit of 1,000"


def many(item, count):
    return ",".join([item] * count)


def keys(count):
    return ",".join(f'"k{number}": 0' for number in range(count))


def manifest(fields):
    return f'{{"version": 2, {fields}}}'


def argv(value):
    return manifest(CHECKS.replace('["true"]', value))


def validate(project, document, suffix, text):
    """Every text here is both JSON and YAML."""
    name = SETTINGS if document == "settings" else f"qualification/{document}.{suffix}"
    if document != "preflight":
        project.manifest(check("a", "true"))
    if document in ("plan", "design_manifest"):
        project.settings(**{document: name})
    project.write(name, text)
    command = ["sh", "-c", 'ulimit -v 500000; exec "$0" validate', PREFLIGHT]
    return project.call(*command)


CASES = {
    "checks": ("preflight", VALUES, lambda: manifest(f'"checks": [{many("{}", 2_000_000)}]')),
    "words": ("preflight", VALUES, lambda: argv(f"[{many('1', 2_000_000)}]")),
    "faulty words": ("preflight", FAULTS, lambda: argv(f"[{many('1', NEAR)}]")),
    "valid words": ("preflight", "limit of 50,000 entries", lambda: argv(f"[{many(WORD, NEAR)}]")),
    "faulty checks": ("preflight", "limit of 1,000", lambda: manifest(f'"checks": [{many("{}", NEAR)}]')),
    "shell line": ("preflight", "not a shell line", lambda: argv(f'"{"a" * 6_000_000}"')),
    "unknown keys": ("preflight", "limit of 1,000 keys", lambda: manifest(keys(NEAR // 2))),
    "repeated keys": ("preflight", FAULTS, lambda: argv(f"[{many(REPEATED_KEY, NEAR // 5)}]")),
    "export": ("design_manifest", FAULTS, lambda: f'{{"version": 1, "cases": [{many("{}", NEAR)}]}}'),
    "plan": ("plan", FAULTS, lambda: f'{{"acceptance_criteria": [{many("{}", NEAR)}]}}'),
}
SETTINGS_CASES = {
    "variables": (VALUES, lambda: f"pass_env: [{many('a', 2_000_000)}]"),
    "workers": ("limit of 1,000 keys", lambda: f"workers: {{{keys(NEAR // 2)}}}"),
    "environments": (FAULTS, lambda: "workers:\n" + "".join(f" w{n}: {{env: {{{keys(999)}}}}}\n" for n in range(190))),
    "long key": ("limit of 1,000 characters", lambda: f"workers:\n ? {'k' * 4_000_000}\n : {{{keys(999)}}}"),
    "long number": ("limit of 1,000 characters", lambda: "jobs: 1" + ":1" * 2_000_000),
}


def assert_refused(done, message):
    output = done.out + done.err
    assert done.code == 2 and message in output, output[-1000:]
    assert len(output.splitlines()) < MAX_FAULTS + 10


SAME_SHAPE_AS_ANOTHER = ("valid words", "export", "plan")
"""YAML differs from JSON only until it is parsed, and parsing this much of it is slow."""
FILES = [(case, "json") for case in CASES] + [(case, "yaml") for case in CASES if case not in SAME_SHAPE_AS_ANOTHER]


@pytest.mark.parametrize(("case", "suffix"), FILES)
def test_a_huge_file_is_refused(project, case, suffix):
    document, message, text = CASES[case]
    assert_refused(validate(project, document, suffix, text()), message)


@pytest.mark.parametrize("case", SETTINGS_CASES)
def test_huge_settings_are_refused(project, case):
    message, text = SETTINGS_CASES[case]
    assert_refused(validate(project, "settings", "yaml", text()), message)


@pytest.mark.parametrize("suffix", ["json", "yaml"])
def test_twenty_thousand_annotated_inputs_are_accepted(project, suffix):
    pin = {"type": "file", "mode": "0644", "size": 1, "sha256": "ab" * 32, "note": "[a, b], {c: d}, " * 4}
    inputs = [pin | {"path": f"{'folder/' * 10}{number}"} for number in range(20_000)]
    done = validate(project, "preflight", suffix, manifest(f'{CHECKS}, "inputs": {json.dumps(inputs)}'))
    assert done.code == 0, done.err[-1000:]
