"""The one way in which a role's command is started for anything but its launch.

The command is followed, one wrapper or script at a time, until the stand-in is asked for the agent's own program.
A script may do anything with its arguments, so it runs with made-up keys and with no agent's login. From then on only
that program is started, with Preflight's arguments and with the redirect set from inside.
"""

import os
import re
import socket
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from preflight_tui.agents.base import Invocation, load_agent
from preflight_tui.agents.binary import agent_named, locate_program, own_program
from preflight_tui.agents.credentials import Credentials
from preflight_tui.agents.rehearsal.conversation import PROMPT
from preflight_tui.agents.rehearsal.role_scripts import QUESTIONS, USE_RUNNER, RoleScript, write_path_folder
from preflight_tui.agents.rehearsal.stand_in import Arrival, Changes, StandIn, changed
from preflight_tui.agents.worker import require_fit_for_helper, require_no_worktree
from preflight_tui.agents.wrappers import unwrap, wrapper_names
from preflight_tui.common.blockers import BlockedError, Kind
from preflight_tui.common.files import token, write_atomically
from preflight_tui.common.record import Record
from preflight_tui.common.text import plain, shown
from preflight_tui.common.waiting import never
from preflight_tui.manifest.settings import AGENTS
from preflight_tui.process.command import Exit
from preflight_tui.process.redaction import Redactor
from preflight_tui.process.supervisor import Supervisor
from preflight_tui.workspace import scratch
from preflight_tui.workspace.environment import scrub

PATIENCE_SECONDS = 90
"""How long the agent may take to start, or over its own part of a tool call."""

_MOST_STEPS = 12


class Start(Record):
    """How to start the agent so that it talks to the endpoint alone."""

    arguments: Sequence[str]
    """All that follows the agent's program."""
    variables: Mapping[str, str | None] = {}
    """They are set inside any wrapper, and None unsets one. A probe gets the launch's own values back."""
    input: bytes = b""
    originals: Mapping[str, str] = {}
    """Variables that a probe gets back although the agent drops them, or whose values come from its settings."""
    hidden: Sequence[str] = ()
    """Those of `variables` that the agent keeps from its commands in any case. A probe does not get them back."""
    server_seconds: float = 0
    """How long the agent may wait for its MCP servers before its first request."""


class FinishedRun(Record):
    """A run of the agent that is over."""

    exit: Exit
    output: str
    errors: str


@contextmanager
def reaching_agent(
    invocation: Invocation,
    command: Sequence[str],
    environment: Mapping[str, str],
    credentials: Credentials,
    supervisor: Supervisor,
) -> Iterator["AgentProgram"]:
    """Run `command` up to where it starts its agent, and hold it there. `environment` is the launch's.

    A script may read its task from standard input, and go on to its end if there is none. So it gets a made-up one.
    """
    root, folder = invocation.project.root, invocation.state_folder.absolute() / f"rehearsal-{token()}.tmp"
    locate_program(command[0], invocation.worker, root, environment)
    supervisor.remove_at_end(folder)
    folder.mkdir(mode=0o700)
    try:
        stand_in = StandIn(folder, supervisor, load_agent(invocation.worker.provider).ending_signal)
        with (
            socket.create_server(("127.0.0.1", 0)) as silent,
            stand_in.running(["/bin/sh", str(stand_in.program), *command], root, environment, f"{PROMPT}\n"),
        ):
            program = AgentProgram(invocation, credentials, stand_in, f"http://127.0.0.1:{silent.getsockname()[1]}")
            program.follow(environment)
            yield program
    finally:
        scratch.remove(folder)


@contextmanager
def helper_program(
    invocation: Invocation,
    arguments: Sequence[str],
    environment: Mapping[str, str],
    credentials: Credentials,
    supervisor: Supervisor,
) -> Iterator["AgentProgram"]:
    """Like `reaching_agent`, for the helper method. A script must pass `arguments` on, after any flags of its own."""
    worker = invocation.worker
    require_no_worktree(worker, invocation.project)
    require_fit_for_helper(worker)
    with reaching_agent(invocation, [*worker.agent_words, *arguments], environment, credentials, supervisor) as program:
        added, passed = program.arguments[: -len(arguments)], program.arguments[-len(arguments) :]
        parsed = load_agent(worker.provider).read_arguments(added)
        if list(passed) != list(arguments) or parsed.words or parsed.open_flag or parsed.refused or "--" in added:
            raise BlockedError(
                Kind.CANNOT_PROBE,
                f"{shown(worker.executable)} does not pass its arguments on to {worker.provider} as they are, "
                "so the helper can't go through it",
                "Take `probe: helper` out of the settings, to probe the agent as the script really starts it.",
            )
        program.words = [*program.words, *added]
        yield program


class AgentProgram:
    """The agent's own program, reached inside the launch's wrappers and scripts. It can be run many times."""

    words: Sequence[str]
    """The words that start the agent itself."""
    arguments: Sequence[str]
    """What the launch would give it."""
    environment: Mapping[str, str]
    """What the launch would give it, with the real keys."""

    def __init__(self, invocation: Invocation, credentials: Credentials, stand_in: StandIn, silent_url: str) -> None:
        """Nothing ever answers at `silent_url`."""
        self._worker, self._passed, self.root = invocation.worker, invocation.passed, invocation.project.root
        self._credentials, self._stand_in, self._silent_url = credentials, stand_in, silent_url
        self._title = load_agent(self._worker.provider).title
        self._is_running = threading.Lock()
        self._key = f"preflight-{token()}"
        self.folder = stand_in.program.parent
        """A private place, which is removed afterwards, also after a kill."""
        self._for_other_agents: dict[str, str | None] = {}
        """A script, a hook or an MCP server may start another agent than the worker's."""
        for name in AGENTS:
            self._for_other_agents |= {} if name == self._worker.provider else self._without_login(name)
        self.has_time_limit = False
        self.is_direct = True
        """Whether the command names the agent's own program, with no wrapper or script."""
        self.has_script = False

    def follow(self, environment: Mapping[str, str]) -> None:
        words, self.environment = self._arrive("/bin/sh", environment, {})
        for _ in range(_MOST_STEPS):
            folder = Path(self.environment.get("PWD", self.root))
            program = locate_program(words[0], self._worker, folder, self.environment)
            if Path(program).name != "mise" and (mise := Path(program).resolve()).name == "mise":
                # A shim of mise's sets variables, so it is gone through as the wrapper that it stands for.
                program, words = str(mise), ["mise", "exec", "--", Path(program).name, *words[1:]]
            parts = unwrap(words)
            if parts.wrapper and parts.program:
                self.has_time_limit |= "timeout" in wrapper_names(parts.wrapper)
                argv = [program, *parts.wrapper[1:], str(self._stand_in.program), *parts.program, *parts.arguments]
                words = self._go_through(argv, {"PREFLIGHT_REHEARSAL": "1"}, program, is_script=False)
            elif length := own_program([program, *words[1:]], self._worker.provider):
                self._require_in_project(folder)
                self.words, self.arguments = [program, *words[1:length]], words[length:]
                return
            else:
                words = self._go_through_script([program, *words[1:]], folder)
        raise BlockedError(
            Kind.CANNOT_REHEARSE,
            f"the {self._worker.role} worker's scripts start one another without end",
            f"Have the last of them start the real {self._worker.provider} with `exec`.",
        )

    def run(
        self,
        start: Start,
        seconds: float = 0,
        *,
        streams: Path | None = None,
        is_unwanted: Callable[[], bool] = never,
        must_be_killed: bool = False,
    ) -> FinishedRun:
        """Run the agent to its end. `streams` is a new folder, in which `output` and `errors` grow meanwhile."""
        streams = streams or self.folder / token()
        files = given, output, errors = streams / "input", streams / "output", streams / "errors"
        write_atomically(given, start.input)
        environment = changed(self.environment, self.variables_of(start))
        with self._is_running:
            argv, seconds = [*self.words, *start.arguments], seconds or PATIENCE_SECONDS
            ending = self._stand_in.run(argv, environment, files, seconds, is_unwanted, must_be_killed)
        return FinishedRun(ending, stream_text(output), stream_text(errors))

    def variables_of(self, start: Start) -> Changes:
        """Hooks are told that this is a rehearsal, no key is real, and no proxy sees the requests to the endpoint."""
        ours = {"PREFLIGHT_REHEARSAL": "1", **without_proxy_for_loopback(self.environment)}
        return {**self._for_other_agents, **ours, **self._made_up(self._credentials.keys), **start.variables}

    def run_without_login(self, arguments: Sequence[str], seconds: float = 0) -> FinishedRun:
        """For a question that needs none of the operator's configuration, such as the help text."""
        return self.run(Start(arguments, self._without_login(self._worker.provider)), seconds)

    def version(self) -> str:
        """The agent's release. It is empty if it can't be asked now, or does not tell."""
        if self._is_running.locked() or self._stand_in.ending:
            return ""
        found = re.search(r"\d+\.\d+\S*\w", self.run_without_login(["--version"], 10).output)
        return shown(found[0]) if found else ""

    def _go_through_script(self, words: Sequence[str], folder: Path) -> Sequence[str]:
        script = RoleScript(words, self._worker.provider, folder)
        self._require_own_agent(os.path.basename(words[0]))
        script.require_harmless(self.environment)
        path, stand_ins = self.environment.get("PATH", os.defpath), self.folder / "agents"
        write_path_folder(stand_ins, self._stand_in.program, path)
        hidden = set(self._credentials.named).intersection(scrub(self.environment, self._passed).withheld)
        # A tmux server that is already running would start the agent with its own environment.
        tmux = {"TMUX": None, "TMUX_TMPDIR": str(self.folder)}
        own = {"PATH": f"{stand_ins}{os.pathsep}{path}", **tmux, **self._made_up(hidden)}
        ours = self.variables_of(Start((), {**own, **self._without_login(self._worker.provider)}))
        self._require_no_default(words[0], script.variables_with_defaults(), ours)
        asked = self._go_through(script.argv(self._stand_in.program), ours, words[0], is_script=True)
        self._require_own_agent(asked[0])
        return asked

    def _go_through(self, argv: Sequence[str], ours: Changes, name: str, *, is_script: bool) -> Sequence[str]:
        """Run a wrapper or a script with our variables, and return the command that it asks of the stand-in."""
        self.is_direct = False
        self.has_script |= is_script
        self._stand_in.become(argv, changed(self.environment, ours), is_script=is_script)
        words, self.environment = self._arrive(name, self.environment, ours)
        return words

    def _arrive(self, name: str, before: Mapping[str, str], ours: Changes) -> tuple[Sequence[str], dict[str, str]]:
        name = shown(os.path.basename(name))
        escaped: list[str] = []

        def has_escaped() -> bool:
            escaped[:] = [] if self.is_direct else _agents_among(self._stand_in.processes())
            return bool(escaped)

        if arrival := self._stand_in.await_arrival(PATIENCE_SECONDS, has_escaped):
            return arrival.words, self._with_real_values(arrival, before, ours)
        if escaped:
            raise BlockedError(
                Kind.CANNOT_REHEARSE,
                f"{name} starts {shown(escaped[0])} in a way that Preflight can't follow, so it could reach a model",
                f"Have it call plain `{self._worker.provider}`, and add to PATH only at the end or in the role's "
                f"`env`. A shell script that loads no other may `exec` the agent by any path. {USE_RUNNER}",
            )
        ending, said = self._stand_in.ending, " ".join(self._masked(self._stand_in.printed(), before).split())[-400:]
        cause = said or ("it gave no reason" if ending else "it took too long")
        raise BlockedError(
            Kind.AGENT_FAILED if ending and ending.code else Kind.CANNOT_REHEARSE,
            f"{name} did not start the {self._worker.role} worker's agent: {cause}",
            f"Make it get as far as `{self._worker.provider}`, found through PATH. In a rehearsal it has made-up keys, "
            f"no saved login and PREFLIGHT_REHEARSAL=1, by which it can skip a step that needs them. {USE_RUNNER}",
            quoted=said,
        )

    def _masked(self, printed: str, environment: Mapping[str, str]) -> str:
        """Under `set -x`, a script prints the secrets that it assigns. Not every shell shows where a value ends."""
        secrets = set(scrub(environment, [*self._passed, *self._credentials.keys]).secrets)
        for name, rest_of_line in re.findall(r"\b(\w+)=(?=(.+))", printed):
            for value in (rest_of_line, *rest_of_line.split()[:1]):
                secrets |= scrub({}, self._credentials.keys, {name: value.strip("'\"")}).secrets
        return Redactor(secrets).text(printed)

    def _with_real_values(self, arrival: Arrival, before: Mapping[str, str], ours: Changes) -> dict[str, str]:
        """The environment that would have arrived without our variables."""
        undone = {name: before.get(name) for name, value in ours.items() if arrival.environment.get(name) == value}
        environment = {}
        for name, value in changed(arrival.environment, undone).items():
            if name in before or "PREFLIGHT_PROBE_" not in name:
                real = re.sub(rf"{self._key}\.(\w+)\.", lambda found: before.get(found[1], ""), value)
                environment[name] = real.replace(f"{self.folder / 'agents'}{os.pathsep}", "")
        return environment

    def _made_up(self, names: Collection[str]) -> dict[str, str]:
        """Each value names its variable, so that a script's copy of it can be turned back too."""
        return {name: f"{self._key}.{name}." for name in names if self.environment.get(name, "").strip()}

    def _without_login(self, provider: str) -> Changes:
        home = self.folder / f"no-login-{provider}"
        home.mkdir(exist_ok=True)
        return load_agent(provider).without_login(home, self._silent_url)

    def _require_no_default(self, script: str, names: Sequence[str], ours: Changes) -> None:
        """A script's `${NAME:-default}` would see our value, and so hide what the launch gets."""
        for name in names:
            value = ours.get(name) or ""
            if name not in self.environment and value.startswith((str(self.folder), self._silent_url)):
                raise BlockedError(
                    Kind.CANNOT_REHEARSE,
                    f"{shown(script)} gives {name} a default, which a rehearsal's own value would hide",
                    f"Set {name} in the role's `env`.",
                    script,
                )

    def _require_own_agent(self, name: str) -> None:
        if name in AGENTS and name != self._worker.provider:
            raise BlockedError(
                Kind.CANNOT_REHEARSE,
                f"the {self._worker.role} worker's command starts {load_agent(name).title} before {self._title}",
                "Correct the role's `provider`, or give each agent a role of its own.",
            )

    def _require_in_project(self, folder: Path) -> None:
        if folder.resolve() != self.root:
            raise BlockedError(
                Kind.CANNOT_REHEARSE,
                f"{shown(self._worker.executable)} starts the agent in {shown(str(folder))}, not in this project",
                "Leave that out of the launch command, and use `preflight -C` to gate a launch there.",
            )


def without_proxy_for_loopback(environment: Mapping[str, str]) -> dict[str, str]:
    """The variables that add loopback to the hosts that the environment reaches directly."""
    hosts = environment.get("no_proxy") or environment.get("NO_PROXY")
    direct = "*" if hosts == "*" else ",".join(filter(None, [hosts, "127.0.0.1"]))
    return {"NO_PROXY": direct, "no_proxy": direct}


def stream_text(path: Path) -> str:
    """What a run of the agent has written to one of its streams."""
    return plain(path.read_bytes().decode(errors="replace")) if path.exists() else ""


def _agents_among(processes: Sequence[psutil.Process]) -> Iterator[str]:
    """The agents that are running, each as it was named."""
    for process in processes:
        with suppress(psutil.Error):
            words = process.cmdline()
            if (program := agent_named(words)) and words[-1] not in QUESTIONS:
                yield program
