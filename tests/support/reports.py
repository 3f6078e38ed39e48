"""Ways to read what a command printed, and the entries of its JSON report."""

import json
from pathlib import Path


class Outcome:
    def __init__(self, process):
        self.code, self.out, self.err = process.returncode, process.stdout or "", process.stderr or ""
        assert "preflight_tui/" not in self.err or "Traceback" not in self.err, self.err

    @property
    def report(self):
        return json.loads(self.out)

    def __getitem__(self, name):
        """The report's entry for a check."""
        return next(entry for entry in self.report["checks"] if entry["id"] == name)

    @property
    def statuses(self):
        """By check."""
        return {entry["id"]: entry["status"] for entry in self.report["checks"]}

    def gate(self, name, phase=None):
        """The report's entry for a gate: the first, if no phase is given."""
        return next(gate for gate in self.report["gates"] if gate["id"] == name and phase in (None, gate["phase"]))

    def __repr__(self):
        return f"exit {self.code}\n{self.out}\n{self.err}"


def statuses(entry):
    return [probe["status"] for probe in entry["probes"]]


def verdicts(entry):
    return {probe["context"]: probe["status"] for probe in entry["probes"]}


def blocked(entry):
    """The reason of a check or gate that must be BLOCKED, with a way forward."""
    assert entry["status"] == "BLOCKED" and entry["recovery"], entry
    return entry["reason"]


def proven(outcome):
    return {fix["check"]: fix["proven"] for fix in outcome.report["fixes"]}


def log_of(entry, context="workspace"):
    path = next(probe["log"] for probe in entry["probes"] if probe["context"] == context)
    return Path(path).read_text(encoding="utf-8", errors="replace")


def advice(entry):
    return " ".join(entry["hints"])


def hint(outcome, name):
    """The advice for a check that must be BLOCKED."""
    assert outcome[name]["status"] == "BLOCKED", outcome
    return advice(outcome[name])
