"""Projects with setup steps whose runs can be counted."""

from tests.support.projects import shell


def step(project, name="packages", script="mkdir -p deps", **fields):
    argv = ["sh", "-c", f"echo {name} >> '{project.outside}/steps'; {script}"]
    return {"id": name, "argv": argv, "creates": "deps", "paths": ["lock"]} | fields


def configure(project, *steps, checks=None, **settings):
    project.write(".gitignore", "deps\n.venv\n")
    project.write("lock", "1")
    project.manifest(*checks or [shell("a", "true")])
    project.settings(setup=steps, **settings)
    project.run("approve")


def runs(project):
    path = project.outside / "steps"
    return path.read_text().split() if path.exists() else []


def entry(outcome):
    """The report's entry for the first step."""
    return outcome.report["setup"][0]
