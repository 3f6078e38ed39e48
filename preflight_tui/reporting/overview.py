"""The overview of every project: each in a few words, in the order in which the operator should see them.

The console draws these summaries, and `status --all` prints them.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from pathlib import Path

from preflight_tui.common.record import Record
from preflight_tui.common.status import PHASES, Hint, Phase, Status
from preflight_tui.common.text import plain, shown
from preflight_tui.reporting.debrief import denial_line
from preflight_tui.reporting.launches import damage_sentences, denial_summary, how_it_ended, launch_word, roughly
from preflight_tui.reporting.log_tail import log_tail
from preflight_tui.reporting.text import DIM, marked, styled
from preflight_tui.reporting.wording import NO_CHECKS, blocked_items, how_to_resume
from preflight_tui.state.launches import Launch, current_launches, damaged_records
from preflight_tui.state.store import Store
from preflight_tui.verdict.projects import KnownProject
from preflight_tui.verdict.verdict import Item
from preflight_tui.verdict.view import RunView

NO_PROJECTS = "No project has used {}. One appears here once it is checked, approved or launched."
_LONGEST_OUTPUT = 200


class Condition(IntEnum):
    """What there is to know about a project or a launch, with the most pressing first."""

    FAILED = 1
    DENIED = 2
    HELD = 3
    BLOCKED = 4
    DAMAGED = 5
    PAUSED = 6
    RUNNING = 7
    FINISHED = 8
    IDLE = 9
    GONE = 10

    @property
    def needs_attention(self) -> bool:
        return self <= Condition.DAMAGED

    @property
    def symbol(self) -> str:
        return _APPEARANCES[self][0]

    @property
    def status(self) -> Status:
        """The status whose colour it is shown in."""
        return _APPEARANCES[self][1]


_APPEARANCES = {
    Condition.FAILED: ("✗", Status.BLOCKED),
    Condition.DENIED: ("!", Status.INTERRUPTED),
    Condition.HELD: ("‖", Status.PAUSED),
    Condition.BLOCKED: ("✗", Status.BLOCKED),
    Condition.DAMAGED: ("!", Status.INTERRUPTED),
    Condition.PAUSED: ("‖", Status.PAUSED),
    Condition.RUNNING: ("▸", Status.RUNNING),
    Condition.FINISHED: ("✓", Status.READY),
    Condition.IDLE: ("·", Status.PENDING),
    Condition.GONE: ("-", Status.PENDING),
}


_LAUNCH_CONDITIONS = {
    "failed": Condition.FAILED,
    "timed out": Condition.FAILED,
    "lost": Condition.FAILED,
    "held": Condition.HELD,
    "refused": Condition.BLOCKED,
    "checking": Condition.RUNNING,
    "running": Condition.RUNNING,
    "succeeded": Condition.FINISHED,
    "unknown": Condition.IDLE,
}


class LaunchSummary(Record):
    launch: Launch
    log: Path | None

    @property
    def condition(self) -> Condition:
        launch = self.launch
        if launch.state == "checking" and launch.blockers:  # it is only trying again, so it keeps its place
            return Condition.HELD
        if launch.denials and not launch.has_failed:
            return Condition.DENIED
        return Condition.IDLE if launch.cause == "cancelled" else _LAUNCH_CONDITIONS[launch.outcome or launch.state]

    @property
    def label(self) -> str:
        launch = self.launch
        if launch.outcome == "lost":
            word = "lost"
        else:
            word = "cancelled" if launch.cause == "cancelled" else launch_word(launch)
        return f"{shown(launch.worker.role)} {word}"

    @property
    def when(self) -> str:
        """How long it has been as it is, if that is known."""
        launch = self.launch
        if launch.is_live:
            return f"for {roughly(time.time() - (launch.started or launch.at))}"
        ended = launch.recording and launch.recording.ended
        return f"{roughly(time.time() - ended)} ago" if ended else ""

    @property
    def result(self) -> str:
        """How it ended, or how it stands if it has not."""
        words = denial_summary(self.launch) or (self.launch.outcome and how_it_ended(self.launch))
        return f"{shown(self.launch.worker.role)} {words}" if words else self.label


class Concern(Record):
    """One thing to tell the operator, and where to look next."""

    condition: Condition
    reason: str
    recovery: str = ""
    hints: tuple[Hint, ...] = ()
    log: Path | None = None
    last_output: str = ""
    """A probe's key line, or an agent's last, which often says more than an exit status does."""
    brief: str = ""
    """A shorter reason, if there is one, that leaves more of a narrow row to the output."""

    @property
    def first_line(self) -> str:
        return plain(self.reason).strip().partition("\n")[0].removesuffix(".")


class Summary(Record):
    """A project's row in the overview."""

    project: KnownProject
    condition: Condition
    branch: str = ""
    phases: tuple[Status | None, ...] = ()
    """None is a phase whose results are yet to be compared with the files. An unusable project has no phases."""
    launches: tuple[LaunchSummary, ...] = ()
    """The live ones and each role's latest, with the most pressing first."""
    concerns: tuple[Concern, ...] = ()
    """Any agent that failed or was denied, the first reason that the project is blocked, and any damaged launch."""
    tree_mark: str = ""
    """For a worktree that is listed under its checkout, the line that joins it to that."""
    idly_ready: tuple[Phase, ...] = ()
    """The phases that are READY only because they have nothing to check."""

    @property
    def key(self) -> str:
        return self.project.store.folder.name

    @property
    def name(self) -> str:
        return shown(self.project.root.name)

    @property
    def can_be_opened(self) -> bool:
        return self.condition is not Condition.GONE and not self.project.damage

    @property
    def launch_to_see(self) -> LaunchSummary | None:
        """The launch whose output explains the row. A block is better explained by its check."""
        if self.condition not in (Condition.FAILED, Condition.DENIED, Condition.RUNNING, Condition.FINISHED):
            return None
        return next((each for each in self.launches if each.condition is self.condition), None)

    @property
    def log(self) -> Path | None:
        if launch := self.launch_to_see:
            return launch.log
        return self.concerns[0].log if self.concerns else None


def summarise(project: KnownProject, view: RunView, branch: str) -> Summary:
    current = (_summarise_launch(launch, project.store) for launch in current_launches(view.launches))
    launches = tuple(sorted(current, key=lambda each: (each.condition, -each.launch.at)))
    if view.errors and project.has_gone():
        recovery = (
            "If it was moved, run `preflight check` in its new place. If not, `preflight clean --all` forgets it."
        )
        gone = Concern(Condition.GONE, "its folder has gone", recovery)
        return Summary(project, Condition.GONE, launches=launches, concerns=(gone,))
    failure = next((_failure(each) for each in launches if each.launch.needs_attention), None)
    block = Concern(Condition.DAMAGED, view.errors[0]) if view.errors else _block(view, launches)
    concerns = tuple(filter(None, (failure, block, _damaged_launch(project, view))))
    condition = min(
        [Condition.RUNNING if view.is_running else Condition.IDLE]
        + [concern.condition for concern in concerns]
        + [launch.condition for launch in launches]
    )
    if condition is Condition.FINISHED and any(each.launch.outcome == "unknown" for each in launches):
        condition = Condition.IDLE  # one agent's success must not pass for that of another
    statuses = tuple(phase.status for phase in view.phases)
    idly_ready = tuple(phase.phase for phase in view.phases if phase.is_idly_ready)
    return Summary(project, condition, branch, statuses, launches, concerns, idly_ready=idly_ready)


def _damaged_launch(project: KnownProject, view: RunView) -> Concern | None:
    if view.errors or not (damaged := damaged_records(project.store, view.launches)):
        return None
    return Concern(Condition.DAMAGED, *damage_sentences(damaged[0]))


def _summarise_launch(launch: Launch, store: Store) -> LaunchSummary:
    log = launch.recording and launch.recording.log
    return LaunchSummary(launch, store.folder / log if log else None)


def _failure(launch: LaunchSummary) -> Concern:
    debrief = launch.launch.debrief
    is_only_denied = launch.condition is Condition.DENIED
    output = denial_line(debrief.denied[0]) if debrief and is_only_denied else _last_line(launch.log)
    return Concern(launch.condition, launch.result, log=launch.log, last_output=output)


def _last_line(log: Path | None) -> str:
    return plain(log_tail(log, 1)).strip()[:_LONGEST_OUTPUT] if log else ""


def _block(view: RunView, launches: Sequence[LaunchSummary]) -> Concern | None:
    """What keeps a launch from starting, else the first thing that would."""
    stopped = next((each for each in launches if each.condition in (Condition.HELD, Condition.BLOCKED)), None)
    if view.paused_in:
        return Concern(stopped.condition if stopped else Condition.PAUSED, "the run is paused", how_to_resume(view))
    condition = stopped.condition if stopped else Condition.BLOCKED
    if blocked := blocked_items(view, [stopped.launch.worker.phase] if stopped else None):
        return _concern_of(blocked[0], view, condition)
    if stopped and stopped.launch.blockers:
        blocker = stopped.launch.blockers[0]
        way = "A resume checks again at once." if stopped.launch.is_live else "It is not waiting. Start it again."
        return Concern(condition, blocker.reason, f"{blocker.recovery}\n{way}".strip())
    return _concern_of(blocked[0], view, Condition.BLOCKED) if (blocked := blocked_items(view)) else None


def _concern_of(item: Item, view: RunView, condition: Condition) -> Concern:
    probe = item.most_relevant_probe[1] if item.most_relevant_probe else None
    log = view.folder / probe.log if probe and probe.status is Status.BLOCKED else None
    reason = f"{item.label}: {item.blockers[0].reason}"
    output = (item.key_line or _last_line(log))[:_LONGEST_OUTPUT]  # results stored by 0.2.0 have no key line
    brief = f"{item.label}: exit {probe.exit_code}" if probe and log and probe.exit_code and not probe.timed_out else ""
    return Concern(condition, reason, "\n".join(item.recoveries), tuple(item.hints), log, output, brief)


def arranged(summaries: Iterable[Summary]) -> tuple[Summary, ...]:
    """Each checkout with its worktrees under it. A checkout is as pressing as the most pressing of them."""
    families: dict[Path, list[Summary]] = defaultdict(list)
    for summary in sorted(summaries, key=lambda each: (each.condition, each.name.casefold(), each.project.root)):
        families[summary.project.main_root or summary.project.root].append(summary)
    ordered = sorted(families, key=lambda root: (families[root][0].condition, root.name.casefold(), root))
    return tuple(summary for root in ordered for summary in _under_their_checkout(families[root]))


def _under_their_checkout(family: Sequence[Summary]) -> Iterator[Summary]:
    worktrees = [each for each in family if each.project.main_root]
    if len(worktrees) == len(family):  # the checkout itself has never been used
        yield from worktrees
        return
    yield from (each for each in family if not each.project.main_root)
    yield from (each.but(tree_mark="└" if each is worktrees[-1] else "├") for each in worktrees)


def counts(summaries: Iterable[Summary]) -> list[tuple[Condition, str]]:
    """How many projects are in each condition, in words."""
    found = Counter(summary.condition for summary in summaries)
    return [(each, f"{found[each]} {each.name.lower()}") for each in Condition if found[each]]


def overview(summaries: Sequence[Summary]) -> Iterator[str]:
    """A line for each project, with its launches and its concerns under it."""
    names = [f"{each.tree_mark} {each.condition.symbol} {each.name}".lstrip() for each in summaries]
    name_width = max(map(len, names), default=0)
    branch_width = max((len(shown(each.branch)) for each in summaries), default=0)
    for name, summary in zip(names, summaries, strict=True):
        phases = "  ".join(
            f"{phase} {styled(NO_CHECKS, DIM) if phase in summary.idly_ready else marked(status, f'{status:9}')}"
            for phase, status in zip(PHASES, summary.phases, strict=False)
            if status
        )
        title = marked(summary.condition.status, f"{name:{name_width}}")
        yield f"{title}  {shown(summary.branch):{branch_width}}  {phases}".rstrip()
        indent = {"├": "│   ", "└": "    "}.get(summary.tree_mark, "  ")
        if summary.condition.needs_attention or summary.condition is Condition.GONE:
            yield indent + marked(Status.PENDING, shown(str(summary.project.root)))
        if summary.launches:
            yield indent + ", ".join(f"{each.label} {each.when}".rstrip() for each in summary.launches)
        for concern in summary.concerns:
            output = marked(Status.PENDING, f" · {concern.last_output}") if concern.last_output else ""
            yield indent + marked(concern.condition.status, concern.first_line) + output
    yield ""
    yield " · ".join(marked(condition.status, words) for condition, words in counts(summaries))
    if any(summary.condition is Condition.GONE for summary in summaries):
        yield "Run `preflight clean --all` to forget the projects that have gone."
