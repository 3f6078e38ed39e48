"""The commands that only read: `status`, `report` and `watch`. `logs` has a module of its own."""

from argparse import Namespace
from contextlib import closing, suppress

from preflight_tui.cli.output import (
    BLOCKED,
    NO_VERDICT,
    READY,
    UNUSABLE,
    as_json,
    conclude,
    emit,
    has_terminal,
    note,
    run_of,
    say,
)
from preflight_tui.common.errors import UnusableError
from preflight_tui.common.status import Status
from preflight_tui.reporting.overview import NO_PROJECTS, arranged, overview, summarise
from preflight_tui.reporting.report import report, report_of_all
from preflight_tui.reporting.text import held_elsewhere
from preflight_tui.verdict.observer import Observer
from preflight_tui.verdict.projects import KnownProject, held_in_worktrees, known_projects, view_now
from preflight_tui.verdict.run import find_state_dir


def status_command(options: Namespace) -> int:
    if options.all:
        return _status_of_all(options)
    run = run_of(options)
    code = conclude(Observer(run).view(), options)
    (note if options.json else say)(*held_elsewhere("Held in its worktrees:", held_in_worktrees(run)))
    return code


def _status_of_all(options: Namespace) -> int:
    """It is READY only if every project is, and BLOCKED if any is."""
    state_dir = find_state_dir(options.state_dir)
    views = {project: view_now(project) for project in known_projects(state_dir)}
    summaries = arranged(summarise(project, view, _branch(project)) for project, view in views.items())
    if options.json:
        emit(as_json(report_of_all(views[summary.project] for summary in summaries)))
    else:
        say(*overview(summaries) if summaries else [NO_PROJECTS.format(state_dir)])
    statuses = {view.status for view in views.values()}
    if statuses == {Status.READY}:
        return READY
    return BLOCKED if Status.BLOCKED in statuses else NO_VERDICT


def _branch(project: KnownProject) -> str:
    with suppress(UnusableError, OSError):  # its view says what is wrong
        return project.find_run().project.repository.branch()
    return ""


def report_command(options: Namespace) -> int:
    from preflight_tui.reporting.documents import junit, markdown  # it loads an XML library

    view = Observer(run_of(options)).view()
    if options.format == "json":
        emit(as_json(report(view)))
    else:
        emit(junit(view) if options.format == "junit" else markdown(view))
    return UNUSABLE if view.errors else 0


def watch_command(options: Namespace) -> int:
    if not has_terminal():
        raise UnusableError("`preflight watch` needs a terminal. Use `preflight status` here.")

    from preflight_tui.console.app import run_console  # it loads Textual
    from preflight_tui.console.overview_screen import OverviewScreen
    from preflight_tui.console.watch_screen import WatchScreen
    from preflight_tui.live.watched_overview import WatchedOverview
    from preflight_tui.live.watched_project import WatchedProject

    if options.all:
        with closing(WatchedOverview(find_state_dir(options.state_dir))) as projects:
            return run_console(lambda: OverviewScreen(projects))
    with closing(WatchedProject(run_of(options))) as project:
        return run_console(lambda: WatchScreen(project))
