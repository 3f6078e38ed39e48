"""What an agent did in a real launch: its calls, what became of each, and the debrief that they add up to.

All of this text is the agent's, so none of it is trusted. It is masked before it is cut short or kept.
"""

import json
import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, Literal

from preflight_tui.agents.typed_lines import may_hide_a_failure
from preflight_tui.common.record import Record
from preflight_tui.common.text import excerpt, plain, shortened
from preflight_tui.process.redaction import Redactor
from preflight_tui.workspace.typed_secrets import secrets_in_text

Refuser = Literal["no-rule", "rule", "hook", "sandbox", "unknown"]
CallKind = Literal["command", "edit", "tool", "other"]
"""A `tool` is one that a rule can allow by its name. Whether any `other` is allowed depends on its input."""

LONGEST_SUBJECT = 1000
_LONGEST_VALUE = 200
_MOST_KEYS = 10
_MOST_DENIALS = 200
_MOST_FAILURES = 100
_MOST_OPEN_CALLS = 1000
_KEPT_OUTPUT = 16_384
"""So much of each end of a failed command's output is kept, to find its key line in."""


class Call(Record):
    tool: str
    """An MCP tool is SERVER/TOOL."""
    kind: CallKind = "other"
    subject: str = ""
    """A command's line, or the file of an edit."""
    input: Mapping[str, Any] = {}
    """What a call of any other kind than a command was given."""
    folder: str = ""
    """Where a command started, if the agent tells."""
    leaves_sandbox: bool = False
    """Whether the agent asked to run the command outside its sandbox."""

    def __str__(self) -> str:
        if self.kind == "command":
            return self.subject
        return (
            f"{self.tool} {self.subject or (json.dumps(self.input, ensure_ascii=False) if self.input else '')}".strip()
        )


class Ending(Record):
    """What became of a call."""

    refused_by: Refuser | None = None
    has_failed: bool = False
    exit_code: int | None = None
    words: str = ""
    """The reason for a refusal, or else the output."""
    sandbox_signs: str = ""
    """For a command that exited 0 in a sandbox. They count only if its line may hide a failure."""


DECLINED = Ending("unknown", words="It asked, and the answer was no.")
"""For a question that a person has answered, who may or may not have meant it for good."""


class Denial(Record):
    call: Call
    by: Refuser
    reason: str
    count: int = 1


class FailedCommand(Record):
    command: str
    exit_code: int | None
    key_line: str


class Debrief(Record):
    denied: tuple[Denial, ...] = ()
    """The first of them, if there are very many."""
    denied_count: int = 0
    """How many calls were refused, with every repeat."""
    failed: tuple[FailedCommand, ...] = ()
    calls: int = 0
    tokens: int | None = None
    cost_usd: float | None = None
    prompt: str | None = None
    last_message: str | None = None
    resume: str | None = None


def command_ending(exit_code: int | None, output: str, sandbox_signs: str = "") -> Ending:
    """For a command that ran. If it did so in a sandbox, `sandbox_signs` is the pattern for what that denies."""
    if exit_code == 0:
        return Ending(exit_code=0, words=output, sandbox_signs=sandbox_signs)
    output = _both_ends(output)
    if sandbox_signs and (line := line_with(sandbox_signs, output)):
        return Ending("sandbox", exit_code=exit_code, words=line)
    return Ending(has_failed=True, exit_code=exit_code, words=output)


def line_with(pattern: str, text: str) -> str:
    """The line on which the first match ends."""
    if not (found := re.search(pattern, text)):
        return ""
    return text[text.rfind("\n", 0, found.end()) + 1 :].partition("\n")[0]


def _both_ends(output: str) -> str:
    """Whole lines only, so that no secret is cut in two."""
    if len(output) <= 2 * _KEPT_OUTPUT:
        return output
    head, tail = output[:_KEPT_OUTPUT].rpartition("\n")[0], output[-_KEPT_OUTPUT:].partition("\n")[2]
    return f"{head}\n{tail}"


class Tally:
    """Adds up what is read from a transcript, in bounded memory. A value of the wrong type raises an error."""

    def __init__(self, secrets: Collection[str], on_end: Callable[[Call, Ending], object]) -> None:
        """`on_end` is told of each call that has ended. It gets them masked."""
        self._secrets, self._redactor, self._on_end = secrets, Redactor(secrets), on_end
        self.open_calls: dict[str, Call] = {}
        """Those that have not ended, by their ids. They are masked."""
        self.prompt: str | None = None
        """The whole text of the first, which is not masked."""
        self.prompts = self.calls = self.denied_count = 0
        self.gaps: dict[str, None] = {}
        """Clauses on what could not be read."""
        self._own_secrets: dict[str, Redactor] = {}
        self._last_message: str | None = None
        self._tokens = 0
        self._cost: float | None = None
        self._denied: dict[tuple[str, Refuser], Denial] = {}
        self._failed: dict[str, tuple[Ending, Redactor]] = {}

    def prompted(self, text: str) -> None:
        self.prompt = self.prompt or text.strip()
        self.prompts += 1

    def said(self, text: str) -> None:
        self._last_message = text.strip() or self._last_message

    def spent(self, tokens: float = 0, cost: float | None = None) -> None:
        self._tokens += int(tokens) if math.isfinite(tokens) else 0
        if cost is not None and math.isfinite(cost):
            self._cost = (self._cost or 0.0) + cost

    def began(self, call_id: str, call: Call) -> None:
        """A call that is already open is only described anew."""
        redactor = self._redactor_for(call.subject)
        masked = Call(
            shortened(redactor.text(call.tool), _LONGEST_VALUE),
            call.kind,
            shortened(redactor.text(call.subject), LONGEST_SUBJECT),
            self._masked_input(call.input),
            shortened(redactor.text(call.folder), LONGEST_SUBJECT),
            bool(call.leaves_sandbox),
        )
        self.calls += call_id not in self.open_calls
        self.open_calls[call_id] = masked
        if redactor is not self._redactor:
            self._own_secrets[call_id] = redactor
        if len(self.open_calls) > _MOST_OPEN_CALLS:
            self._close(next(iter(self.open_calls)))

    def ended(self, call_id: str, ending: Ending) -> None:
        """A refusal counts even if its call was not seen."""
        if ending.exit_code is not None and type(ending.exit_code) is not int:
            raise TypeError("an exit code must be a number")
        if call_id not in self.open_calls:
            if not ending.refused_by:
                return
            self.began(call_id, Call("an unknown tool"))
        call, redactor = self._close(call_id)
        if call.kind == "command":
            self._failed.pop(call.subject, None)
            if ending.sandbox_signs and may_hide_a_failure(call.subject):
                line = line_with(ending.sandbox_signs, _both_ends(ending.words))
                ending = Ending("sandbox", exit_code=0, words=line) if line else ending
        reason = self._masked(excerpt(redactor.text(ending.words))) if ending.refused_by else ""
        if ending.refused_by:
            self._deny(call, ending.refused_by, reason)
        elif ending.has_failed and call.kind == "command":
            self._failed[call.subject] = ending, redactor
            if len(self._failed) > _MOST_FAILURES:
                del self._failed[next(iter(self._failed))]
        self._on_end(call, ending.but(words=reason))

    def debrief(self, key_line_of: Callable[[str], str] | None) -> Debrief:
        """Without `key_line_of`, the failed commands are left out."""
        failed = (
            FailedCommand(command, ending.exit_code, self._masked(key_line_of(redactor.text(ending.words))))
            for command, (ending, redactor) in self._failed.items()
            if key_line_of
        )
        return Debrief(
            denied=tuple(self._denied.values()),
            denied_count=self.denied_count,
            failed=tuple(failed),
            calls=self.calls,
            tokens=self._tokens or None,
            cost_usd=None if self._cost is None else round(self._cost, 6),
            prompt=self.prompt and self._first_line(self.prompt),
            last_message=self._last_message and self._first_line(self._last_message),
        )

    def _close(self, call_id: str) -> tuple[Call, Redactor]:
        return self.open_calls.pop(call_id), self._own_secrets.pop(call_id, self._redactor)

    def _deny(self, call: Call, by: Refuser, reason: str) -> None:
        self.denied_count += 1
        key = str(call), by
        if earlier := self._denied.get(key):
            self._denied[key] = earlier.but(count=earlier.count + 1)
        elif len(self._denied) < _MOST_DENIALS:
            self._denied[key] = Denial(call, by, reason)

    def _masked(self, text: str) -> str:
        return self._redactor_for(text).text(text)

    def _redactor_for(self, text: str, named: Iterable[tuple[str, str]] = ()) -> Redactor:
        """An agent may also type a secret that it has found in a file."""
        found = secrets_in_text(text[:_KEPT_OUTPUT], named)
        return Redactor([*self._secrets, *found]) if found else self._redactor

    def _masked_input(self, given: Mapping[str, Any]) -> dict[str, Any]:
        masked = {}
        for name, value in list(given.items())[:_MOST_KEYS]:
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            start = text[: 10 * _LONGEST_VALUE]
            redactor = self._redactor_for(start, [(name, start)])
            kept = shortened(redactor.text(start), _LONGEST_VALUE)
            is_plain = isinstance(value, bool | int | None) and kept == text
            masked[shortened(redactor.text(name), _LONGEST_VALUE)] = value if is_plain else kept
        return masked

    def _first_line(self, text: str) -> str:
        line = text.partition("\n")[0]
        return shortened(plain(self._redactor_for(line).text(text).partition("\n")[0]), _LONGEST_VALUE)
