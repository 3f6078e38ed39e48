"""`preflight status`."""

from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress

from preflight_tui.cli.output import as_json, conclude, emit, note, run_of, say
from preflight_tui.common.errors import UnusableError
from preflight_tui.common.status import Status
from preflight_tui.manifest.manifest import Manifest
from preflight_tui.manifest.settings import Settings
from preflight_tui.reporting.overview import NO_PROJECTS, arranged, overview, summarise
from preflight_tui.reporting.report import report as json_report
from preflight_tui.reporting.report import report_of_all
from preflight_tui.reporting.text import held_elsewhere
from preflight_tui.verdict.observer import Observer
from preflight_tui.verdict.projects import KnownProject, held_in_worktrees, known_projects, view_now
from preflight_tui.verdict.run import find_state_dir
from preflight_tui.verdict.view import RunView


def status_command(options: Namespace) -> int:
    if options.all:
        return _status_of_all(options)
    run = run_of(options)
    code = conclude(Observer(run).view(), options)
    (note if options.json else say)(*held_elsewhere("Held in its worktrees:", held_in_worktrees(run)))
    return code


def _status_of_all(options: Namespace) -> int:
    """The exit code is 0 only if every project is READY. It is 1 if any is BLOCKED, and otherwise 3."""
    state_dir = find_state_dir(options.state_dir)
    views = {project: view_now(project) for project in known_projects(state_dir)}
    summaries = arranged(summarise(project, view, _branch(project)) for project, view in views.items())
    if options.json:
        emit(as_json(report_of_all(views[summary.project] for summary in summaries)))
    else:
        say(*overview(summaries) if summaries else [NO_PROJECTS.format(state_dir)])
    statuses = {view.status for view in views.values()}
    return 0 if statuses == {Status.READY} else 1 if Status.BLOCKED in statuses else 3


def _branch(project: KnownProject) -> str:
    with suppress(UnusableError, OSError):  # its view says what is wrong
        return project.find_run().project.repository.branch()
    return ""


def report_command(options: Namespace) -> int:
    from preflight_tui.reporting.documents import junit, markdown  # the XML library is slow to load

    view = Observer(run_of(options)).view()
    formats: dict[str, Callable[[RunView], str]] = {
        "markdown": markdown,
        "junit": junit,
        "json": lambda v: as_json(json_report(v)),
    }
    emit(formats[options.format](view))
    return 2 if view.errors else 0


def schema_command(options: Namespace) -> int:
    from preflight_tui.manifest.validation import json_schema

    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    emit(as_json(dialect | json_schema(Manifest if options.document == "manifest" else Settings)))
    return 0
