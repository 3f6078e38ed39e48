"""The recorder: Preflight as a launch's parent, which keeps its output, its end, what it changed and its debrief."""

import math
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from preflight_tui.agents.base import load_agent
from preflight_tui.common.errors import UnusableError, problems_of
from preflight_tui.common.files import write_atomically
from preflight_tui.common.text import listed
from preflight_tui.launching.admit import Admission
from preflight_tui.launching.command import HANDOFF_VARIABLE
from preflight_tui.launching.debrief import Debriefer, Finding
from preflight_tui.process.birth import birth
from preflight_tui.process.redaction import Redactor
from preflight_tui.recording.parent import Ending, Parent, die_by
from preflight_tui.state.caches import load_identities
from preflight_tui.state.launches import Recording, alongside, log_name, read_launches
from preflight_tui.verdict.run import find_run
from preflight_tui.verdict.snapshot import Snapshot
from preflight_tui.verdict.view import EDITABLE_BINDINGS
from preflight_tui.workspace.source import differing

_MOST_FILES = 10_000
_SECONDS_BETWEEN_LOOKS = 0.2
_RESERVE_BYTES = 1 << 16


class Recorder:
    """Make it, `start` it, and `wait_and_record`. Once it has started, no fault in the recording is raised."""

    pid: int
    ending: Ending

    def __init__(self, admission: Admission, max_denials: int | None) -> None:
        verdict, command = admission.verdict, admission.command
        self._run = run = verdict.evidence.run
        self._command, self._record, self._notifier = command, admission.record, admission.notifier
        self._debriefer = Debriefer(admission) if load_agent(command.provider).transcripts else None
        if max_denials and (not self._debriefer or self._debriefer.stores_nothing):
            raise UnusableError("--max-denials: this launch leaves no transcript to count them in. Leave the flag out.")
        self._max_denials, self._has_too_many_denials = max_denials, False
        self._guard = threading.Lock()
        self._redactor = Redactor(command.secrets)
        definition = verdict.evidence.review.definition
        self._before = Snapshot.of(run, definition)
        self._recording = Recording(
            pid=os.getpid(),
            born=birth(os.getpid()),
            log=log_name(command.launch_id),
            head_before=_head(self._before),
            source_before=self._before.named("source").digest,
            session=self._debriefer.session if self._debriefer else "",
        )
        # Giving this up at the end makes room for the result, if the disk has filled by then.
        self._reserve = f"launches/{command.launch_id}.reserve"
        log = run.store.folder / log_name(command.launch_id)
        with suppress(OSError):
            log.touch(mode=0o600)
            write_atomically(run.store.folder / self._reserve, os.urandom(_RESERVE_BYTES))
        self._parent = Parent(log, command.secrets, self._note)

    def start(self, timeout: float | None, *, dies_with_us: bool) -> None:
        command = self._command
        os.chdir(command.folder)  # this is how the folder is found if it is moved
        if timeout or self._max_denials:
            self._parent.limit(timeout or math.inf, HANDOFF_VARIABLE, command.environment[HANDOFF_VARIABLE])
        argv = self._debriefer.argv if self._debriefer else command.argv
        self.pid = self._parent.start(
            command.executable, argv, command.environment, command.folder, dies_with_us=dies_with_us
        )

    def wait_and_record(self) -> None:
        """Return once the agent has ended, and the record says how."""
        self._store()
        with self._following():
            self.ending = ending = self._parent.wait()
            ended = time.time()
        self._recording = self._recording.but(
            ended=ended,
            exit_code=ending.status,
            signal=_signal_name(-ending.code) if ending.code < 0 and not ending.timed_out else None,
            timed_out=ending.timed_out and not self._has_too_many_denials,
            ended_for_denials=ending.timed_out and self._has_too_many_denials,
        )
        self._debrief()
        try:
            self._find_changes()
        except (UnusableError, OSError) as error:
            is_gone = self._run.is_gone()
            why = "its folder was deleted or moved." if is_gone else " ".join(problems_of(error))
            self._note(f"What it changed is unknown: {why}")
        try:
            with suppress(OSError):
                (self._record.store.folder / self._reserve).unlink()
            self._record.mark_ended(self._recording)
        except OSError as error:
            self._note(f"Its result could not be stored: {error.strerror}.")

    @property
    def notes(self) -> tuple[str, ...]:
        """What is missing from the record, and why."""
        return self._recording.notes

    def exit_with_agent_status(self) -> int:
        """Die by the signal that ended the agent, or else return the status to exit with."""
        if self._recording.signal:
            die_by(-self.ending.code)
        return self.ending.status

    @contextmanager
    def _following(self) -> Iterator[None]:
        """A thread follows the transcript, so that neither a long one nor the notifier holds up a signal."""
        has_ended = threading.Event()
        thread = threading.Thread(target=self._follow, args=[has_ended], name="transcript", daemon=True)
        with suppress(RuntimeError):  # With no thread to be had, the transcript is read at the end.
            if self._debriefer:
                thread.start()
        yield
        has_ended.set()
        if thread.is_alive():
            thread.join()

    def _follow(self, has_ended: threading.Event) -> None:
        assert self._debriefer
        denials = 0
        while not has_ended.wait(_SECONDS_BETWEEN_LOOKS):
            with suppress(Exception):  # If the fault lasts, the last reading tells of it.
                own = self._debriefer.look()
                count = own.tally.denied_count if own else 0
                if count != denials:
                    debrief = self._debriefer.debrief_of(own) if own and count else None
                    denials = count
                    with self._guard:
                        self._recording = self._recording.but(debrief=debrief)
                    self._store()
                if self._max_denials and denials >= self._max_denials:
                    self._has_too_many_denials = True
                    self._parent.end_now()
                    return  # That would end a notifier too, so it is run afterwards.
                self._notifier.denied()

    def _debrief(self) -> None:
        if not self._debriefer:
            return
        try:
            found = self._debriefer.finish()
        except Exception as error:
            cause = self._redactor.text(" ".join(problems_of(error)) if isinstance(error, OSError) else repr(error))
            found = Finding(None, (f"What it was denied is unknown, since its transcript can't be read: {cause}",))
        self._recording = self._recording.but(debrief=found.debrief, debrief_notes=found.notes)

    def _look_again(self) -> Snapshot:
        run = self._run
        if Path.cwd() == run.root:
            return self._before.again()
        moved = find_run(Path.cwd(), state_dir=run.state_dir)
        if moved.project.repository.identity != run.project.repository.identity:
            raise UnusableError("Its folder is no longer in its repository.")
        return Snapshot(moved.project, self._before.definition, load_identities(run.store))

    def _find_changes(self) -> None:
        record = self._record
        after, prefix = self._look_again(), self._before.project.prefix
        paths = differing(self._before.source.files, after.source.files)
        names = (os.path.relpath(f"/{path}", f"/{prefix}") for path in paths[:_MOST_FILES])
        launches = {launch.id: launch for launch in read_launches(record.store)}
        if paths and record.id in launches and (others := alongside(launches[record.id], launches.values())):
            roles = listed(dict.fromkeys(other.worker.role for other in others))
            self._note(f"Some of the changes may be those of {roles}, which ran here at the same time.")
        self._recording = self._recording.but(
            head_after=_head(after),
            changed_files=tuple(map(self._redactor.name, names)),
            unlisted_files=len(paths[_MOST_FILES:]),
            left={name: after.named(name).digest for name in EDITABLE_BINDINGS},
        )

    def _note(self, note: str) -> None:
        with self._guard:
            self._recording = self._recording.but(notes=(*self._recording.notes, self._redactor.text(note)))
        if self._recording.ended is None:
            self._store()

    def _store(self) -> None:
        with self._guard, suppress(OSError):
            self._record.mark_recording(self._recording)


def _head(snapshot: Snapshot) -> str | None:
    return snapshot.source.heads[""].commit or None


def _signal_name(number: int) -> str:
    return signal.Signals(number).name if number in list(signal.Signals) else f"signal {number}"
