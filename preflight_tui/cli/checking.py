"""The commands that change the run."""

from argparse import Namespace

from preflight_tui.admission import control
from preflight_tui.admission.attempt import attempt, require_known
from preflight_tui.admission.request import Request
from preflight_tui.cli.outcome import conclude, guarded, run_of
from preflight_tui.cli.streams import note, say, show_progress
from preflight_tui.common.errors import UnusableError
from preflight_tui.common.signals import Signals
from preflight_tui.common.verdict import PHASES
from preflight_tui.manifest.difference import changes
from preflight_tui.observe.compose import Scope
from preflight_tui.observe.review import review
from preflight_tui.observe.run import Run
from preflight_tui.reporting.text import difference
from preflight_tui.workspace.outputs import own_outputs


def check(options: Namespace) -> int:
    run, signals = run_of(options), Signals()
    phases = tuple(phase for phase in PHASES if phase in (options.phase or PHASES))
    request = Request(
        "check",
        Scope(phases, tuple(options.only or ()), runner_only=bool(options.execution)),
        force=options.force,
        jobs=options.jobs,
        may_approve_first_use=True,
        outputs=own_outputs().union([str(options.junit.resolve())] if options.junit else ()),
        on_note=note,
        on_result=show_progress,
    )
    if options.approve:
        require_known(review(run), request)  # bad usage must approve nothing
        note(*_approve(run))
    # Guarded here, since the hang-up that sent a signal also fails the report.
    return signals.or_else(guarded(lambda _: conclude(attempt(run, request, signals), options, phases), options))


def approve(options: Namespace) -> int:
    say(*_approve(run_of(options), only_plan=options.only == "plan"))
    return 0


def _approve(run: Run, *, only_plan: bool = False) -> list[str]:
    reviewed = review(run)
    shown = control.to_approve(reviewed, only_plan=only_plan)
    problems = [f"Not included: {text}" for text in (*reviewed.disk.plan_problems, *reviewed.disk.export_problems)]
    if not (changed := changes(reviewed.approved, shown)):
        return [*problems, "Already approved: nothing has changed."]
    control.approve(run, shown)
    return [*difference(changed), *problems, "Approved the plan." if only_plan else "Approved."]


def pause(options: Namespace) -> int:
    run = run_of(options)
    if not run.manifest_path() and not run.exists():
        raise UnusableError(f"{run.root} has no run or manifest to pause. Name the project with -C.")
    control.pause(run)
    say("Paused. Probes are being ended, and nothing is admitted until `preflight resume`.")
    return 0


def resume(options: Namespace) -> int:
    run, signals = run_of(options), Signals()
    review(run)  # a manifest that can't be used leaves the pause as it is
    control.lift_pause(run)
    view = control.check_what_is_left(run, Request("resume", on_note=note, on_result=show_progress), signals)
    code = guarded(lambda _: conclude(view, options), options)
    if control.was_refused_last(view):
        note(control.NOTHING_WAITS)
    return signals.or_else(code)


def clean(options: Namespace) -> int:
    control.clean(run_of(options), lambda holder: note(f"Waiting for {holder}."))
    say("Removed copies, logs and receipts. The approval, any pause and live launches are kept.")
    return 0
