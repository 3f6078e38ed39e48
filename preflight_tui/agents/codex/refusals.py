"""Why Codex did not do what a rehearsal asked, and what to do about it."""

import re

from preflight_tui.agents.codex.policy import TRUST_FIX, Policy
from preflight_tui.agents.rehearsal.wires import Answer
from preflight_tui.common.blockers import Blocker, Kind
from preflight_tui.common.text import quoted

USE_HELPER = "Or set `probe: helper` on the role."
OUTPUT = "\nOutput:\n"
"""In an answer, this parts Codex's own words from the command's."""

_HOOK = r"^Command blocked by \w+ hook"
_ASKS = r"approval request failed|approval required|rejected by user|approval is not supported"
_NO_TOOL = r"^unsupported call"
_ADVICE = {
    _HOOK: "Change that hook, in Codex's hooks.json or config.toml.",
    _NO_TOOL: "Turn Codex's shell tool on: `features.shell_tool` and `features.unified_exec`.",
    r"rm -f style": "Codex never runs `rm -f` by itself. Move it into a script, or allow it in a `.rules` file.",
    _ASKS: "Nobody can approve it in an unattended run. Codex asks for a command that a `prompt` rule in its `.rules` "
    "files matches, and for one such as `rm -rf`. Narrow that rule, or move the command into a script.",
    r"rejected: ": "Remove or narrow the `forbidden` rule in Codex's `.rules` files, or launch with `--ignore-rules`.",
}
_TRY_THE_SANDBOX = "Make `codex sandbox -- true` work with the launch's flags."


def explain_command(answer: Answer, policy: Policy, state_directory: str) -> Blocker:
    header, has_started, output = answer.text.partition(OUTPUT)
    if not has_started:
        advice = _advice(header, policy) or _TRY_THE_SANDBOX
        return Blocker(Kind.COMMAND_REFUSED, f"Codex did not run it, and said {quoted(header)}", advice)
    if output.startswith(("bwrap:", "sandbox-exec:")):
        return Blocker(
            Kind.SANDBOX_FAILED, f"the Codex sandbox did not start: {output.splitlines()[0]}", _TRY_THE_SANDBOX
        )
    said = f". It printed {quoted(output)}" if output.strip() else ""
    return Blocker(
        Kind.SHELL_FAILED,
        f"Codex's shell did not read Preflight's start-up hook, so nothing shows where or how it ran{said}",
        "Look for a start-up file that calls `exit` or `exec`, "
        f"or a permission profile that hides {state_directory}. {USE_HELPER}",
    )


def explain_edit(answer: Answer, policy: Policy) -> Blocker:
    header, _, output = answer.text.partition(OUTPUT)
    is_about_the_tool = policy.asks_about_everything or re.search(f"{_HOOK}|{_NO_TOOL}", header)
    return Blocker(
        Kind.EDIT_REFUSED,
        f"Codex said {quoted(output or header)}",
        (is_about_the_tool and _advice(header, policy))
        or "Launch with `--sandbox workspace-write`. Codex never edits in .git, .codex, .agents or .aws.",
    )


def _advice(words: str, policy: Policy) -> str | None:
    if policy.asks_about_everything and re.search(_ASKS, words):
        return f"In a project that is marked `untrusted`, Codex asks about everything. {TRUST_FIX}"
    return next((advice for pattern, advice in _ADVICE.items() if re.search(pattern, words)), None)
