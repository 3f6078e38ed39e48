"""Advice for what Gemini CLI refuses and what its sandbox denies, and the changes that `fix` may offer."""

import re
import shlex
from collections.abc import Iterator

from preflight_tui.advice.failure import DENIED_WRITE, Failure
from preflight_tui.advice.grant import Grant
from preflight_tui.advice.hints import HintRule, sandboxed_write
from preflight_tui.agents.base import error_line
from preflight_tui.agents.gemini.config import GeminiConfig
from preflight_tui.agents.gemini.rules import flag_rules, policy_rule, prefixes
from preflight_tui.agents.grants import (
    adding,
    allow_grant,
    command_line,
    jobs_of,
    leading,
    marked_if_open,
    replacing,
    tool_grant,
    tool_rules,
)
from preflight_tui.agents.rehearsal.wires import Answer
from preflight_tui.agents.worker import Worker
from preflight_tui.common.blockers import Blocker, Kind
from preflight_tui.common.text import quoted, shown

# Refusals. Gemini CLI words a denial and a question alike.


_BY_POLICY = r"denied by policy|not found|requires user confirmation|command substitution"
_BY_HOOK = "Look at the BeforeTool hooks in Gemini CLI's settings and extensions."


def refused_command(answer: Answer, line: str, config: GeminiConfig) -> Blocker:
    if not answer.is_error and "Output:" in answer.text:
        return Blocker(
            Kind.SHELL_FAILED,
            f"nothing shows that Gemini CLI ran this very command: {said(answer)}",
            "Gemini CLI's sandbox needs bubblewrap, and hides /tmp, so PREFLIGHT_STATE_DIR must lie elsewhere.",
        )
    recovery = _how_to_allow(line, config) if re.search(_BY_POLICY, answer.text) else _BY_HOOK
    return Blocker(Kind.COMMAND_REFUSED, f"Gemini CLI did not run it: {said(answer)}", recovery)


def refused_edit(answer: Answer) -> Blocker:
    mode = "Launch with `--approval-mode auto_edit`, and with no rule that denies `write_file`."
    recovery = mode if re.search(_BY_POLICY, answer.text) else _BY_HOOK
    return Blocker(Kind.EDIT_REFUSED, f"Gemini CLI said {said(answer)}", recovery)


def is_question(answer: Answer) -> bool:
    return answer.is_error and bool(re.search(r"denied by policy|not found|requires user confirmation", answer.text))


def said(answer: Answer) -> str:
    return quoted(own_words(answer.text))


def own_words(text: str) -> str:
    """A tool's answer, without what is added for the model."""
    return re.sub(r"</?untrusted_context[^>]*>|Process Group PGID: \d+| Did you mean.*", "", text)


def _how_to_allow(line: str, config: GeminiConfig) -> str:
    if rules := flag_rules(line):
        flags = shlex.join(word for rule in rules for word in ("--allowed-tools", rule))
        return f"Add {flags} before the command's `-p`. A policy with a priority over 300 outranks that."
    return f"Put this line in a new .toml file in {shown(str(config.folder / 'policies'))}: {policy_rule(line)}"


def start_failure(output: str) -> str:
    """A bad flag is followed by all the help, and an error by its stack."""
    return error_line(output.partition("Usage: gemini")[0], r"Error\b|Invalid |.*not running in a trusted")


# Hints


HINT_RULES = (
    HintRule(
        r"not running in a trusted directory",
        "Gemini CLI does not trust this folder.",
        "Start `gemini` here once, and trust the folder. For worktrees, trust the folder that holds them.",
    ),
    HintRule(
        r"exceeded the timeout of [\d.]+ minutes without output",
        "A probe's output goes to Preflight, so Gemini CLI takes the whole command for silent.",
        "Raise `tools.shell.inactivityTimeout` in its settings above the check's duration, in seconds.",
    ),
    HintRule(
        r"bwrap: ",
        "Gemini CLI can't make its sandbox here.",
        "Install bubblewrap, and allow unprivileged user namespaces.",
    ),
    HintRule(
        DENIED_WRITE,
        "The sandbox refused a write to {0}. It allows writes only in the project and in a /tmp of its own.",
        "Have the tool write in the project. For a cache, set its variable to `{{cache}}/NAME` in the role's `env`.",
        sandboxed_write,
    ),
    HintRule(
        r"Connection refused|ECONNREFUSED|Network is unreachable",
        "The sandbox has a network of its own, so even a server on this machine is out of reach.",
        "Have the check start the server itself, or turn off `security.toolSandboxing`.",
        lambda failure, _: bool(failure.sandbox),
    ),
)


# Grants


_WARNING = (
    "The rule also allows more arguments after these. `--allowed-tools` replaces the setting `tools.allowed`, "
    "and outranks your policies for the shell that have a priority under 300."
)


def grants(failure: Failure, worker: Worker) -> Iterator[Grant]:
    """Nothing here skips permissions or trusts a folder."""
    refused = jobs_of(failure) if failure.is_of(Kind.COMMAND_REFUSED) else []
    lines = [command_line(job, failure.project.root) for job in refused]
    if rules := dict.fromkeys(rule for line in lines for rule in flag_rules(line)):
        change = leading(adding(*(("--allowed-tools", rule) for rule in rules)))
        warning = marked_if_open(_WARNING, (f"{prefix} *" for line in lines for prefix in prefixes(line)))
        yield allow_grant(failure, [], change).but(warning=warning, may_harm=not worker.has("--allowed-tools"))
    has_edits = not failure.argv and worker.rehearsed and worker.rehearsed.edits
    if has_edits and not worker.has("--yolo") and worker.last("--approval-mode") not in ("auto_edit", "yolo"):
        yield Grant(
            "write",
            "Create and edit files in the project, and fetch web pages, without asking.",
            leading(replacing(["--approval-mode"], "auto_edit")),
        )


def need_grants(failure: Failure) -> Iterator[Grant]:
    return (tool_grant(rule, leading(adding(("--allowed-tools", rule)))) for rule in tool_rules(failure))
