"""Codex."""

import signal
from collections.abc import Sequence
from functools import partial

from preflight_tui.agents.base import Agent
from preflight_tui.agents.codex.advice import HINT_RULES, NETWORK_FIX, denials, grants, need_grants
from preflight_tui.agents.codex.config import MAY_BE_REJECTED, THREAD_COMMANDS, CodexConfig
from preflight_tui.agents.codex.equipment import CodexEquipment
from preflight_tui.agents.codex.helper import CodexHelper
from preflight_tui.agents.codex.login import credentials, missing_credential, without_login
from preflight_tui.agents.codex.script import CodexScript
from preflight_tui.agents.codex.transcripts import CodexTranscripts
from preflight_tui.agents.command_line import Grammar, Parsed, parse
from preflight_tui.agents.rehearsal.prober import Rehearsal

_GRAMMAR = Grammar(
    permission_flags="""
        --config|-c= --enable= --disable= --model|-m= --oss --local-provider= --profile|-p= --sandbox|-s=
        --approve-for-me --full-auto --dangerously-bypass-approvals-and-sandbox|--yolo --cd|-C= --add-dir=
        --ask-for-approval|-a= --ignore-rules --dangerously-bypass-hook-trust
    """,
    other_flags="""
        --image|-i=* --json --experimental-json --color= --output-last-message|-o= --output-schema= --ephemeral
        --skip-git-repo-check --strict-config --thread-source= --search --no-alt-screen --no-daemon --last --all
        --uncommitted --base= --commit= --title= --cyber-access-program= --include-non-interactive
    """,
    refused_flags="""
        --cloud --env --remote --remote-auth-token-env --worktree --trust --ignore-user-config --help -h --version -V
    """,
    unsupported_subcommands="""
        agents app-server archive cloud completion debug delete doctor exec-server features help login logout mcp
        mcp-server migrate-nfs-db migrate-rollouts plugin queue remote-control sandbox unarchive update
    """,
    left_out_flags="--image --json --experimental-json --output-last-message --ephemeral",
    checked_flags="--output-last-message",
    unattended_subcommands="exec e",
)
_NOT_ALWAYS_TAKEN = """
    --full-auto --approve-for-me --ask-for-approval -a --search --no-alt-screen --no-daemon --strict-config
    --dangerously-bypass-hook-trust --thread-source --cyber-access-program --last --all --uncommitted --base --commit
    --title
"""
_REPEATABLE = ("--config", "--enable", "--disable", "--add-dir")


def _parse_arguments(grammar: Grammar, arguments: Sequence[str]) -> Parsed:
    parsed = parse(grammar, arguments)
    parsed.needs_prompt = parsed.words[:1] in (["exec"], ["e"])
    words = [*parsed.words[1 if parsed.needs_prompt else 0 :], *parsed.literal]
    if words and words[0] in THREAD_COMMANDS and words[0] in parsed.words:
        subcommand = words.pop(0)
        parsed.kept.insert(_place_of(subcommand, grammar, arguments), subcommand)
        if subcommand != "review":
            is_named = len(words) > 1 or (words and "--last" not in parsed.kept)
            parsed.options.append((subcommand, words.pop(0) if is_named else ""))
    if len(words) > 1:
        parsed.prompt_fault = "Codex takes one prompt, and this command has several. Quote them as one argument."
    if _may_be_rejected(parsed):
        parsed.options.insert(0, (MAY_BE_REJECTED, ""))
    return parsed


def _place_of(subcommand: str, grammar: Grammar, arguments: Sequence[str]) -> int:
    """How many kept arguments come before it. Some flags are valid on only one side of it."""
    own = next(each for each in parse(grammar, arguments).given if (each.name, each.value) == ("", subcommand))
    return len(parse(grammar, arguments[: own.start]).kept)


def _may_be_rejected(parsed: Parsed) -> bool:
    if parsed.words[:1] not in (["exec"], ["e"]) or set(THREAD_COMMANDS) & set(parsed.words[1:2]):
        return False
    single = [name for name, _ in parsed.options if name not in _REPEATABLE]
    spellings = {word.partition("=")[0] if word.startswith("--") else word[:2] for word in parsed.kept}
    return len(set(single)) < len(single) or not spellings.isdisjoint(_NOT_ALWAYS_TAKEN.split())


AGENT = Agent(
    title="Codex",
    package="@openai/codex",
    own_names=(".codex",),
    instruction_names=(("AGENTS.override.md",), ("AGENTS.md",)),
    grammar=_GRAMMAR,
    parse_arguments=_parse_arguments,
    waits_for_end_of_input=lambda arguments, has_data: True,
    configure=CodexConfig,
    credentials=credentials,
    missing_credential=missing_credential,
    without_login=without_login,
    rehearsal=partial(Rehearsal, CodexScript, CodexEquipment),
    helper=CodexHelper,
    ending_signal=signal.SIGHUP,  # On SIGTERM, Codex kills its sandbox outright.
    transcripts=CodexTranscripts,
    hint_rules=HINT_RULES,
    grants=grants,
    need_grants=need_grants,
    denials=denials,
    network_fix=NETWORK_FIX,
    starter_command=("codex", "exec", "--sandbox", "workspace-write"),
    demo_env={"CODEX_API_KEY": "made-up-for-the-demo"},
)
