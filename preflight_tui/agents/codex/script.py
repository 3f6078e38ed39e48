"""Rehearsing `codex exec`."""

import json
import os
import re
import shlex
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from preflight_tui.agents.base import Job
from preflight_tui.agents.codex import OLDEST_RELEASE
from preflight_tui.agents.codex.agent import CodexConfig
from preflight_tui.agents.codex.redirect import Hooks, hidden_tokens, overrides, require_redirectable
from preflight_tui.agents.codex.refusals import OUTPUT, USE_HELPER, explain_command, explain_edit
from preflight_tui.agents.codex.shell import login_shell, takes_snapshot
from preflight_tui.agents.rehearsal.launch_scripts import PATIENCE_SECONDS
from preflight_tui.agents.rehearsal.script import Script, Start
from preflight_tui.agents.rehearsal.session import Session
from preflight_tui.agents.rehearsal.wires import Answer, Call, Request, Responses
from preflight_tui.common.blockers import BlockedError, Blocker, Kind
from preflight_tui.common.files import token, write_atomically
from preflight_tui.common.nested import dig
from preflight_tui.common.record import Record
from preflight_tui.common.text import plain, quoted, shown

_BUILT_IN_PROVIDERS = ("openai", "ollama", "lmstudio", "amazon-bedrock", "amazon-bedrock-runtime", "gcp")
_IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
_EDITING_TOOLS = ("apply_patch", "Edit", "Write")
_A_DAY_IN_MS = 86_400_000
_SNAPSHOT_SECONDS = 12
"""A little more than Codex gives a login shell to start."""


class CodexScript(Script):
    wire = Responses()
    _hooks: Hooks

    def __init__(self, stage: Session, config: CodexConfig) -> None:
        worker, policy, root = config.invocation.worker, config.policy, config.invocation.project.root
        assert worker.rehearsed
        self._stage, self._worker, self._policy, self._root = stage, worker, policy, root
        self._arguments = worker.rehearsed.arguments

    def start(self) -> Start:
        require_redirectable(self._worker, self._policy, self._stage.environment)
        # The name is new each time, so no configuration can add a key or a header to this provider.
        name = f"preflight-{token()}"
        hook = install_hook(self._stage, self._policy.config)
        settings = {**overrides(name, self._policy), **hook.settings}
        variables = {**hidden_tokens(self._stage.environment), **hook.variables}
        self._require_pin(name, Start(self._arguments_with(settings, "-"), variables))
        self._hooks = hooks = Hooks(self._worker, self._policy, self._stage.project)
        self.hooks, self.must_be_killed = hooks.deciding(), hooks.has_managed_closing_hook()
        settings |= hooks.overrides()
        settings[f"model_providers.{name}.name"] = "Preflight"
        settings[f"model_providers.{name}.base_url"] = self._stage.url
        settings[f"model_providers.{name}.stream_idle_timeout_ms"] = _A_DAY_IN_MS
        return Start(self._arguments_with(settings, self._stage.prompt), variables, hidden=[IN_A_TOOL_CALL])

    def begin(self, request: Request) -> None:
        if found := re.search(r"/(\d\S*)", request.headers.get("user-agent", "")):
            self.version = shown(found[1])
            if (0, 0) < tuple(map(int, re.findall(r"\d+", found[1])[:2])) < OLDEST_RELEASE:
                raise self._stage.too_old(f"Preflight needs {'.'.join(map(str, OLDEST_RELEASE))} or later")
        turn = None
        with suppress(ValueError):
            turn = json.loads(request.headers.get("x-codex-turn-metadata", ""))
        if self._policy.has_os_sandbox and dig(turn, str, "sandbox") == "none":
            raise BlockedError(
                Kind.SANDBOX_FAILED,
                f"the launch asks for the sandbox {shown(self._policy.name)}, but Codex runs with none",
                "Look for what overrides it, such as a script around Codex or its managed configuration.",
            )
        # A command that comes before the snapshot is ready goes without the shell's rc file. No model is that quick.
        if takes_snapshot(self._policy.config) and (thread := dig(turn, str, "session_id")):
            snapshots = self._policy.home / "shell_snapshots"
            self._stage.wait_until(lambda: any(snapshots.glob(f"{thread}*.sh")), _SNAPSHOT_SECONDS)

    def run(self, line: str, seconds: float) -> Answer:
        require_hookable_shell()
        return self._execute(line, seconds)

    def hooks_after(self, call: Call) -> Sequence[str]:
        is_edit = "apply_patch <<" in str(call.arguments)
        tools = _EDITING_TOOLS if is_edit else ["view_image" if call.tool == "view_image" else "Bash"]
        return self._hooks.managed_after(tools)

    def read(self, paths: Sequence[Path]) -> Iterator[str | None]:
        """Codex has a tool for images, and reads all else through its shell."""
        for path in paths:
            try:
                yield self._view(path) if path.suffix.lower() in _IMAGES else self._cat(path)
            except BlockedError as error:
                yield str(error.blocker)

    def create(self, path: Path, content: str) -> Answer:
        """Codex takes this command for a call of its editing tool, also with a model that is not offered one."""
        patch = f"*** Begin Patch\n*** Add File: {path}\n+{content}*** End Patch"
        return self._execute(f"apply_patch <<'END'\n{patch}\nEND", PATIENCE_SECONDS)

    def refusal(self, answer: Answer, line: str | None) -> Blocker:
        if line is None:
            return explain_edit(answer, self._policy)
        return explain_command(answer, self._policy, self._stage.state_directory)

    def launch_faults(self) -> Sequence[Blocker]:
        """The rehearsal has a provider of its own and writes no last message, which hides mistakes in both."""
        assert self._worker.rehearsed
        faults = [_output_fault(self._root, name) for _, name in self._worker.rehearsed.left_out]
        return list(filter(None, [*faults, self._provider_fault()]))

    def _provider_fault(self) -> Blocker | None:
        name = dig(self._policy.config, str, "model_provider") or "openai"
        defined = dig(self._policy.config, dict, "model_providers") or {}
        if name in (*_BUILT_IN_PROVIDERS, *defined):
            return None
        return Blocker(
            Kind.BAD_AGENT_CONFIG,
            f"Codex's configuration selects the provider {shown(name)}, but does not define it",
            "Correct `model_provider`, or add it to `model_providers`.",
        )

    def start_failure(self, output: str) -> str:
        errors = [line for line in output.splitlines() if re.match(r"(?i)error\b", line)]
        return errors[0] if errors else Script.start_failure(self, output)

    def is_background_request(self, request: Request) -> bool:
        return "x-openai-subagent" in request.headers

    def _arguments_with(self, settings: Mapping[str, object], prompt: str) -> list[str]:
        ours = [f"--config={key}={_as_toml(value)}" for key, value in settings.items()]
        return [*self._arguments, *ours, "--ephemeral", prompt]

    def _execute(self, line: str, seconds: float) -> Answer:
        """The answer has the last call's header, which says how the command ended, and the output of all calls."""
        call, output = Call("exec_command", {"cmd": line, "yield_time_ms": 1000}), ""
        deadline = time.monotonic() + seconds
        while True:
            (answer,) = self._stage.ask(call)
            header, separator, more = answer.text.partition(OUTPUT)
            output += more
            running = re.search(r"running with session ID (\d+)", header)
            # The relay ends a probe at its own deadline, so only a command that missed the hook gets as far as this.
            if not running or time.monotonic() > deadline:
                return answer.but(text=header + separator + output)
            call = Call("write_stdin", {"session_id": int(running[1]), "chars": "", "yield_time_ms": 30_000})

    def _require_pin(self, provider: str, start: Start) -> None:
        """Start Codex with our provider selected but not defined, and an empty prompt. It must miss that provider."""
        ended = self._stage.consult(start)
        if re.search(rf"provider `?{provider}`? not found", ended.errors):
            return
        if "No prompt provided" in ended.errors:
            raise BlockedError(
                Kind.CANNOT_REHEARSE,
                "something overrides the provider that a rehearsal sets, so it could reach a model",
                f"Look for `model_provider` in Codex's managed configuration. {USE_HELPER}",
            )
        raise self._stage.did_not_start(ended)

    def _view(self, path: Path) -> str | None:
        (answer,) = self._stage.ask(Call("view_image", {"path": str(path)}))
        return None if answer.images else f"Codex said {quoted(answer.text)}"

    def _cat(self, path: Path) -> str | None:
        """The content is counted and not passed on, since Codex cuts a long answer where there is no pipe for it."""
        received = bytearray()
        job = Job(["sh", "-c", f"cat {shlex.quote(str(path))} | wc -c"], self._root, 120)
        self._stage.run(job, received.extend)
        text = plain(received.decode(errors="replace")).strip()
        if complaint := re.search("cat: .*", text):
            return complaint[0][-300:]
        return None if text.split()[-1:] == [str(path.stat().st_size)] else "it got other content"


def _output_fault(root: Path, name: str) -> Blocker | None:
    path = root / name
    if os.path.exists(path):
        is_writable = not path.is_dir() and os.access(path, os.W_OK)
    else:
        is_writable = os.path.isdir(path.parent) and os.access(path.parent, os.W_OK)
    if is_writable:
        return None
    return Blocker(
        Kind.BAD_LAUNCH_COMMAND,
        f"Codex could not write its last message to {shown(name)}",
        f"Create the folder {shown(os.path.dirname(name) or '.')} and make it writable, or correct `-o`.",
    )


def _as_toml(value: object) -> str:
    """All but a table is the same in JSON."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{_as_toml(key)}={_as_toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)


IN_A_TOOL_CALL = "CODEX_THREAD_ID"
"""Codex gives this variable to a tool's shell, and not to that of a hook."""

_SAVED = "PREFLIGHT_SHELL_VARIABLE"

# Every shell under Codex reads this hook. The probe's own starts afresh under the relay, with the variables that the
# real launch would give it. A tool's shell with any other line is ended. That is the one after the snapshot, or else
# the one that Codex starts; a `bash -c` in a profile is neither. The rest read the operator's own file, and then:
#
# - A login shell, such as the one that takes the snapshot, goes on as if there were no hook.
# - The rest pass the hook on. One of them loads the snapshot, which may have a value for our variable, and then starts
#   the probe's shell. The trap saves that value for the probe, and puts ours back.
_HOOK = """\
. {current}
if [ "${{{command}-}}" = "$preflight_line" ]; then
    if {is_login}; then preflight_flags=-lc; else preflight_flags=-c; fi
    exec /usr/bin/env -u {variable} {relay} /usr/bin/env -u {saved} -u PREFLIGHT_HAS_SNAPSHOT {original} \\
        ${{{saved}+"{variable}=${saved}"}} {shell} "$preflight_flags" {enter}"$preflight_line"
fi
if [ -n "${{{in_a_tool_call}-}}" ] && [ -n "${{{command}-}}" ]; then
    case ${{PREFLIGHT_HAS_SNAPSHOT-no}}:${command} in
    yes:*) {refusing} ;;
    */shell_snapshots/"${in_a_tool_call}"*) ;;
    *) if {is_started_by_codex}; then {refusing}; fi ;;
    esac
fi
{restore}
if [ -r {own_hook} ]; then . {own_hook}; fi
{is_login} || export {variable}={ours}
case ${{{command}-}} in */shell_snapshots/*) export PREFLIGHT_HAS_SNAPSHOT=yes; trap {keep_ours} DEBUG ;; esac
"""


class _Shell(Record):
    variable: str
    """The variable that leads the shell to a hook."""
    command: str
    """The variable that holds its command."""
    is_login: str
    own_hook: str
    """The file that it would read in the place of ours."""
    runs_relay: str


_SHELLS = {
    # Another shell between the two would drop the functions that bash exports.
    "bash": _Shell("BASH_ENV", "BASH_EXECUTION_STRING", "shopt -q login_shell", '"${BASH_ENV-}"', '"$BASH" --norc'),
    "zsh": _Shell("ZDOTDIR", "ZSH_EXECUTION_STRING", "[[ -o login ]]", '"${ZDOTDIR-$HOME}/.zshenv"', "/bin/sh"),
}


class Hook(Record):
    """What makes Codex's shell read the hook."""

    settings: Mapping[str, object] = {}
    variables: Mapping[str, str | None] = {}


def require_hookable_shell() -> None:
    if os.path.basename(shell := login_shell()) not in _SHELLS:
        raise BlockedError(
            Kind.CANNOT_PROBE,
            f"Codex runs commands in {shown(shell)}, your login shell, which reads no start-up hook",
            f"A rehearsal needs one. Make bash or zsh your login shell, as with `chsh -s /bin/bash`. {USE_HELPER}",
        )


def install_hook(stage: Session, config: Mapping[str, Any]) -> Hook:
    program, path = login_shell(), stage.folder / ".zshenv"
    shell = _SHELLS.get(os.path.basename(program))
    if not shell:
        return Hook()
    # Below level 2, bash takes the sandbox for a remote login, and reads ~/.bashrc in place of BASH_ENV.
    # It expands that variable's value, so a `$` or a backquote in the path is escaped.
    for_bash = {"BASH_ENV": re.sub(r"[$`\\]", r"\\\g<0>", str(path)), "SHLVL": "1"}
    ours = for_bash if shell.variable in for_bash else {"ZDOTDIR": str(path.parent)}
    policy = dig(config, dict, "shell_environment_policy") or {}
    original = {name: _in_real_launch(name, policy, stage.environment) for name in ours}
    unset = [word for name, value in original.items() if value is None for word in ("-u", name)]
    assigned = [f"{name}={value}" for name, value in original.items() if value is not None]
    variable, value, own_value = shell.variable, shlex.quote(ours[shell.variable]), original[shell.variable]
    save = f'[ "${{{variable}-}}" = {value} ] || export {_SAVED}="${{{variable}-}}" {variable}={value}'
    script = _HOOK.format(
        current=shlex.quote(str(stage.relay.current)),
        command=shell.command,
        is_login=shell.is_login,
        variable=variable,
        relay=f"{shell.runs_relay} {shlex.quote(str(stage.relay.program))}",
        saved=_SAVED,
        original=shlex.join([*unset, *assigned]),
        shell=shlex.quote(program),
        enter=shlex.quote(stage.relay.entering),
        in_a_tool_call=IN_A_TOOL_CALL,
        is_started_by_codex="true" if config.get("allow_login_shell") is False else shell.is_login,
        refusing=stage.relay.refusing(f'"${shell.command}"'),
        restore=f"unset {variable}" if own_value is None else f"export {variable}={shlex.quote(own_value)}",
        own_hook=shell.own_hook,
        ours=value,
        keep_ours=shlex.quote(save),
    )
    write_atomically(path, os.fsencode(script))
    # Codex leaves out of the snapshot whatever its policy sets, so our variable is inherited where it can be.
    is_inherited = _is_inherited(variable, policy) and not dig(policy, str, "set", variable)
    variables = {variable: ours.pop(variable)} if is_inherited else {}
    settings: dict[str, object] = {f"shell_environment_policy.set.{name}": value for name, value in ours.items()}
    if only := dig(policy, list, "include_only"):
        settings["shell_environment_policy.include_only"] = [*only, *ours]
    return Hook(settings, {**variables, IN_A_TOOL_CALL: None})


def _in_real_launch(name: str, policy: Mapping[str, Any], environment: Mapping[str, str]) -> str | None:
    """What Codex's environment policy would make of one of the variables that the hook takes over."""
    if not _is_included(name, policy):
        return None
    return dig(policy, str, "set", name) or (environment.get(name) if _is_inherited(name, policy) else None)


def _is_inherited(name: str, policy: Mapping[str, Any]) -> bool:
    is_excluded = _matches(name, dig(policy, list, "exclude") or ())
    return policy.get("inherit", "all") == "all" and not is_excluded and _is_included(name, policy)


def _is_included(name: str, policy: Mapping[str, Any]) -> bool:
    return _matches(name, dig(policy, list, "include_only") or ["*"])


def _matches(name: str, patterns: Iterable[object]) -> bool:
    return any(fnmatchcase(name, str(pattern).upper()) for pattern in patterns)


SCRIPT = CodexScript
