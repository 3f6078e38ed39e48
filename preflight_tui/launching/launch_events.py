"""What the operator is told about a launch. A notifier that fails is shown, and changes nothing else."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Literal

from preflight_tui.agents.wrappers import secrets_in
from preflight_tui.attempt.request import AttemptRequest
from preflight_tui.common.blockers import Blocker, Kind
from preflight_tui.common.errors import UnusableError
from preflight_tui.common.text import plain
from preflight_tui.launching.launch_record import LaunchRecord
from preflight_tui.launching.launch_request import LaunchRequest
from preflight_tui.launching.refusal import Refusal
from preflight_tui.manifest.definition import Definition
from preflight_tui.process.redaction import Redactor
from preflight_tui.reporting.launches import changes_sentence, result_sentence
from preflight_tui.state.launches import log_name
from preflight_tui.verdict.review import Review, review
from preflight_tui.verdict.run import Run
from preflight_tui.workspace.environment import scrub

Event = Literal["held", "released", "refused", "succeeded", "failed"]

_MOST_BLOCKERS = 3
_LONGEST_LINE = 300
_ENDINGS = {"timeout": "was not launched, as its time ran out", "cancelled": "was cancelled"}
_UNUSABLE_FILES = Blocker(
    Kind.INVALID, "the manifest or the settings can't be used", "Run `preflight validate` to see why."
)


class LaunchEvents:
    def __init__(
        self,
        run: Run,
        request: LaunchRequest,
        attempt_request: AttemptRequest,
        record: LaunchRecord,
        interrupted: Callable[[], bool],
    ) -> None:
        self._run, self._request, self._record, self._interrupted = run, request, record, interrupted
        self._environment, self._on_note = attempt_request.environment, attempt_request.on_note
        self._approved: Definition | None = None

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
        self._send(event, event, [result_sentence(launch), changes_sentence(launch), where])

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
        # These are imported here, so that a launch with no notifier does not pay for them.
        from preflight_tui.launching.notifier import notify
        from preflight_tui.launching.notify_command import NotifyCommand

        launch, phase, secrets = self._record.stored, self._request.phase, self._secrets(approved)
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
        if failure := notify(command, content, secrets, lambda: self._interrupted() and not was_interrupted):
            warning = f"The notifier failed on `{event}`: {failure}"
            self._on_note(f"Warning: {warning}")
            with suppress(OSError):
                self._record.add_warning(warning)

    def _approved_now(self) -> Definition | None:
        """The operator may have approved another notifier while the launch was held or running."""
        with suppress(UnusableError, OSError):
            self._approved = review(self._run).approved
        with suppress(OSError):
            self._approved = self._approved or next((each.definition for each in self._run.approvals().usable), None)
        return self._approved

    def _secrets(self, approved: Definition) -> set[str]:
        """Those that probes see, and also those that are withheld from them."""
        settings = approved.settings
        secrets = set(scrub(self._environment, settings.pass_env, extra=self._environment).secrets)
        secrets |= secrets_in(self._request.command, (), settings.pass_env)
        for role in settings.workers.values():
            secrets |= scrub({}, settings.pass_env, extra=role.env).secrets
            secrets |= secrets_in(role.command, (), settings.pass_env)
        return secrets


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
