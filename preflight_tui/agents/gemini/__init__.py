"""Gemini CLI. It has no helper, so it is always rehearsed."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from preflight_tui.agents.base import Agent, Invocation, Job, WorkerProber
from preflight_tui.agents.command_line import Grammar, Parsed, parse
from preflight_tui.agents.worker import Worker
from preflight_tui.common.blockers import BlockedError, Kind

if TYPE_CHECKING:
    from preflight_tui.advice.failure import Failure
    from preflight_tui.advice.grant import Grant
    from preflight_tui.advice.hints import Rule

PROMPT_FLAG = "--prompt"

_GRAMMAR = Grammar(
    permission_flags="""
        --prompt|-p= --model|-m= --approval-mode= --yolo|-y --skip-trust --sandbox|-s --policy= --admin-policy=
        --allowed-tools= --allowed-mcp-server-names= --extensions|-e= --include-directories=
    """,
    other_flags="--output-format|-o= --debug|-d --screen-reader --raw-output --accept-raw-output-risk --session-id=",
    unsupported_subcommands="mcp extensions extension skills skill hooks hook gemma models",
    switch_values="true false",
    left_out_flags="--prompt --debug --session-id",
    checked_flags="--session-id",
)


class Gemini(Agent):
    title = "Gemini CLI"
    package = "@google/gemini-cli"
    own_names = (".gemini", ".geminiignore")
    starter_command = ("gemini", "-p")
    starter_note = "Gemini CLI runs only in a folder that you trust. If this one is new, start `gemini` here once."

    def role_command(self, root: Path, jobs: Sequence[Job], *, may_edit: bool) -> Sequence[str]:
        from preflight_tui.agents.gemini.rules import rules_for_kind

        mode = ["--approval-mode", "auto_edit"] if may_edit else []
        rules = dict.fromkeys(rule for job in jobs for rule in rules_for_kind(job, root))
        return ["gemini", *mode, *(word for rule in rules for word in ("--allowed-tools", rule)), "-p"]

    def without_login(self, home: Path, url: str) -> dict[str, str | None]:
        machine = dict.fromkeys(["GOOGLE_APPLICATION_CREDENTIALS", "GEMINI_CLI_USE_COMPUTE_ADC", "CLOUD_SHELL"])
        return {**machine, "GEMINI_CLI_HOME": str(home), "GOOGLE_GEMINI_BASE_URL": url, "GOOGLE_VERTEX_BASE_URL": url}

    def read_arguments(self, arguments: Sequence[str]) -> Parsed:
        """Of the prompt's flag, only its presence is kept: it is what makes a run unattended."""
        parsed = parse(_GRAMMAR, arguments)
        prompts = [value for name, value in parsed.options if name == PROMPT_FLAG]
        parsed.options = [option for option in parsed.options if option[0] != PROMPT_FLAG]
        if prompts:
            parsed.options.append((PROMPT_FLAG, ""))
        if parsed.open_flag:  # Gemini CLI takes no prompt after `--`, so the usual advice would be wrong.
            if parsed.open_flag not in (PROMPT_FLAG, "-p"):
                parsed.prompt_fault = f"{parsed.open_flag} has no value. Give it one, and end the command with `-p`."
            parsed.open_flag = ""
        elif len(prompts) > 1 or parsed.literal or (any(prompts) and parsed.words):
            parsed.prompt_fault = "Gemini CLI takes one prompt, right after `-p`. End the role's command with `-p`."
        elif any(prompt.startswith("-") and prompt in arguments for prompt in prompts):
            parsed.prompt_fault = "Gemini CLI takes no prompt that starts with a dash after `-p`. Reword its start."
        return parsed

    def waits_for_end_of_input(self, arguments: Sequence[str], *, has_data: bool) -> bool:
        """It gives up on a pipe that stays empty."""
        return has_data

    def prober(self, invocation: Invocation) -> WorkerProber:
        from preflight_tui.agents.gemini.agent import GeminiConfig
        from preflight_tui.agents.rehearsal.prober import Rehearsal

        if not invocation.worker.rehearsed:
            raise BlockedError(
                Kind.CANNOT_PROBE,
                f"the {invocation.worker.role} worker has `probe: helper`, and Gemini CLI has no helper",
                "Set `probe: rehearsal` on the role.",
            )
        return Rehearsal(invocation, GeminiConfig)

    def grants(self, failure: "Failure", worker: Worker) -> Iterable["Grant"]:
        from preflight_tui.agents.gemini.grants import grants

        return grants(failure, worker)

    def hint_rules(self) -> Sequence["Rule"]:
        from preflight_tui.agents.gemini.hints import RULES

        return RULES


AGENT = Gemini()
