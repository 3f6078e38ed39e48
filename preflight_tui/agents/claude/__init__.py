"""Claude Code. It has no faithful helper, so it is always rehearsed."""

from collections.abc import Sequence
from functools import partial

from preflight_tui.agents.base import Agent
from preflight_tui.agents.claude.advice import HINT_RULES, grants, need_grants
from preflight_tui.agents.claude.config import ClaudeConfig
from preflight_tui.agents.claude.equipment import ClaudeEquipment
from preflight_tui.agents.claude.login import credentials, missing_credential, without_login
from preflight_tui.agents.claude.rules import role_command
from preflight_tui.agents.claude.script import ClaudeScript
from preflight_tui.agents.claude.transcripts import ClaudeTranscripts
from preflight_tui.agents.command_line import Grammar, Parsed, parse
from preflight_tui.agents.rehearsal.prober import Rehearsal

_GRAMMAR = Grammar(
    permission_flags="""
        --print|-p --model= --fallback-model= --agent= --agents= --add-dir=* --allowedTools|--allowed-tools=*
        --disallowedTools|--disallowed-tools=* --tools=* --permission-mode= --permission-prompts=
        --permission-prompt-tool= --dangerously-skip-permissions --allow-dangerously-skip-permissions --settings=
        --setting-sources= --mcp-config=* --strict-mcp-config --plugin-dir= --bare --restricted --safe-mode
        --disable-slash-commands --input-format= --system-prompt-file= --append-system-prompt-file=
        --continue|-c --resume|-r=? --plugin-url=
    """,
    other_flags="""
        --output-format= --verbose --include-partial-messages --include-hook-events --forward-subagent-text
        --replay-user-messages --json-schema= --system-prompt= --append-system-prompt= --system-prompt-snapshot=
        --exclude-dynamic-system-prompt-sections --effort= --betas=* --autocompact= --max-turns= --max-budget-usd=
        --name|-n= --session-id= --no-session-persistence --debug|-d=? --debug-file= --prompt-suggestions=?
        --ax-screen-reader --brief --no-chrome --chrome --ide --file=* --fork-session --allow-account-switch
        --remote-control-session-name-prefix=
    """,
    refused_flags="""
        --bg --background --cloud --environment --desktop --remote-control --teleport --from-pr --worktree -w --tmux
        --help -h --version -v
    """,
    unsupported_subcommands="""
        accept-program agents attach auth auto-mode doctor gateway import install kill logs mcp plugin plugins purge
        respawn rm setup-token stop ultrareview update upgrade
    """,
    left_out_flags="""
        --settings --system-prompt --append-system-prompt --system-prompt-file --append-system-prompt-file
        --max-turns --max-budget-usd --name --session-id --no-session-persistence --debug --debug-file
        --prompt-suggestions --continue --resume --fork-session --allow-account-switch --chrome --ide --file
        --remote-control-session-name-prefix
    """,
    checked_flags="""
        --system-prompt --append-system-prompt --system-prompt-file --append-system-prompt-file --max-turns
        --max-budget-usd --session-id --prompt-suggestions --continue --resume --fork-session --allow-account-switch
    """,
    prompt_text_flags="--system-prompt --append-system-prompt",
)


def _parse_arguments(grammar: Grammar, arguments: Sequence[str]) -> Parsed:
    parsed = parse(grammar, arguments)
    parsed.needs_prompt = ("--print", "") in parsed.options
    if len(parsed.words) + len(parsed.literal) > 1:
        parsed.prompt_fault = "Claude Code takes one prompt, and this command has several. Quote them as one."
    return parsed


def _waits_for_end_of_input(arguments: Sequence[str], has_data: bool) -> bool:
    """It gives up on a pipe that stays empty, and it reads a stream of messages as they come."""
    return has_data and "--input-format stream-json" not in " ".join(arguments).replace("=", " ")


AGENT = Agent(
    title="Claude Code",
    package="@anthropic-ai/claude-code",
    own_names=(".claude", ".claude.json", ".mcp.json"),
    instruction_names=(("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"), ("AGENTS.md",)),
    has_imports=True,
    grammar=_GRAMMAR,
    parse_arguments=_parse_arguments,
    waits_for_end_of_input=_waits_for_end_of_input,
    configure=ClaudeConfig,
    credentials=credentials,
    missing_credential=missing_credential,
    without_login=without_login,
    rehearsal=partial(Rehearsal, ClaudeScript, ClaudeEquipment),
    transcripts=ClaudeTranscripts,
    hint_rules=HINT_RULES,
    grants=grants,
    need_grants=need_grants,
    starter_command=("claude", "-p"),
    role_command=role_command,
    demo_env={"ANTHROPIC_API_KEY": "made-up-for-the-demo"},
)
