"""What the commands do with `--all`."""

from argparse import Namespace
from contextlib import closing, suppress

from preflight_tui.cli.streams import as_json, emit, say
from preflight_tui.common.errors import UnusableError
from preflight_tui.common.status import Status
from preflight_tui.common.text import shown
from preflight_tui.reporting.overview import NO_PROJECTS, arranged, summarise
from preflight_tui.reporting.overview_text import overview
from preflight_tui.reporting.report import report_of_all
from preflight_tui.verdict.known_projects import KnownProject, known_projects, view_now
from preflight_tui.verdict.run import find_state_dir


def console(options: Namespace) -> int:
    from preflight_tui.console.app import Console
    from preflight_tui.console.operator_overview import OperatorOverviewScreen
    from preflight_tui.live.open_overview import OpenOverview

    with closing(OpenOverview(find_state_dir(options.state_dir))) as projects:
        app = Console(lambda: OperatorOverviewScreen(projects))
        app.run()
    return app.return_code or 0


def watch(options: Namespace) -> int:
    from preflight_tui.console.app import Console
    from preflight_tui.console.overview_screen import OverviewScreen
    from preflight_tui.live.overview import WatchedOverview

    with closing(WatchedOverview(find_state_dir(options.state_dir))) as projects:
        app = Console(lambda: OverviewScreen(projects))
        app.run()
    return app.return_code or 0


def status(options: Namespace) -> int:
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


def clean(options: Namespace) -> int:
    from preflight_tui.actions.forgetting import forget_gone

    outcomes = list(forget_gone(find_state_dir(options.state_dir)))
    for root, why_kept in outcomes:
        name = shown(str(root))
        say(f"Kept {name}, which has gone, because {why_kept}." if why_kept else f"Forgot {name}, which has gone.")
    if not outcomes:
        say("No project has gone, so there is nothing to forget.")
    return 0


def _branch(project: KnownProject) -> str:
    with suppress(UnusableError, OSError):  # its view says what is wrong
        return project.find_run().project.repository.branch()
    return ""
