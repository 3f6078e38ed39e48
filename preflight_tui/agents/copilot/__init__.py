"""GitHub Copilot CLI. It has no helper, so it is always rehearsed."""

from collections.abc import Sequence
from functools import partial

from preflight_tui.agents.base import Agent
from preflight_tui.agents.command_line import Grammar, Parsed, parse
from preflight_tui.agents.copilot.advice import grants, need_grants, start_failure
from preflight_tui.agents.copilot.config import PROMPT_FLAG, CopilotConfig
from preflight_tui.agents.copilot.equipment import CopilotEquipment
from preflight_tui.agents.copilot.login import credentials, missing_credential, without_login
from preflight_tui.agents.copilot.rules import role_command
from preflight_tui.agents.copilot.script import CopilotScript
from preflight_tui.agents.copilot.transcripts import CopilotTranscripts
from preflight_tui.agents.rehearsal.prober import Rehearsal

_GRAMMAR = Grammar(
    permission_flags="""
        --prompt|-p= --model= --agent= --trust-folder --add-dir= --disallow-temp-dir -C= --allow-tool=* --deny-tool=*
        --available-tools=* --excluded-tools=* --allow-url=* --deny-url=* --secret-env-vars=* --allow-all-tools
        --allow-all-paths --allow-all-urls --allow-all|--yolo --assisted-approval --mode= --autopilot --plan
        --sandbox --no-sandbox --bash-env=? --no-bash-env --experimental --no-experimental --plugin-dir=
        --additional-mcp-config= --disable-mcp-server= --enable-mcp-server= --disable-builtin-mcps --no-auto-update
        --interactive|-i= --continue --resume|-r=? --session-id= --extension-sdk-path=
    """,
    other_flags="""
        --silent|-s --output-format= --stream= --no-color --plain-diff --screen-reader --banner --mouse=? --no-mouse
        --log-dir= --log-level= --usage-output-file= --share=? --share-gist --remote --no-remote --remote-export
        --no-remote-export --name|-n= --attachment= --fleet --reasoning-effort= --context= --auto-tier=
        --max-ai-credits= --max-autopilot-continues= --enable-memory --no-ask-user --no-custom-instructions
        --disable-client-telemetry --allow-all-mcp-server-instructions --enable-all-github-mcp-tools
        --add-github-mcp-toolset= --add-github-mcp-tool= --mcp-github-auth= --dynamic-retrieval=
        --no-eager-powershell-resolution
    """,
    refused_flags="""
        --acp --connect --environment-host --environment-compute-id --worktree -w --help -h --version -v
    """,
    unsupported_subcommands="""
        app completion config help init instruction login lsp mcp memories plugin sandbox sessions skill update
        version workflow
    """,
    left_out_flags="""
        --prompt --model --stream --log-dir --usage-output-file --share --share-gist --remote --remote-export --name
        --fleet --reasoning-effort --context --auto-tier --max-ai-credits --enable-memory --interactive --continue
        --resume --session-id --mcp-github-auth --dynamic-retrieval
    """,
    checked_flags="--stream --reasoning-effort --context --auto-tier --max-ai-credits",
)


def _parse_arguments(grammar: Grammar, arguments: Sequence[str]) -> Parsed:
    """The prompt is the value of `-p`, so a command that ends in that flag is as it should be."""
    parsed = parse(grammar, arguments)
    if parsed.words or "--" in arguments:
        parsed.prompt_fault = "Copilot CLI takes its prompt as the value of `-p`. End the role's command with `-p`."
    if parsed.drop_values(PROMPT_FLAG) + parsed.drop_values("--interactive"):
        parsed.open_flag = ""
    parsed.needs_prompt, parsed.before_prompt = False, "-p"
    return parsed


AGENT = Agent(
    title="Copilot CLI",
    package="@github/copilot",
    own_names=(".copilot", ".github", ".mcp.json"),
    instruction_names=((".github/copilot-instructions.md", "AGENTS.md", "CLAUDE.md", "GEMINI.md"),),
    has_imports=True,
    grammar=_GRAMMAR,
    parse_arguments=_parse_arguments,
    configure=CopilotConfig,
    credentials=credentials,
    missing_credential=missing_credential,
    without_login=without_login,
    rehearsal=partial(Rehearsal, CopilotScript, CopilotEquipment),
    transcripts=CopilotTranscripts,
    start_failure=start_failure,
    grants=grants,
    need_grants=need_grants,
    starter_command=("copilot", "-p"),
    role_command=role_command,
    starter_note=(
        "Copilot CLI's rules allow a program or its subcommand with any arguments, so one for `make`, `sh` or "
        "`npm run` fits every target or script. Those that seem to publish are denied, but only in their usual "
        "spelling. Any `--add-dir` in the settings names a folder of this machine."
    ),
)
