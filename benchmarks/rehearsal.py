"""The rehearsal against the helper method, on the same checks."""

from benchmarks.commands import project_with
from benchmarks.measure import ratio, timed
from tests.support import PREFLIGHT

KEY = {"LOCAL_API_KEY": "made-up-key-0123"}


def both_methods(project, settings, *arguments):
    """A timer for a forced check under each method."""

    def under(method):
        def run():
            project.settings(probe=method, **settings)
            project.run("approve")
            return timed(project, PREFLIGHT, "check", "--force", *arguments)()

        return run

    project.env |= KEY
    return under("rehearsal"), under("helper")


def builder(line):
    return {"workers": {"builder": {"phase": "build", "command": line.split()}}}


def rehearsed_codex():
    with project_with(10, "true", execution="worker") as project:
        methods = both_methods(project, builder("codex exec -s workspace-write"))
        yield "10 Codex checks, rehearsed, against the helper", ratio(*methods, count=7), "1.0×"


def rehearsed_opencode():
    with project_with(10, "true", execution="worker") as project:
        project.opencode_config(permission={"external_directory": "deny"})
        methods = both_methods(project, builder("opencode run"))
        yield "10 OpenCode checks, rehearsed, against the helper", ratio(*methods, count=3), "0.4×"


ALL = (rehearsed_codex, rehearsed_opencode)
