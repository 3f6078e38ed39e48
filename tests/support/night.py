"""A project whose launches are held until a file appears, and whose notifier keeps each event."""

import json

from tests.support.projects import EXEC, shell, wait_for


class Night:
    def __init__(self, project):
        self.project, self.report_path = project, project.outside / "report.json"
        self.up, self._events, self._probes = (project.outside / name for name in ("up", "events", "probes"))
        self.keep_event = f"ulimit -S -f unlimited; cat >> '{self._events}'"
        self.check = shell("db", f"echo >> '{self._probes}'; echo try $$; test -e '{self.up}' || exit ${{CODE:-1}}")

    def approve(self, *checks, inputs=(), **settings):
        self.project.manifest(*checks or [self.check])
        self.project.settings(**{"notify": ["sh", "-c", self.keep_event]} | settings)
        if inputs:
            assert self.project.run("pin", *inputs).code == 0
        outcome = self.project.run("approve")
        assert outcome.code == 0, outcome
        return outcome

    def start(self, *flags, env=None):
        return self.project.start(*EXEC, "--report", self.report_path, *flags, "--", "echo", "launched", env=env)

    def run(self, *flags, env=None):
        return self.project.finish(self.start(*flags, env=env))

    @property
    def report(self):
        return json.loads(wait_for(lambda: self.report_path.exists() and self.report_path.read_text()))

    @property
    def events(self):
        lines = self._events.read_text().split("\n")[:-1] if self._events.exists() else []
        return [json.loads(line) for line in lines]

    @property
    def kinds(self):
        return [event["event"] for event in self.events]

    def event(self, number):
        """The event with that number, counted from 1, once it has come."""
        return wait_for(lambda: self.events[number - 1 :])[0]

    @property
    def probes(self):
        return len(self._probes.read_text()) if self._probes.exists() else 0

    def after_probes(self, count):
        wanted = self.probes + count
        wait_for(lambda: self.probes >= wanted)
