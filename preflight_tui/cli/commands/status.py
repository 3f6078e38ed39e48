"""`preflight status`."""

from argparse import Namespace

from preflight_tui.cli.conclusion import conclude, run_of
from preflight_tui.cli.streams import note, say
from preflight_tui.reporting.overview_text import held_elsewhere
from preflight_tui.verdict.known_projects import held_in_worktrees
from preflight_tui.verdict.observer import Observer


def main(options: Namespace) -> int:
    if options.all:
        from preflight_tui.cli.all_projects import status

        return status(options)

    run = run_of(options)
    code = conclude(Observer(run).view(), options)
    (note if options.json else say)(*held_elsewhere("Held in its worktrees:", held_in_worktrees(run)))
    return code
