"""Claude Code's reasons for not using a tool, with the way to change each."""

import json
import re

from preflight_tui.agents.claude.commands import exact_rule, fits_in_flag, judged_parts
from preflight_tui.agents.rehearsal.wires import Answer
from preflight_tui.common.blockers import Blocker, Kind
from preflight_tui.common.text import quoted

_CAUSES = {
    r"^PreToolUse\b|^(?:Blocked|Denied) by .*hook": "Change that hook, in Claude Code's settings or in a plugin.",
    r"No such tool": "Give the agent that tool: see `--tools`, `--disallowedTools`, `--agent` and `permissions.deny`.",
    r"with command .* has been denied|denied by your permission settings": "Remove or narrow the rule in "
    "`permissions.deny` or `--disallowedTools`. An allow rule can't outrank it.",
    r"in plan mode": "Launch with `--permission-mode acceptEdits`.",
}
_TO_EDIT = (
    "Launch with `--permission-mode acceptEdits`, or allow `Edit(FOLDER/**)`. Claude Code always asks before it edits "
    "in .git or .claude, and for an `ask` rule."
)


def said(answer: Answer) -> str:
    """The tool's own words, without what is added for the model."""
    return quoted(re.sub(r"(?s)</?tool_use_error>|<system-reminder>.*|IMPORTANT: .*", "", answer.text) or answer.text)


def how_to_allow(line: str) -> str:
    rules = [exact_rule(part) for part in judged_parts(line)]
    flag = ", or to `--allowedTools`" if all(map(fits_in_flag, rules)) else ""
    entries = ", ".join(json.dumps(rule, ensure_ascii=False) for rule in rules)
    return f"Add {entries} to `permissions.allow` in Claude Code's settings{flag}."


def refused_edit(answer: Answer) -> Blocker:
    return Blocker(Kind.EDIT_REFUSED, f"Claude Code said {said(answer)}", _cause(answer) or _TO_EDIT)


def refused_command(answer: Answer, line: str, notes: str, state_directory: str) -> Blocker:
    """`notes` is what Claude Code printed as it started."""
    if not answer.is_error:
        return Blocker(
            Kind.SHELL_FAILED,
            f"Claude Code did not run the command through Preflight's shell prefix: {said(answer)}",
            "If you set CLAUDE_CODE_SHELL_PREFIX, it must run the command on this machine.",
        )
    if answer.text.startswith("Exit code"):
        return Blocker(
            Kind.SHELL_FAILED,
            f"Claude Code's shell failed before the command began: {said(answer)}",
            f"Mend its shell's set-up, or its sandbox, which must be able to read {state_directory}.",
        )
    advice = f"Nobody can approve it in an unattended run. {how_to_allow(line)} An `ask` rule outranks it."
    if untrusted := re.search(r"Ignoring .* not been trusted.*", notes):
        advice += f" Claude Code also said {quoted(untrusted[0])}"
    return Blocker(
        Kind.COMMAND_REFUSED, f"Claude Code did not run it, and said {said(answer)}", _cause(answer) or advice
    )


def _cause(answer: Answer) -> str | None:
    return next((advice for pattern, advice in _CAUSES.items() if re.search(pattern, answer.text, re.DOTALL)), None)
