"""How a debrief is put in words, in a line for each call, and in JSON."""

from collections.abc import Iterator
from typing import Any

from preflight_tui.agents.debrief import Call, Debrief, Denial, Ending, FailedCommand, Refuser
from preflight_tui.common.text import counted, shortened, shown
from preflight_tui.state.launches import Launch

REFUSERS: dict[Refuser, str] = {
    "no-rule": "no rule allows it",
    "rule": "a rule denies it",
    "hook": "a hook refused it",
    "sandbox": "it hit the sandbox",
    "unknown": "its cause is not recorded",
}
_LONGEST_CALL = 300
_DENIED, _FAILED, _DIM, _RESET = "\x1b[1;31m", "\x1b[33m", "\x1b[2m", "\x1b[0m"


def denial_line(denial: Denial) -> str:
    times = f", {denial.count} times" if denial.count > 1 else ""
    return f"{_brief(denial.call)} ({REFUSERS[denial.by]}{times})"


def failure_line(failure: FailedCommand) -> str:
    how = "failed" if failure.exit_code is None else f"exit {failure.exit_code}"
    return f"{_brief(failure.command)} ({': '.join(filter(None, [how, failure.key_line]))})"


def usage_line(debrief: Debrief) -> str:
    """A transcript can omit a denial, so this never says that there was none."""
    parts = [
        counted(debrief.calls, "call"),
        f"{debrief.denied_count} denied" if debrief.denied_count else "denials: none recorded",
        f"{debrief.tokens:,} tokens" if debrief.tokens else "",
        _dollars(debrief.cost_usd) if debrief.cost_usd else "",
    ]
    return " · ".join(filter(None, parts))


def _dollars(cost: float) -> str:
    return f"${cost:,.2f}" if cost >= 0.01 else "under $0.01"


def how_to_learn(launch: Launch) -> str:
    return f"Run `preflight learn {launch.id}` to see what it was denied, and to keep that from recurring."


def debrief_entries(launch: Launch) -> Iterator[tuple[str, str]]:
    """The whole debrief, as labels with a text of one or more lines. A text may be empty."""
    if debrief := launch.debrief:
        yield "Denied", "\n".join(map(denial_line, debrief.denied))
        yield "Failed", "\n".join(map(failure_line, debrief.failed))
        yield "Used", usage_line(debrief)
        yield "Prompt", debrief.prompt or ""
        yield "Last said", debrief.last_message or ""
        yield "Resume", shown(debrief.resume or "")
    yield "Note", "\n".join(launch.debrief_notes)


def call_line(call: Call, ending: Ending | None) -> str:
    """For the list of a launch's calls, in colour. A call with no ending is still running."""
    text = f"$ {_brief(call)}" if call.kind == "command" else _brief(call)
    if not ending:
        return f"{_DIM}◐ {text}{_RESET}"
    if ending.refused_by:
        return f"{_DENIED}✗ {text}  DENIED: {REFUSERS[ending.refused_by]}{_RESET}\n  {_DIM}{ending.words}{_RESET}"
    if ending.has_failed:
        return f"{_FAILED}! {text}  {f'exit {ending.exit_code}' if ending.exit_code else 'failed'}{_RESET}"
    return f"✓ {text}"


def _brief(call: Call | str) -> str:
    text = shortened(str(call), _LONGEST_CALL)
    return text if text.isprintable() else shown(text)


def debrief_report(debrief: Debrief) -> dict[str, Any]:
    return {
        "denied": list(map(denial_report, debrief.denied)),
        "denied_count": debrief.denied_count,
        "failed": [
            {"command": each.command, "exit_code": each.exit_code, "key_line": each.key_line or None}
            for each in debrief.failed
        ],
        "calls": debrief.calls,
        "tokens": debrief.tokens,
        "cost_usd": debrief.cost_usd,
        "prompt": debrief.prompt,
        "last_message": debrief.last_message,
        "resume": debrief.resume,
    }


def denial_report(denial: Denial) -> dict[str, Any]:
    call = denial.call
    is_command = call.kind == "command"
    return {
        "tool": call.tool,
        "command": call.subject if is_command else None,
        "input": None if is_command else dict(call.input),
        "count": denial.count,
        "reason": denial.reason,
        "by": denial.by,
    }
