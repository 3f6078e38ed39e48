"""OpenCode."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from preflight_tui.agents.base import Agent, Invocation, WorkerProber
from preflight_tui.agents.command_line import Grammar, Parsed, parse

if TYPE_CHECKING:
    from preflight_tui.advice.failure import Failure
    from preflight_tui.advice.grant import Grant
    from preflight_tui.agents.worker import Worker

PERMISSION = "OPENCODE_PERMISSION"

_GRAMMAR = Grammar(
    permission_flags="--model|-m= --agent= --dir= --pure --auto --continue|-c --session|-s=",
    other_flags="""
        --format= --file|-f=* --title= --variant= --thinking --print-logs --log-level= --fork --interactive|-i
        --prompt= --mini --no-replay --replay-limit=
    """,
    unsupported_subcommands="acp attach github pr serve web",
    switch_values="true false",
    left_out_flags="--model --continue --session --fork --title --prompt",
    checked_flags="--prompt",
    prompt_text_flags="--prompt",
    unattended_subcommands="run",
)


class OpenCode(Agent):
    title = "OpenCode"
    package = "opencode-ai"
    has_helper = True
    own_names = (".opencode", "opencode.json", "opencode.jsonc")
    starter_command = ("opencode", "run", "--agent", "build")
    # A model with no address needs no key. The rules block the demo's check, whatever the operator's own allow.
    demo_env = {
        "OPENCODE_CONFIG_CONTENT": json.dumps({"model": "demo/none", "provider": {"demo": {"models": {"none": {}}}}}),
        PERMISSION: json.dumps({"bash": "deny", "external_directory": "deny"}),
    }
    starter_note = (
        "Unless you have set it, OpenCode asks before it leaves the project, and that ends an unattended run. "
        'Put this in opencode.json: {"permission": {"external_directory": "deny"}}'
    )

    def without_login(self, home: Path, url: str) -> dict[str, str | None]:
        """Its folders are those of every program, so the login and the history are set aside by themselves."""
        provider = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": url}, "models": {"none": {}}}
        config = {"enabled_providers": ["preflight"], "provider": {"preflight": provider}, "model": "preflight/none"}
        return {"OPENCODE_CONFIG_CONTENT": json.dumps(config), "OPENCODE_AUTH_CONTENT": "{}", "OPENCODE_DB": ":memory:"}

    def read_arguments(self, arguments: Sequence[str]) -> Parsed:
        parsed = parse(_GRAMMAR, arguments)
        if parsed.words and parsed.words[0] not in ("run", *parsed.refused):  # `opencode FOLDER`
            parsed.options.append(("--dir", parsed.words[0]))
        return parsed

    def waits_for_end_of_input(self, arguments: Sequence[str], *, has_data: bool) -> bool:
        return True

    def prober(self, invocation: Invocation) -> WorkerProber:
        if invocation.worker.rehearsed:
            from preflight_tui.agents.opencode.agent import OpenCodeConfig
            from preflight_tui.agents.rehearsal.prober import Rehearsal

            return Rehearsal(invocation, OpenCodeConfig)
        from preflight_tui.agents.opencode.helper import OpenCodeHelper

        return OpenCodeHelper(invocation)

    def grants(self, failure: "Failure", worker: "Worker") -> Iterable["Grant"]:
        from preflight_tui.agents.opencode.grants import grants

        return grants(failure, worker)


AGENT = OpenCode()
