"""`preflight validate`."""

from argparse import Namespace

from preflight_tui.cli.conclusion import run_of
from preflight_tui.cli.notices import look_at_project, place_faults, script_notice
from preflight_tui.cli.streams import say
from preflight_tui.common.errors import UnusableError
from preflight_tui.common.text import counted
from preflight_tui.verdict.review import review
from preflight_tui.verdict.steps import unmatched_step_paths


def main(options: Namespace) -> int:
    run = run_of(options)
    disk = review(run).disk
    definition, plan = disk.definition, disk.definition.settings.plan
    is_plan_unwritten = plan and not (run.root / plan).exists()
    snapshot = look_at_project(run, definition)
    if problems := (*place_faults(snapshot), *(() if is_plan_unwritten else disk.plan_problems), *disk.export_problems):
        raise UnusableError(*problems)
    if problems := tuple(unmatched_step_paths(run, definition)):
        raise UnusableError(*problems)
    manifest = definition.manifest
    contents = f"{counted(len(manifest.checks), 'check')}, {counted(len(manifest.inputs), 'input')}"
    say(f"{definition.manifest_path} is valid: {contents}.")
    if definition.has_settings:
        say(f"{definition.settings_path} is valid: {counted(len(definition.settings.workers), 'worker')}.")
    if is_plan_unwritten:
        say(f"{plan} is not written yet, which blocks build and validate.")
    say(*script_notice(run, snapshot))
    return 0
