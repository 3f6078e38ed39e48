"""What to tell the operator when Gemini CLI refuses a call. It words a denial and a question alike."""

import re
import shlex

from preflight_tui.agents.gemini.rules import flag_rules, policy_rule
from preflight_tui.agents.gemini.settings import Settings
from preflight_tui.agents.rehearsal.wires import Answer
from preflight_tui.common.blockers import Blocker, Kind
from preflight_tui.common.text import quoted, shown

NOT_RUN = "Gemini CLI did not run it"
_BY_POLICY = r"denied by policy|not found|requires user confirmation|command substitution"
_BY_HOOK = "Look at the BeforeTool hooks in Gemini CLI's settings and extensions."


def refused_command(answer: Answer, line: str, settings: Settings) -> Blocker:
    if not answer.is_error and "Output:" in answer.text:
        return Blocker(
            Kind.SHELL_FAILED,
            f"nothing shows that Gemini CLI ran this very command: {said(answer)}",
            "Gemini CLI's sandbox needs bubblewrap, and hides /tmp, so PREFLIGHT_STATE_DIR must lie elsewhere.",
        )
    recovery = _how_to_allow(line, settings) if re.search(_BY_POLICY, answer.text) else _BY_HOOK
    return Blocker(Kind.COMMAND_REFUSED, f"{NOT_RUN}: {said(answer)}", recovery)


def refused_edit(answer: Answer) -> Blocker:
    mode = "Launch with `--approval-mode auto_edit`, and with no rule that denies `write_file`."
    recovery = mode if re.search(_BY_POLICY, answer.text) else _BY_HOOK
    return Blocker(Kind.EDIT_REFUSED, f"Gemini CLI said {said(answer)}", recovery)


def said(answer: Answer) -> str:
    return quoted(re.sub(r"</?untrusted_context[^>]*>|Process Group PGID: \d+| Did you mean.*", "", answer.text))


def _how_to_allow(line: str, settings: Settings) -> str:
    if rules := flag_rules(line):
        flags = shlex.join(word for rule in rules for word in ("--allowed-tools", rule))
        return f"Add {flags} before the command's `-p`. A policy with a priority over 300 outranks that."
    return f"Put this line in a new .toml file in {shown(str(settings.folder / 'policies'))}: {policy_rule(line)}"
