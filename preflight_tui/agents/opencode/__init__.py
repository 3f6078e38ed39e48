"""OpenCode."""

import json
from collections.abc import Sequence
from functools import partial

from preflight_tui.agents.base import Agent
from preflight_tui.agents.command_line import Grammar, Parsed, parse
from preflight_tui.agents.opencode.advice import grants, need_grants, start_failure
from preflight_tui.agents.opencode.config import INLINE, PERMISSION, OpenCodeConfig
from preflight_tui.agents.opencode.equipment import OpenCodeEquipment
from preflight_tui.agents.opencode.helper import OpenCodeHelper
from preflight_tui.agents.opencode.login import Logins, credentials, without_login
from preflight_tui.agents.opencode.script import OpenCodeScript
from preflight_tui.agents.opencode.transcripts import OpenCodeTranscripts
from preflight_tui.agents.rehearsal.prober import Rehearsal

_GRAMMAR = Grammar(
    permission_flags="--model|-m= --agent= --dir= --pure --auto --continue|-c --session|-s= --interactive|-i",
    other_flags="""
        --format= --file|-f=* --title= --variant= --thinking --print-logs --log-level= --fork
        --prompt= --mini --no-replay --replay-limit= --port= --hostname= --mdns --mdns-domain= --cors=*
    """,
    refused_flags="--attach --password -p --username -u --command --help -h --version -v",
    unsupported_subcommands="""
        acp agent attach auth completion db debug export github import mcp models plug plugin pr providers serve session
        stats uninstall upgrade web
    """,
    switch_values="true false",
    left_out_flags="""
        --model --continue --session --fork --title --prompt --interactive --mini --no-replay --replay-limit --port
        --hostname --mdns --mdns-domain --cors
    """,
    checked_flags="--prompt --mini --no-replay --replay-limit --hostname --mdns --mdns-domain --cors",
    prompt_text_flags="--prompt",
    unattended_subcommands="run",
)


def _parse_arguments(grammar: Grammar, arguments: Sequence[str]) -> Parsed:
    parsed = parse(grammar, arguments)
    parsed.needs_prompt = "run" in parsed.kept
    if parsed.words and not parsed.unknown and parsed.words[0] not in ("run", *parsed.refused):  # `opencode FOLDER`
        parsed.options.append(("--dir", parsed.words[0]))
    return parsed


AGENT = Agent(
    title="OpenCode",
    package="opencode-ai",
    own_names=(".opencode", "opencode.json", "opencode.jsonc"),
    instruction_names=(("AGENTS.md",), ("CLAUDE.md",)),
    grammar=_GRAMMAR,
    parse_arguments=_parse_arguments,
    waits_for_end_of_input=lambda arguments, has_data: True,
    configure=OpenCodeConfig,
    credentials=credentials,
    saved_logins=lambda config: Logins(config.environment).kinds(),
    without_login=without_login,
    rehearsal=partial(Rehearsal, OpenCodeScript, OpenCodeEquipment),
    helper=OpenCodeHelper,
    transcripts=OpenCodeTranscripts,
    start_failure=start_failure,
    grants=grants,
    need_grants=need_grants,
    starter_command=("opencode", "run", "--agent", "build"),
    starter_note=(
        "Unless you have set it, OpenCode asks before it leaves the project, and that ends an unattended run. "
        'Put this in opencode.json: {"permission": {"external_directory": "deny"}}'
    ),
    # A model with no address needs no key. The rules block the demo's check, whatever the operator's own allow.
    demo_env={
        INLINE: json.dumps({"model": "demo/none", "provider": {"demo": {"models": {"none": {}}}}}),
        PERMISSION: json.dumps({"bash": "deny", "external_directory": "deny"}),
    },
)
