"""What `fix` may offer for Copilot CLI. Nothing here skips permissions or takes a command out of the sandbox."""

from collections.abc import Iterator

from preflight_tui.advice.failure import Failure
from preflight_tui.advice.grant import Grant
from preflight_tui.agents.copilot.refusals import commands_asked_about
from preflight_tui.agents.copilot.rules import WRITE, allowing, reading, uses_helpers
from preflight_tui.agents.grants import adding, leading
from preflight_tui.agents.worker import Worker
from preflight_tui.common.bundle import RUNTIME


def grants(failure: Failure, worker: Worker) -> Iterator[Grant]:
    for name in commands_asked_about(failure.reason):
        yield Grant(
            f"allow:{name}",
            f"Run {name} without asking.",
            leading(adding(allowing(name))),
            warning="Copilot CLI's rules don't look at the arguments, so this allows it with any.",
        )
    if uses_helpers(failure.argv):
        yield Grant("helpers", "Read Preflight's own helper scripts.", leading(adding(*reading(RUNTIME))))
    if any(">" in word for word in failure.argv) or (not failure.argv and worker.rehearsed and worker.rehearsed.edits):
        yield Grant("write", "Create and edit files in the project without asking.", leading(adding(WRITE)))
