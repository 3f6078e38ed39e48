"""Gemini CLI. It has no helper, so it is always rehearsed."""

from collections.abc import Sequence
from functools import partial

from preflight_tui.agents.base import Agent
from preflight_tui.agents.command_line import Grammar, Parsed, parse
from preflight_tui.agents.gemini.advice import HINT_RULES, grants, need_grants, start_failure
from preflight_tui.agents.gemini.config import PROMPT_FLAG, GeminiConfig
from preflight_tui.agents.gemini.equipment import GeminiEquipment
from preflight_tui.agents.gemini.login import credentials, missing_credential, without_login
from preflight_tui.agents.gemini.rules import role_command
from preflight_tui.agents.gemini.script import GeminiScript
from preflight_tui.agents.gemini.transcripts import GeminiTranscripts
from preflight_tui.agents.rehearsal.prober import Rehearsal

_GRAMMAR = Grammar(
    permission_flags="""
        --prompt|-p= --model|-m= --approval-mode= --yolo|-y --skip-trust --sandbox|-s --policy= --admin-policy=
        --allowed-tools= --allowed-mcp-server-names= --extensions|-e= --include-directories=
        --prompt-interactive|-i= --resume|-r=? --session-file=
    """,
    other_flags="--output-format|-o= --debug|-d --screen-reader --raw-output --accept-raw-output-risk --session-id=",
    refused_flags="""
        --acp --experimental-acp --worktree -w --list-extensions -l --list-models --list-sessions --delete-session
        --help -h --version -v
    """,
    unsupported_subcommands="mcp extensions extension skills skill hooks hook gemma models",
    switch_values="true false",
    left_out_flags="--prompt --prompt-interactive --debug --session-id --resume --session-file",
    checked_flags="--session-id",
)


def _parse_arguments(grammar: Grammar, arguments: Sequence[str]) -> Parsed:
    """Of the prompt's flag, only its presence is kept: it is what makes a run unattended."""
    parsed = parse(grammar, arguments)
    prompts = parsed.drop_values(PROMPT_FLAG) + parsed.drop_values("--prompt-interactive")
    if parsed.open_flag in ("--resume", "-r"):  # with no value, it takes the latest session
        parsed.open_flag = ""
    if parsed.open_flag:  # Gemini CLI takes no prompt after `--`, so the usual advice would be wrong.
        if parsed.open_flag not in (PROMPT_FLAG, "-p", "--prompt-interactive", "-i"):
            parsed.prompt_fault = f"{parsed.open_flag} has no value. Give it one, and end the command with `-p`."
        parsed.open_flag = ""
    elif len(prompts) > 1 or parsed.literal or (any(prompts) and parsed.words):
        parsed.prompt_fault = "Gemini CLI takes one prompt, right after `-p`. End the role's command with `-p`."
    elif any(prompt.startswith("-") and prompt in arguments for prompt in prompts):
        parsed.prompt_fault = "Gemini CLI takes no prompt that starts with a dash after `-p`. Reword its start."
    return parsed


AGENT = Agent(
    title="Gemini CLI",
    package="@google/gemini-cli",
    own_names=(".gemini", ".geminiignore"),
    instruction_names=(("GEMINI.md",),),
    has_imports=True,
    grammar=_GRAMMAR,
    parse_arguments=_parse_arguments,
    waits_for_end_of_input=lambda arguments, has_data: has_data,  # it gives up on a pipe that stays empty
    configure=GeminiConfig,
    credentials=credentials,
    missing_credential=missing_credential,
    without_login=without_login,
    rehearsal=partial(Rehearsal, GeminiScript, GeminiEquipment),
    transcripts=GeminiTranscripts,
    start_failure=start_failure,
    hint_rules=HINT_RULES,
    grants=grants,
    need_grants=need_grants,
    starter_command=("gemini", "-p"),
    role_command=role_command,
    starter_note="Gemini CLI runs only in a folder that you trust. If this one is new, start `gemini` here once.",
)
