"""What `fix` may offer for Gemini CLI. Nothing here skips permissions or trusts a folder."""

from collections.abc import Iterator

from preflight_tui.advice.failure import Failure
from preflight_tui.advice.grant import Grant
from preflight_tui.agents.gemini.refusals import NOT_RUN
from preflight_tui.agents.gemini.rules import flag_rules
from preflight_tui.agents.grants import adding, allow_grant, command_line, jobs_of, leading, replacing
from preflight_tui.agents.worker import Worker

_WARNING = (
    "The rule also allows more arguments after these. `--allowed-tools` replaces the setting `tools.allowed`, "
    "and outranks your policies for the shell that have a priority under 300."
)


def grants(failure: Failure, worker: Worker) -> Iterator[Grant]:
    lines = [command_line(job, failure.project.root) for job in jobs_of(failure)] if NOT_RUN in failure.reason else []
    if rules := dict.fromkeys(rule for line in lines for rule in flag_rules(line)):
        change = leading(adding(*(("--allowed-tools", rule) for rule in rules)))
        yield allow_grant(failure, [], change).but(warning=_WARNING, may_harm=not worker.has("--allowed-tools"))
    has_edits = not failure.argv and worker.rehearsed and worker.rehearsed.edits
    if has_edits and not worker.has("--yolo") and worker.last("--approval-mode") not in ("auto_edit", "yolo"):
        yield Grant(
            "write",
            "Create and edit files in the project, and fetch web pages, without asking.",
            leading(replacing(["--approval-mode"], "auto_edit")),
        )
