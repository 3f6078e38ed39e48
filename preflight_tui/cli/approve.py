"""`preflight validate` and `approve`. Both compare the manifest and the settings with the project's files."""

import os
import shlex
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from preflight_tui import actions
from preflight_tui.attempt.pins import pin_command, unpinned_scripts
from preflight_tui.attempt.places import cwd_blockers, paths_blockers
from preflight_tui.cli.output import run_of, say
from preflight_tui.common.blockers import BlockedError
from preflight_tui.common.errors import UnusableError
from preflight_tui.common.text import counted, listed, shown
from preflight_tui.launching.notify import NotifyCommand
from preflight_tui.manifest.definition import Definition
from preflight_tui.manifest.difference import changes
from preflight_tui.reporting.text import difference
from preflight_tui.state.caches import load_identities
from preflight_tui.verdict.review import review
from preflight_tui.verdict.run import Run
from preflight_tui.verdict.snapshot import Snapshot
from preflight_tui.verdict.steps import unmatched_step_paths
from preflight_tui.workspace.environment import resolve


def validate_command(options: Namespace) -> int:
    run = run_of(options)
    disk = review(run).disk
    definition, plan = disk.definition, disk.definition.settings.plan
    is_plan_unwritten = plan and not (run.root / plan).exists()
    snapshot = _look_at_project(run, definition)
    plan_problems = () if is_plan_unwritten else disk.plan_problems
    problems = [*_place_faults(snapshot), *plan_problems, *disk.export_problems]
    if problems := problems or list(unmatched_step_paths(run, definition)):
        raise UnusableError(*problems)
    manifest = definition.manifest
    contents = f"{counted(len(manifest.checks), 'check')}, {counted(len(manifest.inputs), 'input')}"
    say(f"{definition.manifest_path} is valid: {contents}.")
    if definition.has_settings:
        say(f"{definition.settings_path} is valid: {counted(len(definition.settings.workers), 'worker')}.")
    if is_plan_unwritten:
        say(f"{plan} is not written yet, which blocks build and validate.")
    say(*_notifier_notice(run, definition), *_script_notice(run, snapshot))
    return 0


def approve_command(options: Namespace) -> int:
    say(*approve_files(run_of(options), only_plan=options.only == "plan", dry_run=options.dry_run))
    return 0


def approve_files(run: Run, *, only_plan: bool = False, dry_run: bool = False) -> list[str]:
    """Approve the files as they are, and return the lines that tell what that changed."""
    reviewed = review(run)
    definition = actions.to_approve(reviewed, only_plan=only_plan)
    notices = [f"Not included: {text}" for text in (*reviewed.disk.plan_problems, *reviewed.disk.export_problems)]
    if not only_plan:
        snapshot = _look_at_project(run, definition)
        notices += [f"Will block: {fault}" for fault in _place_faults(snapshot)]
        notices += [*_notifier_notice(run, definition), *_script_notice(run, snapshot)]
    changed = changes(reviewed.approved, definition)
    if not changed:
        return [*notices, "Already approved: nothing has changed."]
    if dry_run:
        return [*difference(changed), *notices, "Nothing was approved. To approve this, leave out --dry-run."]
    actions.approve(run, definition)
    return [*difference(changed), *notices, "Approved the plan." if only_plan else "Approved."]


def _look_at_project(run: Run, definition: Definition) -> Snapshot:
    return Snapshot(run.project, definition, load_identities(run.store))


def _place_faults(snapshot: Snapshot) -> Iterator[str]:
    """The faults in each check's `cwd` and `paths`. A folder that a setup step is yet to make is not one."""
    root, definition = snapshot.project.root, snapshot.definition
    to_come = [step.creates for step in definition.settings.setup if step.creates and step.lacks_result(root)]
    for check in definition.manifest.checks:
        is_to_come = any(Path(check.cwd).is_relative_to(folder) for folder in to_come)
        for blocker in (*(() if is_to_come else cwd_blockers(check, snapshot)), *paths_blockers(check, snapshot)):
            yield f"{definition.manifest_path}: checks[{check.id}]: {blocker.reason}. {blocker.recovery}"


def _notifier_notice(run: Run, definition: Definition) -> Iterator[str]:
    """Nobody would learn of these faults until the night on which the notifier was needed."""
    if not definition.settings.notify:
        return
    command = NotifyCommand(run, definition, os.environ)
    try:
        command.require_pinned()
    except BlockedError as error:
        yield f"The notifier will not run: {error.blocker.reason}. {error.blocker.recovery}"
    else:
        if not resolve(command.argv[0], command.folder, command.environment):
            yield f"The notifier will not run: {shown(command.argv[0])} is not found. Install it, or correct `notify`."


def _script_notice(run: Run, snapshot: Snapshot) -> Iterator[str]:
    """The scripts that a check runs and that are not pinned, with the command that would pin them."""
    if scripts := unpinned_scripts(snapshot):
        for name, ids in scripts.items():
            yield f"Not pinned: {shown(name)} (used by {listed(ids)}). An agent could edit it without your approval."
        words = [pin_command(scripts)]
        if Path.cwd() != run.root:
            words.append(shlex.join(["-C", str(run.root)]))
        if run.named_manifest:
            words.append(shlex.join(["--task-preflight", run.named_manifest]))
        yield f"To prevent that, run `{' '.join(words)}`, then approve."
