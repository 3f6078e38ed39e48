"""What a launch command must be like for its worker to be probed."""

from pathlib import Path

from preflight_tui.agents.worker import Worker
from preflight_tui.agents.wrappers import that_change_the_environment
from preflight_tui.common.blockers import BlockedError, Kind
from preflight_tui.common.text import listed, shown


def require_started_in(root: Path, worker: Worker, flag: str) -> None:
    """`flag` is the one that gives this agent another working directory."""
    for folder in worker.values(flag):
        if (root / folder).resolve() != root:
            raise BlockedError(
                Kind.BAD_LAUNCH_COMMAND,
                f"the {worker.role} worker's {flag} points at {shown(folder)}, not at this project",
                f"Leave the flag out, and use `preflight -C {shown(folder)}` to gate a launch there.",
            )


def require_fit_for_helper(worker: Worker) -> None:
    """The helper starts the agent without the launch's wrappers, so they must not bear on the result."""
    require_reproducible(worker)
    if names := [*that_change_the_environment(worker.wrapper), *worker.agent_words[:-1][:1]]:
        raise BlockedError(
            Kind.CANNOT_PROBE,
            f"the {worker.role} worker starts {worker.provider} through {shown(names[0])}, "
            "which can change what it gets, and which the helper can't go through",
            "Take `probe: helper` out of the settings, to probe through the whole launch command. "
            "If the command is not in the settings, launch it again then.",
        )


def require_reproducible(worker: Worker) -> None:
    if worker.refused:
        raise BlockedError(
            Kind.CANNOT_REHEARSE,
            f"the {worker.role} worker's command has {listed(worker.refused)}, which a probe can't reproduce",
            "It may change what the agent is allowed to do. Launch without it, or set the same in the agent's "
            "configuration. Put `--` before a prompt that starts with a dash.",
        )
