"""Codex."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from preflight_tui.agents.base import Agent, Invocation, WorkerProber
from preflight_tui.agents.command_line import Grammar, Parsed, parse
from preflight_tui.agents.worker import Facts

if TYPE_CHECKING:
    from preflight_tui.advice.failure import Failure
    from preflight_tui.advice.grant import Grant
    from preflight_tui.advice.hints import Rule
    from preflight_tui.agents.worker import Worker

_GRAMMAR = Grammar(
    permission_flags="""
        --config|-c= --enable= --disable= --model|-m= --oss --local-provider= --profile|-p= --sandbox|-s=
        --approve-for-me --full-auto --dangerously-bypass-approvals-and-sandbox|--yolo --cd|-C= --add-dir=
        --ask-for-approval|-a= --ignore-rules --dangerously-bypass-hook-trust
    """,
    other_flags="""
        --image|-i=* --json --experimental-json --color= --output-last-message|-o= --output-schema= --ephemeral
        --skip-git-repo-check --strict-config --thread-source= --search --no-alt-screen --no-daemon --last --all
        --uncommitted --base= --commit= --title= --cyber-access-program=
    """,
    unsupported_subcommands="agents app-server cloud exec-server mcp-server queue remote-control sandbox",
    left_out_flags="--image --json --experimental-json --output-last-message --ephemeral",
    checked_flags="--output-last-message",
    unattended_subcommands="exec e",
)
THREAD_COMMANDS = ("resume", "fork", "review")
"""Subcommands of `exec` that start no fresh thread from a prompt."""
MAY_BE_REJECTED = "exec"
"""An option that marks a launch whose flags `codex exec` takes in some releases or places only, or not together."""
_NOT_ALWAYS_TAKEN = """
    --full-auto --approve-for-me --ask-for-approval -a --search --no-alt-screen --no-daemon --strict-config
    --dangerously-bypass-hook-trust --thread-source --cyber-access-program --last --all --uncommitted --base --commit
    --title
"""
_WITHOUT_LOGIN = """\
model_provider = "preflight"
model_providers.preflight = {{ name = "Preflight", base_url = "{url}" }}
features.plugins = false
analytics.enabled = false
"""
OLDEST_RELEASE = (0, 135)
"""Before this one, `codex sandbox` and the overrides of `codex exec` took other forms."""
_REPEATABLE = ("--config", "--enable", "--disable", "--add-dir")


NETWORK_FIX = (
    "Add `-c sandbox_workspace_write.network_access=true` to the worker's command, with `--sandbox workspace-write`."
)


class Codex(Agent):
    title = "Codex"
    package = "@openai/codex"
    has_helper = True
    demo_env = {"CODEX_API_KEY": "made-up-for-the-demo"}
    own_names = (".codex",)
    starter_command = ("codex", "exec", "--sandbox", "workspace-write")
    network_fix = NETWORK_FIX

    def without_login(self, home: Path, url: str) -> dict[str, str | None]:
        from preflight_tui.agents.codex.credentials import WORKLOAD_IDENTITY

        (home / "config.toml").write_text(_WITHOUT_LOGIN.format(url=url))
        return {"CODEX_HOME": str(home), **dict.fromkeys(["CODEX_ACCESS_TOKEN", *WORKLOAD_IDENTITY])}

    def read_arguments(self, arguments: Sequence[str]) -> Parsed:
        parsed = parse(_GRAMMAR, arguments)
        subcommand = parsed.words[1:2] if parsed.words[:1] in (["exec"], ["e"]) else parsed.words[:1]
        parsed.options += [(word, "") for word in subcommand if word in ("resume", "fork")]
        if subcommand and subcommand[0] in THREAD_COMMANDS:
            parsed.kept += subcommand
        elif len(parsed.words[1:]) + len(parsed.literal) > 1:
            parsed.prompt_fault = "Codex takes one prompt, and this command has several. Quote them as one argument."
        if _may_be_rejected(parsed):
            parsed.options.insert(0, (MAY_BE_REJECTED, ""))
        return parsed

    def waits_for_end_of_input(self, arguments: Sequence[str], *, has_data: bool) -> bool:
        return True

    def prober(self, invocation: Invocation) -> WorkerProber:
        if invocation.worker.rehearsed:
            from preflight_tui.agents.codex.agent import CodexConfig
            from preflight_tui.agents.rehearsal.prober import Rehearsal

            return Rehearsal(invocation, CodexConfig)
        from preflight_tui.agents.codex.helper import CodexHelper

        return CodexHelper(invocation)

    def grants(self, failure: "Failure", worker: "Worker") -> Iterable["Grant"]:
        from preflight_tui.agents.codex.grants import grants

        return grants(failure)

    def hint_rules(self) -> Sequence["Rule"]:
        from preflight_tui.agents.codex.hints import RULES

        return RULES

    def denials(self, facts: Facts) -> str:
        from preflight_tui.agents.codex.hints import DENIED_WRITES

        if not facts.has_os_sandbox or facts.sandbox not in DENIED_WRITES:
            return super().denials(facts)
        return f"Codex's sandbox denies {'' if facts.has_network else 'sockets and '}{DENIED_WRITES[facts.sandbox]}."


def _may_be_rejected(parsed: Parsed) -> bool:
    if parsed.words[:1] not in (["exec"], ["e"]) or set(THREAD_COMMANDS) & set(parsed.words[1:2]):
        return False
    single = [name for name, _ in parsed.options if name not in _REPEATABLE]
    spellings = {word.partition("=")[0] if word.startswith("--") else word[:2] for word in parsed.kept}
    return len(set(single)) < len(single) or not spellings.isdisjoint(_NOT_ALWAYS_TAKEN.split())


AGENT = Codex()
