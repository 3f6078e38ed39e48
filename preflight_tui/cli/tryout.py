"""`preflight try`."""

import shutil
from argparse import Namespace

from preflight_tui.attempt.tryout import TryRequest, trying
from preflight_tui.cli.output import as_json, emit, exit_code, run_of, say
from preflight_tui.cli.progress import Progress
from preflight_tui.common.signals import Signals
from preflight_tui.reporting.tryout import tryout_lines, tryout_report
from preflight_tui.state.results import Result


def try_command(options: Namespace) -> int:
    signals = Signals()
    request = TryRequest(options.role, options.agent, options.launch, tuple(options.command))
    with trying(run_of(options), request, _QuietProgress(), signals) as view:
        if options.json:
            emit(as_json(tryout_report(view)))
        else:
            say(*tryout_lines(view, shutil.get_terminal_size((120, 24)).columns))
        return signals.or_else(exit_code(view))


class _QuietProgress(Progress):
    """It speaks up only when something takes long."""

    def result_changed(self, result: Result) -> None:
        self._results[result.key] = result
