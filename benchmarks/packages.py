"""A project with 50,000 installed files, of which the source copy needs its own."""

import json
import tempfile

from benchmarks.commands import project_with
from benchmarks.growth import cost
from benchmarks.measure import ratio, timed
from tests.support.projects import PREFLIGHT

ROUNDS = 3
"""For the rows that copy every file."""


def install(project, count, files_each):
    project.write(".gitignore", ".venv/\nnode_modules/\n")
    project.write("package.json", "{}")
    for package in range(count):
        project.write(f"node_modules/p{package}/package.json", json.dumps({"name": f"p{package}", "version": "1.0.0"}))
        for file in range(files_each - 1):
            project.write(f"node_modules/p{package}/d{file // 10}/f{file}.js", f"exports.value = {file};\n" * 150)
    project.commit()


def packages():
    with project_with(1, "true", reuse=True) as project, project_with(1, "true", reuse=True) as tiny:
        install(project, 1_000, 50)
        project.write(".preflight/.gitignore", "*\n")
        attempt = timed(project, PREFLIGHT, "check", "--force")

        # Nothing is removed until the end. Removing so many files can slow the next copy, which would skew a ratio.
        def copy():
            return timed(project, "cp", "-a", "node_modules", tempfile.mkdtemp(dir=project.outside))()

        def forget():
            (project.root / ".preflight").rename(tempfile.mkdtemp(dir=project.outside))
            project.run("clean")

        def first():
            forget()
            return attempt()

        yield "The first attempt with 50,000 installed files, against `cp -a`", ratio(first, copy, ROUNDS), "2.5×"
        yield "A later one that reuses no result", ratio(attempt, copy, ROUNDS), "1×"
        reused, small = (timed(each, PREFLIGHT, "exec", "--phase", "build", "--", "true") for each in (project, tiny))
        yield "A fully reused launch, against a tiny project", ratio(reused, small), "2.5×"
        forget()
        kilobytes = max(cost(project)[1] for _ in ("first", "later"))
        yield "Peak memory of the first attempt and a later one", f"{kilobytes * 1024 / 1e6:.0f} MB", "250 MB"


ALL = (packages,)
