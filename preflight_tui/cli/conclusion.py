"""What every command shares: finding the run, and turning a view or an error into an exit code."""

from argparse import Namespace
from collections.abc import Callable, Sequence

from preflight_tui.cli.streams import as_json, emit, note, say, write_output
from preflight_tui.common.errors import UnusableError, problems_of
from preflight_tui.common.status import Status
from preflight_tui.reporting.report import report, unusable_view
from preflight_tui.reporting.text import summary
from preflight_tui.verdict.run import Run, find_run
from preflight_tui.verdict.view import RunView

UNUSABLE = 2


def run_of(options: Namespace) -> Run:
    return find_run(options.directory, options.manifest, options.state_dir)


def exit_code(view: RunView) -> int:
    return UNUSABLE if view.errors else {Status.READY: 0, Status.BLOCKED: 1}.get(view.status, 3)


def conclude(view: RunView, options: Namespace, phases: Sequence[str] | None = None) -> int:
    note(*view.errors)
    if options.junit:
        from preflight_tui.reporting.documents import junit

        junit_path, options.junit = options.junit, None  # if this fails, the error is reported without it
        write_output(junit_path, junit(view))
    if options.json:
        emit(as_json(report(view)))
    elif not view.errors:
        say(*summary(view, phases))
    return exit_code(view)


def guarded(handler: Callable[[Namespace], int], options: Namespace) -> int:
    try:
        return handler(options)
    except BrokenPipeError:
        raise
    except (UnusableError, OSError) as error:
        view = unusable_view(problems_of(error))
    return guarded(lambda _: conclude(view, options), options) if options.junit else conclude(view, options)
