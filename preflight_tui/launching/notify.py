"""The operator's `notify` command: what it is told, what it may be, and running it."""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from string import Template
from typing import Literal

from preflight_tui.agents.roles import every_secret
from preflight_tui.agents.wrappers import secrets_in
from preflight_tui.attempt.base import Listener
from preflight_tui.attempt.pins import pin_command, words_of_command
from preflight_tui.common.blockers import BlockedError, Blocker, Kind
from preflight_tui.common.descriptors import no_forks
from preflight_tui.common.errors import UnusableError, problems_of
from preflight_tui.common.text import plain, shown
from preflight_tui.launching.record import LaunchRecord
from preflight_tui.launching.request import LaunchRequest, Refusal
from preflight_tui.manifest.definition import Definition
from preflight_tui.manifest.settings import Settings
from preflight_tui.process.command import Command, Exit, Sink, StartError, StoppedError
from preflight_tui.process.redaction import Redactor
from preflight_tui.process.supervisor import Supervisor
from preflight_tui.reporting.debrief import denial_line, how_to_learn
from preflight_tui.reporting.launches import changes_sentence, denial_summary, result_sentence
from preflight_tui.state.launches import log_name
from preflight_tui.verdict.review import Review, review
from preflight_tui.verdict.run import Run
from preflight_tui.workspace.identity import Identities

Event = Literal["held", "released", "refused", "denied", "succeeded", "failed"]
_MOST_BLOCKERS = 3
_LONGEST_LINE = 300
_ENDINGS = {"timeout": "was not launched, as its time ran out", "cancelled": "was cancelled"}
_UNUSABLE_FILES = Blocker(
    Kind.INVALID, "the manifest or the settings can't be used", "Run `preflight validate` to see why."
)
_ABSOLUTE_PATH = re.compile(r"/[^\s'\"`;|&<>(),]+")
_NOTIFIER_SECONDS = 10
_KEPT_BYTES = 4096
_LONGEST_QUOTE = 200


class Notifier:
    """Tells the operator what becomes of one launch. If that fails, it is shown and changes nothing else."""

    def __init__(
        self,
        run: Run,
        request: LaunchRequest,
        record: LaunchRecord,
        listener: Listener,
        interrupted: Callable[[], bool],
    ) -> None:
        self._run, self._request, self._record, self._interrupted = run, request, record, interrupted
        self._environment, self._listener = request.environment, listener
        self._approved: Definition | None = None
        self._has_told_of_denial = False

    def remember(self, reviewed: Review) -> None:
        """Keep the approved settings, for an event that comes when the project can no longer be read."""
        self._approved = reviewed.approved

    def held(self, refusal: Refusal) -> None:
        retry = self._request.retry
        what_next = f"It checks again every {retry:g}s." if retry else "It waits for `preflight resume`."
        if refusal.cause in ("paused", "unapproved"):  # their recovery says what it waits for
            what_next = ""
        self._send("held", "is held", [*_reasons(self._blockers(refusal)), what_next])

    def released(self) -> None:
        self._send("released", "is released", ["Its checks now pass, so it is starting."])

    def refused(self, refusal: Refusal) -> None:
        self._send("refused", _ENDINGS.get(refusal.cause, "was refused"), list(_reasons(self._blockers(refusal))))

    def denied(self) -> None:
        """Tell of the launch's first denial, if it has had one. Only the first such call sends anything."""
        launch = self._record.stored
        if launch and launch.debrief and launch.denials and not self._has_told_of_denial:
            self._has_told_of_denial = True
            first = launch.debrief.denied[0]
            state = "It is still running. " if launch.is_live else ""
            self._send("denied", "was denied a call", [denial_line(first), first.reason, state + how_to_learn(launch)])

    def ended(self) -> None:
        """Call this once the launch's recorder has seen its end."""
        launch = self._record.stored
        assert launch and launch.recording
        where = f"For its output, run `preflight logs {launch.id}` in the project."
        if self._run.is_gone():
            where = (
                f"Its folder was deleted or moved. Its output is in {self._record.store.folder / log_name(launch.id)}"
            )
        event: Event = "succeeded" if launch.outcome == "succeeded" else "failed"
        details = [result_sentence(launch), changes_sentence(launch), *launch.recording.debrief_notes]
        if launch.debrief and launch.denials:
            self.denied()
            details += [*map(denial_line, launch.debrief.denied[:_MOST_BLOCKERS]), how_to_learn(launch)]
        self._send(event, denial_summary(launch) or event, [*details, where])

    def secrets(self) -> set[str]:
        settings = self._approved.settings if self._approved else Settings()
        return every_secret(self._environment, settings) | secrets_in(self._request.command, (), settings.pass_env)

    def _blockers(self, refusal: Refusal) -> Sequence[Blocker]:
        """A fault in a file may quote the file, and so a secret that nothing else knows of."""
        if refusal.view.errors and not self._run.is_gone():
            try:
                review(self._run)
            except (UnusableError, OSError):
                return [_UNUSABLE_FILES]
        return refusal.blockers

    def _send(self, event: Event, what_happened: str, details: Sequence[str]) -> None:
        approved = self._approved_now()
        if not approved or not approved.settings.notify:
            return
        launch, phase, secrets = self._record.stored, self._request.phase, self.secrets()
        role = launch.worker.role if launch else self._request.role
        headline = f"{self._run.root.name}: {role or 'the launch'} ({phase}) {what_happened}."
        lines = (_one_line(Redactor(secrets).text(line)) for line in (headline, *details) if line)
        content = {
            "event": event,
            "project": str(self._run.root),
            "role": role,
            "phase": phase,
            "launch": launch.id if launch else None,
            "text": "\n".join(lines),
        }
        was_interrupted = self._interrupted()
        command = NotifyCommand(self._run, approved, self._environment)
        if failure := _notify(command, content, secrets, lambda: self._interrupted() and not was_interrupted):
            warning = f"The notifier failed on `{event}`: {failure}"
            self._listener.note(f"Warning: {warning}")
            with suppress(OSError):
                self._record.add_warning(warning)

    def _approved_now(self) -> Definition | None:
        """The operator may have approved another notifier while the launch was held or running."""
        with suppress(UnusableError, OSError):
            self._approved = review(self._run).approved
        with suppress(OSError):
            self._approved = self._approved or next((each.definition for each in self._run.approvals().usable), None)
        return self._approved


def _reasons(blockers: Sequence[Blocker]) -> Iterator[str]:
    for blocker in blockers[:_MOST_BLOCKERS]:
        yield blocker.reason
        if blocker.recovery:
            yield f"Recovery: {blocker.recovery}"
    if len(blockers) > _MOST_BLOCKERS:
        yield f"Run `preflight status` for {len(blockers) - _MOST_BLOCKERS} more."


def _one_line(text: str) -> str:
    line = " ".join(plain(text).split())
    return line if len(line) <= _LONGEST_LINE else f"{line[: _LONGEST_LINE - 1]}…"


class NotifyCommand:
    """It gets the operator's secrets, so it must not run anything that an agent could edit."""

    def __init__(self, run: Run, definition: Definition, inherited: Mapping[str, str]) -> None:
        assert definition.settings.notify
        project = run.project
        self._pins = {pin.path: pin for pin in definition.manifest.inputs}
        self._roots = project.checkouts
        self._tops = [top for top in (project.repository.top, project.repository.main_checkout) if top]
        # When a worktree has been deleted, its main checkout may still have the script that is to say so.
        self._root = next(filter(Path.is_dir, self._roots), project.root)
        self.folder = run.state_dir
        self.environment = {name: self._without_project(name, value) for name, value in inherited.items()}
        self.argv = [self._located(word) for word in definition.settings.notify]

    def require_pinned(self) -> None:
        """Raises `BlockedError` if the command names anything in the project that is not pinned and intact."""
        for path in self._project_paths():
            real = Path(os.path.realpath(path))
            name = self._name_of(real)
            if real.is_dir():
                raise BlockedError(
                    Kind.NOT_PINNED,
                    f"it names the folder {shown(str(path))}, whose files an agent could edit",
                    "Name only pinned files. The event has the project's path.",
                )
            if not name or name not in self._pins:
                how = f"Run `{pin_command([name])}` and approve" if name else "Name a file that can be pinned"
                raise BlockedError(
                    Kind.NOT_PINNED, f"{shown(name or str(path))} is not pinned", f"{how}, or use one from elsewhere."
                )
            if Identities().of(str(real)) != f"{self._pins[name].mode} {self._pins[name].sha256}":
                raise BlockedError(
                    Kind.INPUT_CHANGED,
                    f"{shown(name)} has changed since it was pinned",
                    f"Restore it. If the change is yours, run `{pin_command([name])}` and approve.",
                )

    def _located(self, word: str) -> str:
        """The command starts outside the project, so a pinned file's relative path is made absolute."""
        if _looks_like_a_path(word) and os.path.normpath(word) in self._pins:
            return str(self._root / word)
        return word.replace("{workspace}", str(self._root))

    def _without_project(self, name: str, value: str) -> str:
        """A search path often starts with the project's own programs."""
        if not name.endswith("PATH"):
            return value
        return os.pathsep.join(entry for entry in value.split(os.pathsep) if not self._is_inside(self.folder / entry))

    def _project_paths(self) -> Iterator[Path]:
        variables = self.environment | {"PWD": str(self.folder)}
        for word in words_of_command(self.argv):
            text = os.path.expanduser(Template(word).safe_substitute(variables))
            paths = [self.folder / each for each in (text, *_ABSOLUTE_PATH.findall(text))]
            if _looks_like_a_path(text) and os.path.isfile(self._root / text):
                paths.append(self._root / text)
            yield from (path for path in paths if os.path.lexists(path) and self._is_inside(path))

    def _is_inside(self, path: Path) -> bool:
        """A symlink in the project counts wherever it leads, since an agent could point it elsewhere."""
        steps = (path, *Path(os.path.normpath(path)).parents)
        return any(Path(os.path.realpath(step)).is_relative_to(top) for step in steps for top in self._tops)

    def _name_of(self, path: Path) -> str | None:
        return next((str(path.relative_to(root)) for root in self._roots if path.is_relative_to(root)), None)


def _looks_like_a_path(word: str) -> bool:
    """A plain word such as `curl` does not become a project file because the project has one of that name."""
    return "/" in word or "." in word


def _notify(
    command: NotifyCommand, event: Mapping[str, object], secrets: set[str], stopped: Callable[[], bool]
) -> str | None:
    """Returns how it failed, if it did. It writes no file, so it works on a full disk."""
    # A webhook's address is as good as a key, whatever its variable is called, and an error may quote it.
    named = re.findall(r"\$\{?(\w+)", " ".join(command.argv))
    output = _LastLine(Redactor([*secrets, *(command.environment.get(name, "") for name in named)]))
    try:
        command.require_pinned()
        with suppress(StoppedError):
            return _failure(_run(command, event, output.write, stopped), output.text())
    except BlockedError as error:
        return str(error.blocker)
    except StartError as error:
        return f"{error}. Install it, or correct `notify` in the settings and approve."
    except OSError as error:
        return " ".join(problems_of(error))
    return None


def _run(command: NotifyCommand, event: Mapping[str, object], sink: Sink, stopped: Callable[[], bool]) -> Exit:
    line = json.dumps(event, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"
    with no_forks():
        reader, writer = os.pipe()
        with open(writer, "wb") as file:
            file.write(line)  # an event is smaller than a pipe's buffer
    with open(reader, "rb") as stdin, closing(Supervisor(None, stopped)) as supervisor:
        wanted = Command(command.argv, command.folder, command.environment, _NOTIFIER_SECONDS, stdin=stdin)
        return supervisor.run(wanted.but(includes_background=True), sink)


def _failure(ending: Exit, last_line: str) -> str | None:
    if ending.code == 0:
        return None
    how = f"it did not end within {_NOTIFIER_SECONDS}s" if ending.code is None else f"it ended with exit {ending.code}"
    return f"{how}: {last_line}" if last_line else f"{how}."


class _LastLine:
    """Keeps the end of the masked output, however much there is."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor, self._tail = redactor, b""

    def write(self, chunk: bytes) -> None:
        self._tail = (self._tail + self._redactor.feed(chunk))[-_KEPT_BYTES:]

    def text(self) -> str:
        tail = plain((self._tail + self._redactor.flush()).decode(errors="replace"))
        return tail.strip().rpartition("\n")[2][:_LONGEST_QUOTE]
