"""Codex."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from preflight_tui.providers.flags import Grammar, Parsed, parse
from preflight_tui.providers.protocol import Adapter, Invocation, Provider

if TYPE_CHECKING:
    from preflight_tui.advice.rule import Rule

_GRAMMAR = Grammar(
    bearing="""
        --config|-c= --enable= --disable= --model|-m= --oss --local-provider= --profile|-p= --sandbox|-s=
        --approve-for-me --full-auto --dangerously-bypass-approvals-and-sandbox|--yolo --cd|-C= --add-dir=
        --ask-for-approval|-a= --ignore-rules --dangerously-bypass-hook-trust
    """,
    harmless="""
        --image|-i= --json --experimental-json --color= --output-last-message|-o= --output-schema= --ephemeral
        --skip-git-repo-check --strict-config --thread-source= --search --no-alt-screen --no-daemon --last --all
        --uncommitted --base= --commit= --title= --cyber-access-program=
    """,
    elsewhere="agents app-server cloud exec-server mcp-server queue remote-control sandbox",
)


class Codex(Provider):
    title = "Codex"
    starter_command = ("codex", "exec", "--sandbox", "workspace-write")

    def read_arguments(self, arguments: Sequence[str]) -> Parsed:
        parsed = parse(_GRAMMAR, arguments)
        subcommand = parsed.words[1:2] if parsed.words[:1] in (["exec"], ["e"]) else parsed.words[:1]
        parsed.options += [(word, "") for word in subcommand if word in ("resume", "fork")]
        return parsed

    def adapter(self, invocation: Invocation) -> Adapter:
        from preflight_tui.providers.codex.helper import CodexHelper

        return CodexHelper(invocation)

    def hint_rules(self) -> Sequence["Rule"]:
        from preflight_tui.providers.codex.hints import RULES

        return RULES


PROVIDER = Codex()
