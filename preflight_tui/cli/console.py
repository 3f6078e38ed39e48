"""`preflight` in a terminal, which opens the console, and `preflight demo`, which opens it on a new project."""

from argparse import Namespace
from contextlib import closing

from preflight_tui.cli.check import check_command
from preflight_tui.cli.output import exit_code, has_terminal, note, run_of
from preflight_tui.live.project import OpenOverview, OpenProject
from preflight_tui.verdict.observer import Observer
from preflight_tui.verdict.run import find_state_dir


def console_command(options: Namespace) -> int:
    from preflight_tui.console.app import run_console  # a demo without a terminal needs no Textual
    from preflight_tui.console.operator_screen import OperatorOverviewScreen, OperatorScreen

    if options.all:
        with closing(OpenOverview(find_state_dir(options.state_dir))) as overview:
            return run_console(lambda: OperatorOverviewScreen(overview))
    run = run_of(options)
    with closing(OpenProject(run)) as project:
        project.enable_automatic_checks()
        code = run_console(lambda: OperatorScreen(project))
    return code or exit_code(Observer(run).view())


def demo_command(options: Namespace) -> int:
    from preflight_tui.authoring.demo import demo_agent, without_agent_note, write_demo  # it loads PyYAML

    agent = demo_agent()
    options.directory, options.manifest = write_demo(options.folder, agent), None
    code = console_command(options) if has_terminal() else check_command(options)
    note(f"The demo is in {options.directory}. Open it again with `preflight -C {options.directory}`.")
    if not agent:
        note(without_agent_note())
    return 0 if has_terminal() and code < 128 else code
