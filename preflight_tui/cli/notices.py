"""What `validate` and `approve` find when they compare a definition with the project's files."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from preflight_tui.attempt.check_places import cwd_blockers, paths_blockers
from preflight_tui.attempt.fixtures import pin_command
from preflight_tui.attempt.scripts import unpinned_scripts
from preflight_tui.common.blockers import BlockedError
from preflight_tui.common.text import listed, shown
from preflight_tui.launching.notify_command import NotifyCommand
from preflight_tui.manifest.definition import Definition
from preflight_tui.state.hashes import load_identities
from preflight_tui.verdict.run import Run
from preflight_tui.verdict.snapshot import Snapshot
from preflight_tui.workspace.programs import resolve


def look_at_project(run: Run, definition: Definition) -> Snapshot:
    return Snapshot(run.project, definition, load_identities(run.store), dict)


def place_faults(snapshot: Snapshot) -> Iterator[str]:
    """The faults in each check's `cwd` and `paths`. A folder that a set-up step is yet to make is not one."""
    root, definition = snapshot.project.root, snapshot.definition
    to_come = [step.creates for step in definition.settings.setup if step.creates and step.lacks_result(root)]
    for check in definition.manifest.checks:
        is_to_come = any(Path(check.cwd).is_relative_to(folder) for folder in to_come)
        for blocker in (*(() if is_to_come else cwd_blockers(check, snapshot)), *paths_blockers(check, snapshot)):
            yield f"{definition.manifest_path}: checks[{check.id}]: {blocker.reason}. {blocker.recovery}"


def notifier_notice(run: Run, definition: Definition) -> Iterator[str]:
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


def script_notice(run: Run, snapshot: Snapshot) -> Iterator[str]:
    yield from notifier_notice(run, snapshot.definition)
    if scripts := unpinned_scripts(snapshot):
        for name, ids in scripts.items():
            yield f"Not pinned: {shown(name)} (used by {listed(ids)}). An agent could edit it without your approval."
        words = [pin_command(scripts)]
        if Path.cwd() != run.root:
            words.append(shlex.join(["-C", str(run.root)]))
        if run.named_manifest:
            words.append(shlex.join(["--task-preflight", run.named_manifest]))
        yield f"To prevent that, run `{' '.join(words)}`, then approve."
