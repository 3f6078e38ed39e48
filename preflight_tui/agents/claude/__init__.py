"""Claude Code. It has no faithful helper, so it is always rehearsed."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from preflight_tui.agents.base import Agent, Invocation, Job, WorkerProber
from preflight_tui.agents.command_line import Grammar, Parsed, parse
from preflight_tui.common.blockers import BlockedError, Kind

if TYPE_CHECKING:
    from preflight_tui.advice.failure import Failure
    from preflight_tui.advice.grant import Grant
    from preflight_tui.advice.hints import Rule
    from preflight_tui.agents.worker import Worker

ONLY_THE_HOSTS_PROVIDER = {
    "CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST": "1",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_AUTOUPDATER": "1",
}
"""With these, Claude Code ignores any provider in its settings, and calls no other address."""

PROMPT_FILES = ("--system-prompt-file", "--append-system-prompt-file")

_GRAMMAR = Grammar(
    permission_flags="""
        --print|-p --model= --fallback-model= --agent= --agents= --add-dir=* --allowedTools|--allowed-tools=*
        --disallowedTools|--disallowed-tools=* --tools=* --permission-mode= --permission-prompts=
        --permission-prompt-tool= --dangerously-skip-permissions --allow-dangerously-skip-permissions --settings=
        --setting-sources= --mcp-config=* --strict-mcp-config --plugin-dir= --bare --restricted --safe-mode
        --disable-slash-commands --input-format= --system-prompt-file= --append-system-prompt-file=
    """,
    other_flags="""
        --output-format= --verbose --include-partial-messages --include-hook-events --forward-subagent-text
        --replay-user-messages --json-schema= --system-prompt= --append-system-prompt= --system-prompt-snapshot=
        --exclude-dynamic-system-prompt-sections --effort= --betas=* --autocompact= --max-turns= --max-budget-usd=
        --name|-n= --session-id= --no-session-persistence --debug|-d=? --debug-file= --prompt-suggestions=?
        --ax-screen-reader --brief --no-chrome
    """,
    unsupported_subcommands="""
        accept-program agents attach auth auto-mode doctor gateway import install kill logs mcp plugin plugins purge
        respawn rm setup-token stop ultrareview update upgrade
    """,
    left_out_flags="""
        --settings --system-prompt --append-system-prompt --system-prompt-file --append-system-prompt-file
        --max-turns --max-budget-usd --name --session-id --no-session-persistence --debug --debug-file
        --prompt-suggestions
    """,
    checked_flags="""
        --system-prompt --append-system-prompt --system-prompt-file --append-system-prompt-file --max-turns
        --max-budget-usd --session-id --prompt-suggestions
    """,
    prompt_text_flags="--system-prompt --append-system-prompt",
)


class Claude(Agent):
    title = "Claude Code"
    package = "@anthropic-ai/claude-code"
    own_names = (".claude", ".claude.json", ".mcp.json")
    starter_command = ("claude", "-p")
    demo_env = {"ANTHROPIC_API_KEY": "made-up-for-the-demo"}

    def role_command(self, root: Path, jobs: Sequence[Job], *, may_edit: bool) -> Sequence[str]:
        from preflight_tui.agents.claude.commands import flags_that_allow, rules_for_kind

        mode = ["--permission-mode", "acceptEdits"] if may_edit else []
        rules = list(dict.fromkeys(rule for job in jobs for rule in rules_for_kind(job, root)))
        return [*self.starter_command, *mode, *flags_that_allow(rules), "--"]

    def without_login(self, home: Path, url: str) -> dict[str, str | None]:
        from preflight_tui.agents.claude.credentials import CLOUDS

        routes = dict.fromkeys([*CLOUDS, "ANTHROPIC_UNIX_SOCKET", "ANTHROPIC_PROFILE", "ANTHROPIC_IDENTITY_TOKEN_FILE"])
        return {**routes, "CLAUDE_CONFIG_DIR": str(home), "ANTHROPIC_BASE_URL": url, **ONLY_THE_HOSTS_PROVIDER}

    def read_arguments(self, arguments: Sequence[str]) -> Parsed:
        parsed = parse(_GRAMMAR, arguments)
        if len(parsed.words) + len(parsed.literal) > 1:
            parsed.prompt_fault = "Claude Code takes one prompt, and this command has several. Quote them as one."
        return parsed

    def waits_for_end_of_input(self, arguments: Sequence[str], *, has_data: bool) -> bool:
        """It gives up on a pipe that stays empty, and it reads a stream of messages as they come."""
        return has_data and "--input-format stream-json" not in " ".join(arguments).replace("=", " ")

    def prober(self, invocation: Invocation) -> WorkerProber:
        from preflight_tui.agents.claude.agent import ClaudeConfig
        from preflight_tui.agents.rehearsal.prober import Rehearsal

        if not invocation.worker.rehearsed:
            raise BlockedError(
                Kind.CANNOT_PROBE,
                f"the {invocation.worker.role} worker has `probe: helper`, and Claude Code has no helper",
                "Set `probe: rehearsal` on the role.",
            )
        return Rehearsal(invocation, ClaudeConfig)

    def grants(self, failure: "Failure", worker: "Worker") -> Iterable["Grant"]:
        from preflight_tui.agents.claude.grants import grants

        return grants(failure, worker)

    def hint_rules(self) -> Sequence["Rule"]:
        from preflight_tui.agents.claude.hints import RULES

        return RULES


AGENT = Claude()
