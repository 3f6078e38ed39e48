"""What `fix` may offer for Gemini CLI. Nothing here skips permissions or trusts a folder."""

from collections.abc import Iterator

from preflight_tui.advice.failure import Failure
from preflight_tui.advice.grant import Grant
from preflight_tui.providers.editing import adding, leading, replacing
from preflight_tui.providers.gemini.rules import flag_rules
from preflight_tui.providers.protocol import Job
from preflight_tui.providers.rehearsal.lines import command_line
from preflight_tui.providers.worker import Worker


def grants(failure: Failure, worker: Worker) -> Iterator[Grant]:
    root = failure.project.root
    if failure.argv and (rules := flag_rules(command_line(Job(failure.workspace_argv, root / failure.cwd, 0), root))):
        yield Grant("allow", "Run it.", leading(adding(*(("--allowed-tools", rule) for rule in rules))))
    has_edits = not failure.argv and worker.rehearsed and worker.rehearsed.edits
    if has_edits and not worker.has("--yolo") and worker.last("--approval-mode") not in ("auto_edit", "yolo"):
        yield Grant(
            "write",
            "Create and edit files in the project, and fetch web pages, without asking.",
            leading(replacing(["--approval-mode"], "auto_edit")),
        )
