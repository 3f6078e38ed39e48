"""`preflight report`."""

from argparse import Namespace
from collections.abc import Callable

from preflight_tui.cli.conclusion import run_of
from preflight_tui.cli.streams import as_json, emit
from preflight_tui.reporting.report import report as json_report
from preflight_tui.verdict.observer import Observer
from preflight_tui.verdict.view import RunView


def main(options: Namespace) -> int:
    from preflight_tui.reporting.documents import junit, markdown

    view = Observer(run_of(options)).view()
    formats: dict[str, Callable[[RunView], str]] = {
        "markdown": markdown,
        "junit": junit,
        "json": lambda v: as_json(json_report(v)),
    }
    emit(formats[options.format](view))
    return 2 if view.errors else 0
