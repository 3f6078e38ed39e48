"""GitHub Copilot CLI. It has no helper, so it is always rehearsed."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from preflight_tui.agents.base import Agent, Invocation, Job, WorkerProber
from preflight_tui.agents.command_line import Grammar, Parsed, parse
from preflight_tui.common.blockers import BlockedError, Kind

if TYPE_CHECKING:
    from preflight_tui.advice.failure import Failure
    from preflight_tui.advice.grant import Grant
    from preflight_tui.agents.worker import Worker

PROMPT_FLAG = "--prompt"

_GRAMMAR = Grammar(
    permission_flags="""
        --prompt|-p= --model= --agent= --trust-folder --add-dir= --disallow-temp-dir -C= --allow-tool=* --deny-tool=*
        --available-tools=* --excluded-tools=* --allow-url=* --deny-url=* --secret-env-vars=* --allow-all-tools
        --allow-all-paths --allow-all-urls --allow-all|--yolo --assisted-approval --mode= --autopilot --plan
        --sandbox --no-sandbox --bash-env=? --no-bash-env --experimental --no-experimental --plugin-dir=
        --additional-mcp-config= --disable-mcp-server= --enable-mcp-server= --disable-builtin-mcps --no-auto-update
    """,
    other_flags="""
        --silent|-s --output-format= --stream= --no-color --plain-diff --screen-reader --banner --mouse=? --no-mouse
        --log-dir= --log-level= --usage-output-file= --share=? --share-gist --remote --no-remote --remote-export
        --no-remote-export --name|-n= --attachment= --fleet --reasoning-effort= --context= --auto-tier=
        --max-ai-credits= --max-autopilot-continues= --enable-memory --no-ask-user --no-custom-instructions
        --disable-client-telemetry --allow-all-mcp-server-instructions --enable-all-github-mcp-tools
        --add-github-mcp-toolset= --add-github-mcp-tool=
    """,
    unsupported_subcommands="""
        app completion config help init instruction login lsp mcp memories plugin sandbox sessions skill update
        version workflow
    """,
    left_out_flags="""
        --prompt --model --stream --log-dir --usage-output-file --share --share-gist --remote --remote-export --name
        --fleet --reasoning-effort --context --auto-tier --max-ai-credits --enable-memory
    """,
    checked_flags="--stream --reasoning-effort --context --auto-tier --max-ai-credits",
)


class Copilot(Agent):
    title = "Copilot CLI"
    package = "@github/copilot"
    own_names = (".copilot", ".github", ".mcp.json")
    starter_command = ("copilot", "-p")
    starter_note = (
        "Copilot CLI's rules allow a program with any arguments. "
        "Any `--add-dir` in the settings names a folder of this machine."
    )

    def role_command(self, root: Path, jobs: Sequence[Job], *, may_edit: bool) -> Sequence[str]:
        from preflight_tui.agents.copilot.rules import WRITE, flags_for

        flags = [*([WRITE] if may_edit else []), *(flag for job in jobs for flag in flags_for(job, root))]
        return ["copilot", *(word for flag in dict.fromkeys(flags) for word in flag), "-p"]

    def without_login(self, home: Path, url: str) -> dict[str, str | None]:
        return {
            "COPILOT_HOME": str(home),
            "COPILOT_OFFLINE": "true",
            "COPILOT_PROVIDER_BASE_URL": url,
            "COPILOT_PROVIDERS_CONFIG": None,
        }

    def read_arguments(self, arguments: Sequence[str]) -> Parsed:
        """The prompt is the value of `-p`, so a command that ends in that flag is as it should be."""
        parsed = parse(_GRAMMAR, arguments)
        has_prompt_flag = any(name == PROMPT_FLAG for name, _ in parsed.options)
        if parsed.words or "--" in arguments:
            parsed.prompt_fault = "Copilot CLI takes its prompt as the value of `-p`. End the role's command with `-p`."
        parsed.options = [option for option in parsed.options if option[0] != PROMPT_FLAG]
        if has_prompt_flag:
            parsed.options.append((PROMPT_FLAG, ""))
        parsed.open_flag = ""
        return parsed

    def prober(self, invocation: Invocation) -> WorkerProber:
        from preflight_tui.agents.copilot.agent import CopilotConfig
        from preflight_tui.agents.rehearsal.prober import Rehearsal

        if not invocation.worker.rehearsed:
            raise BlockedError(
                Kind.CANNOT_PROBE,
                f"the {invocation.worker.role} worker has `probe: helper`, and Copilot CLI has no helper",
                "Set `probe: rehearsal` on the role.",
            )
        return Rehearsal(invocation, CopilotConfig)

    def grants(self, failure: "Failure", worker: "Worker") -> Iterable["Grant"]:
        from preflight_tui.agents.copilot.grants import grants

        return grants(failure, worker)


AGENT = Copilot()
