"""`preflight approve`."""

from argparse import Namespace

from preflight_tui.actions import operations
from preflight_tui.cli.conclusion import run_of
from preflight_tui.cli.notices import look_at_project, place_faults, script_notice
from preflight_tui.cli.streams import say
from preflight_tui.manifest.difference import changes
from preflight_tui.reporting.text import difference
from preflight_tui.verdict.review import review
from preflight_tui.verdict.run import Run


def main(options: Namespace) -> int:
    say(*approve_files(run_of(options), only_plan=options.only == "plan", dry_run=options.dry_run))
    return 0


def approve_files(run: Run, *, only_plan: bool = False, dry_run: bool = False) -> list[str]:
    reviewed = review(run)
    shown = operations.to_approve(reviewed, only_plan=only_plan)
    problems = [f"Not included: {text}" for text in (*reviewed.disk.plan_problems, *reviewed.disk.export_problems)]
    if not only_plan:
        snapshot = look_at_project(run, shown)
        problems += [*(f"Will block: {fault}" for fault in place_faults(snapshot)), *script_notice(run, snapshot)]
    if not (changed := changes(reviewed.approved, shown)):
        return [*problems, "Already approved: nothing has changed."]
    if dry_run:
        return [*difference(changed), *problems, "Nothing was approved. To approve this, leave out --dry-run."]
    operations.approve(run, shown)
    return [*difference(changed), *problems, "Approved the plan." if only_plan else "Approved."]
