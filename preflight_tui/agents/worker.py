"""A worker as it is stored, and what an attempt learns about it."""

import os
import shlex
from pathlib import Path

from preflight_tui.agents.command_line import Option
from preflight_tui.agents.wrappers import that_change_the_environment
from preflight_tui.common.blockers import BlockedError, Kind
from preflight_tui.common.record import Record
from preflight_tui.common.status import Phase
from preflight_tui.common.text import listed, shown
from preflight_tui.manifest.settings import COMMAND, Needs
from preflight_tui.workspace.project import Project


class Rehearsed(Record):
    """What a rehearsal needs to know beyond the flags that bear on permissions."""

    arguments: tuple[str, ...]
    """The agent's arguments as they were typed, without the prompt and the flags that a rehearsal leaves out."""
    edits: tuple[str, ...] = ()
    prompt_fault: str = ""
    """Why the prompt would not reach the agent."""
    left_out: tuple[Option, ...] = ()
    """The flags that are not among `arguments`, but whose values could stop the launch."""
    accept: tuple[str, ...] = ()
    """The role's `accept`."""

    @property
    def left_out_arguments(self) -> list[str]:
        return [f"{name}={value}" if value else name for name, value in self.left_out]


class Worker(Record):
    """A role and its launch command, without the prompt and the output flags. Those don't change what it may do."""

    id: str
    role: str
    phase: Phase
    provider: str
    executable: str
    options: tuple[Option, ...] = ()
    refused: tuple[str, ...] = ()
    """Flags that may change permissions, and that a probe can't reproduce."""
    env: dict[str, str] = {}
    wrapper: tuple[str, ...] = ()
    """The words before the agent's program, such as `timeout 3600`."""
    program: tuple[str, ...] = ()
    """What starts the agent, if that is not just the executable: the word after a wrapper, or `npx` and a package."""
    rehearsed: Rehearsed | None = None
    """It is None for a worker that is probed through its agent's helper, or can't be probed."""
    needs: Needs = Needs()

    @property
    def agent_words(self) -> tuple[str, ...]:
        return self.program or (self.executable,)

    @property
    def rehearsal(self) -> Rehearsed:
        """For code that only a rehearsed worker reaches."""
        assert self.rehearsed
        return self.rehearsed

    @property
    def is_script(self) -> bool:
        """Whether its program has another name than the agent's, so that the arguments may be its own."""
        return len(self.agent_words) == 1 and os.path.basename(self.agent_words[0]) != self.provider

    @property
    def words(self) -> list[str]:
        """The part of the launch command that is stored."""
        return [*self.wrapper, *self.agent_words, *(word for option in self.options for word in option if word)]

    def values(self, flag: str) -> list[str]:
        return [value for name, value in self.options if name == flag]

    def last(self, flag: str) -> str | None:
        return next(reversed(self.values(flag)), None)

    def has(self, *names: str) -> bool:
        return any(name in names for name, _ in self.options)


class Facts(Record):
    """What an attempt learned about a worker."""

    role: str
    provider: str
    model: str | None = None
    sandbox: str | None = None
    has_os_sandbox: bool = False
    has_network: bool = False
    """Whether that sandbox lets sockets be made."""
    withheld: tuple[str, ...] = ()
    is_rehearsed: bool = False

    @property
    def method(self) -> str | None:
        """How the worker is probed. A command provider can't be."""
        if self.provider == COMMAND:
            return None
        return "rehearsal" if self.is_rehearsed else "helper"

    def __str__(self) -> str:
        return f"{self.role}: " + ", ".join(
            filter(None, (f"{self.provider} {self.method or ''}".strip(), self.sandbox))
        )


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


def require_no_worktree(worker: Worker, project: Project) -> None:
    """A worktree that the agent makes as it starts lacks all that Git ignores, and no check has run in it."""
    flag = next((flag for flag in worker.refused if flag in ("--worktree", "-w")), None)
    if not flag:
        return
    top = project.repository.top
    folder = top.with_name(f"{top.name}-{worker.role}")
    making = shlex.join(["git", "worktree", "add", str(folder)])
    launching = shlex.join(["preflight", "-C", str(folder / project.prefix), "exec", "--phase", worker.phase])
    raise BlockedError(
        Kind.CANNOT_REHEARSE,
        f"the {worker.role} worker's {flag} would move the agent to a new worktree, where nothing has been checked",
        f"Take the flag out. Then run `{making}` and `{launching} --role {worker.role}`, with your prompt.",
    )


def require_reproducible(worker: Worker) -> None:
    if worker.refused:
        raise BlockedError(
            Kind.CANNOT_REHEARSE,
            f"the {worker.role} worker's command has {listed(worker.refused)}, which a probe can't reproduce",
            "It may change what the agent is allowed to do. Launch without it, or set the same in the agent's "
            "configuration. Put `--` before a prompt that starts with a dash.",
        )
