"""Rehearsing `opencode run`, which is also the twin of an interactive start."""

import json
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from preflight_tui.agents.opencode.advice import BINARY_FAULT, BY_RULE, IS_BINARY, refused, text_fault
from preflight_tui.agents.opencode.config import OpenCodeConfig, servers_in
from preflight_tui.agents.opencode.login import Logins
from preflight_tui.agents.opencode.redirect import Plugins, Redirect, Server, serving
from preflight_tui.agents.opencode.rules import Policy
from preflight_tui.agents.rehearsal.conversation import PROMPT
from preflight_tui.agents.rehearsal.program import Start
from preflight_tui.agents.rehearsal.script import Script
from preflight_tui.agents.rehearsal.session import Session
from preflight_tui.agents.rehearsal.wires import Answer, Chat, Request, ToolCall
from preflight_tui.agents.worker import Worker
from preflight_tui.common.blockers import BlockedError, Blocker, Kind
from preflight_tui.common.nested import dig
from preflight_tui.common.record import Record
from preflight_tui.common.shell import commands_in
from preflight_tui.common.text import listed, quoted, shown
from preflight_tui.workspace.environment import resolve

_READS_AT_ONCE = 25
_LONGEST_SECONDS = 2e6
"""A timer in JavaScript holds no more."""
_OTHER_LANGUAGES = ("pwsh", "powershell", "csh", "tcsh", "xonsh", "elvish")
_FOR_A_PERSON = ("question", "plan_enter", "plan_exit")
"""The tools that `run` denies in every session that it starts."""
_TWIN_LACKS = "the tools that put questions to you, or flags that only `opencode run` takes"


class OpenCodeScript(Script):
    wire = Chat()
    harmless_line = "# preflight"
    """It has no command in it, so no rule applies."""
    survey: "Survey"
    _tools: Sequence[str]

    def __init__(self, session: Session, config: OpenCodeConfig) -> None:
        super().__init__(session)
        worker = config.worker
        self._worker, self._config, self._project = worker, config, config.project
        self._arguments = worker.rehearsal.arguments
        self._asks_allowed = worker.has("--auto")
        self.is_pure = worker.has("--pure") or session.environment.get("OPENCODE_PURE", "").lower() in ("1", "true")
        self._has_run = "run" in self._arguments
        self._shown_once = worker.rehearsal.left_out_arguments if self._has_run else []
        self.twin_lacks = _TWIN_LACKS if not self._has_run or worker.has("--interactive") else ""

    def start(self) -> Start:
        session, logins = self.session, Logins(self.session.environment)
        kept = self._kept_by_session(logins)
        logins.require_no_remote_configuration()
        plugins = Plugins(session.folder, self._config, is_pure=self.is_pure)
        hidden, redirect = (
            logins.hide(session.folder / "data"),
            Redirect(session, plugins.added_to(self._config.inline)),
        )
        with serving(session, hidden | redirect.dormant(), is_pure=self._worker.has("--pure")) as server:
            self.session.version = shown(server.get("/global/health")["version"])
            self.survey = _survey(server, self._worker, kept, self._project.root, session.environment, logins.kinds())
            self._require_workable_policy()
            self.hooks, unfiltered = plugins.judge(server.get("/config"))
            session.require_accepted(unfiltered)
            redirect.require_in_force(server)
        model = self.survey.model.id
        # With a title, OpenCode asks no model for one.
        ours = [f"--model={redirect.provider}/{model}", "--title=Preflight", "--", PROMPT]
        arguments = [*([] if self._has_run else ["run"]), *self._arguments, *self._shown_once]
        if "--agent" in kept:
            arguments.append(f"--agent={kept['--agent']}")
        return Start([*arguments, *ours], hidden | redirect.active(model, self.survey.shell))

    def begin(self, request: Request) -> None:
        self._tools = self.wire.tools(request)

    def run_line(self, line: str, seconds: float) -> Answer:
        """Each call has a turn of its own, and OpenCode looks for a `doom_loop` only within one turn."""
        if self._ends_at_a_question and "bash" in self._tools:
            self.survey.policy.require_no_question_about_folders()
        if (shell := os.path.basename(self.survey.shell)) in _OTHER_LANGUAGES:
            raise BlockedError(
                Kind.CANNOT_PROBE,
                f"OpenCode would run commands in {shell}, and a rehearsal needs a POSIX shell",
                'Put {"shell": "bash"} in opencode.json.',
                "opencode.json",
            )
        timeout = math.ceil(min(seconds, _LONGEST_SECONDS) * 1000)
        (answer,) = self.ask(ToolCall("bash", {"command": line, "timeout": timeout}))
        return answer

    def read(self, paths: Sequence[Path]) -> Iterator[str | None]:
        for first in range(0, len(paths), _READS_AT_ONCE):
            batch = paths[first : first + _READS_AT_ONCE]
            faults = dict(self._read_together(batch))
            yield from (faults[path] for path in batch)

    def create(self, path: Path, content: str) -> Answer:
        call = ToolCall("write", {"filePath": str(path), "content": content})
        if "apply_patch" in self._tools:
            call = ToolCall(
                "apply_patch", {"patchText": f"*** Begin Patch\n*** Add File: {path}\n+{content}*** End Patch"}
            )
        (answer,) = self.ask(call)
        return answer

    def refused_edit(self, answer: Answer, path: Path) -> Blocker:
        return self._refusal_of_file(answer, "edit", path)

    def refused_command(self, answer: Answer, line: str) -> Blocker:
        blocker = refused(answer, self.survey.policy, "bash", commands_in(line), asks_allowed=self._asks_allowed)
        return blocker.but(reason=f"OpenCode did not run it: {blocker.reason}")

    def is_question(self, answer: Answer) -> bool:
        return "The user rejected permission" in answer.text

    def launch_faults(self) -> Sequence[Blocker]:
        session = self._worker.last("--session")
        if not session or Logins(self.session.environment).session(session, self._project.root):
            return self.survey.faults
        recovery = "Give `--session` one that `opencode session list` shows."
        return [
            *self.survey.faults,
            Blocker(Kind.BAD_LAUNCH_COMMAND, f"OpenCode has no session {shown(session)}", recovery),
        ]

    @property
    def _ends_at_a_question(self) -> bool:
        """An interactive start waits for the answer, so there only a question about a probe counts."""
        return not self._asks_allowed and not self.twin_lacks

    def _kept_by_session(self, logins: Logins) -> dict[str, str]:
        """The flags that make a fresh session like the continued one. Only an interactive start keeps its agent."""
        worker, root = self._worker, self._project.root
        stored = logins.session(worker.last("--session"), root) if worker.has("--continue", "--session") else None
        if not stored:
            return {}
        if Path(stored["directory"]).resolve() != root:
            raise BlockedError(
                Kind.CANNOT_REHEARSE,
                f"the session to continue belongs to {shown(stored['directory'])}, not to this project",
                "Use `preflight -C` in that folder, or launch a fresh session.",
            )
        if any(rule["permission"] not in _FOR_A_PERSON for rule in json.loads(stored.get("permission") or "[]")):
            raise BlockedError(
                Kind.CANNOT_REHEARSE,
                "the session to continue has permission rules of its own, which a rehearsal can't take on",
                "Launch a fresh session.",
            )
        kept = {}
        if model := json.loads(stored.get("model") or "null"):
            kept["--model"] = f"{model['providerID']}/{model['id']}"
        if self.twin_lacks and stored.get("agent"):
            kept["--agent"] = stored["agent"]
        return {flag: value for flag, value in kept.items() if not worker.has(flag)}

    def _require_workable_policy(self) -> None:
        policy = self.survey.policy
        if self._ends_at_a_question:
            policy.require_no_broad_question()
            self.warnings = policy.warnings()
        if not any(policy.tools.get(tool) for tool in ("bash", "read", "edit", "apply_patch")):
            policy.require("bash", "*", asks_allowed=self._asks_allowed)

    def _read_together(self, paths: Iterable[Path]) -> Iterator[tuple[Path, str | None]]:
        """Each turn fetches the next page of every file that has one."""
        offsets = dict.fromkeys(paths, 1)
        lines: dict[Path, list[str]] = {path: [] for path in offsets}
        while offsets:
            asked, offsets = offsets, {}
            calls = [ToolCall("read", {"filePath": str(path), "offset": offset}) for path, offset in asked.items()]
            for path, answer in zip(asked, self.ask(*calls), strict=True):
                if not (page := _numbered_lines(answer.text)):
                    yield path, self._fault_without_text(path, answer)
                    continue
                lines[path] += page[0]
                if page[1] and page[1] > asked[path]:
                    offsets[path] = page[1]
                else:
                    yield path, text_fault(path.read_bytes(), "\n".join(lines[path]))

    def _fault_without_text(self, path: Path, answer: Answer) -> str | None:
        if attached := re.fullmatch(r"(Image|PDF) read successfully", answer.text):
            if (kind := attached[1].lower()) not in self.survey.model.cannot_see:
                return None
            return (
                f"OpenCode would withhold it, since the model takes no {kind} input. Choose another model or, "
                f'if this one does, add "{kind}" to its `modalities.input` in opencode.json.'
            )
        if IS_BINARY in answer.text:
            return BINARY_FAULT
        if not re.search(BY_RULE, answer.text):
            return f"OpenCode said {quoted(answer.text)}"
        blocker = self._refusal_of_file(answer, "read", path)
        return str(blocker)

    def _refusal_of_file(self, answer: Answer, permission: str, path: Path) -> Blocker:
        name = os.path.relpath(path, self._project.repository.top)
        return refused(answer, self.survey.policy, permission, [name], asks_allowed=self._asks_allowed)


def _numbered_lines(answer: str) -> tuple[list[str], int | None] | None:
    """The lines in the tool's answer, and the offset of the next page if there is one. None if it has no text."""
    page = re.search(r"^<content>\n((?:\d+: .*\n)*)\n+\((.*)\)\n</content>", answer, re.MULTILINE)
    if not page:
        return None
    following = re.search(r"offset=(\d+)", page[2])
    return re.findall(r"\d+: (.*)\n", page[1]), int(following[1]) if following else None


# What OpenCode's server reports about the real launch


_WITH_AMBIENT_CREDENTIALS = ("amazon-bedrock", "google-vertex", "google-vertex-anthropic")
"""Their cloud's library also looks in its own files, and asks the machine that it runs on."""


class Model(Record):
    provider: str
    id: str
    cannot_see: tuple[str, ...] = ()
    """The kinds of attachment that OpenCode would withhold from it, such as `image`."""
    fault: Blocker | None = None


class Survey(Record):
    policy: Policy
    model: Model
    shell: str
    faults: Sequence[Blocker]
    """What is wrong with the real launch, although a rehearsal can go on."""


def _survey(
    server: Server,
    worker: Worker,
    kept: Mapping[str, str],
    root: Path,
    environment: Mapping[str, str],
    logins: Mapping[str, str | None],
) -> Survey:
    """`kept` has the flags that stand for what a continued session keeps."""
    config = server.get("/config")
    agent, agent_fault = _agent(server.get("/agent"), worker.last("--agent") or kept.get("--agent"))
    own_model = agent.get("model") and f"{agent['model']['providerID']}/{agent['model']['modelID']}"
    wanted = worker.last("--model") or own_model or kept.get("--model") or config.get("model")
    model = _find_model(server, config, wanted, environment, logins)
    listing = server.get("/experimental/tool", provider=model.provider, model=model.id)
    tools = {tool["id"]: tool["description"] for tool in listing}
    policy = Policy.from_data({"name": agent["name"], "permission": agent["permission"], "tools": {}})
    return Survey(
        policy=policy.with_tools(tools).but(servers=servers_in(config)),
        model=model,
        shell=_shell(tools.get("bash", ""), dig(config, str, "shell"), root, environment),
        faults=[fault for fault in (agent_fault, model.fault) if fault],
    )


def _agent(agents: Sequence[Mapping[str, Any]], name: str | None) -> tuple[Mapping[str, Any], Blocker | None]:
    """OpenCode lists its default agent first, and falls back to that one."""
    primary = [agent for agent in agents if agent["mode"] != "subagent"]
    if named := [agent for agent in primary if agent["name"] == name]:
        return named[0], None
    default, *_ = (agent for agent in primary if not agent.get("hidden"))
    if not name:
        return default, None
    return default, Blocker(
        Kind.BAD_LAUNCH_COMMAND,
        f"OpenCode has no primary agent {shown(name)}, so it would launch {shown(default['name'])} instead",
        "Give `--agent` a primary agent that `opencode agent list` shows.",
    )


def _shell(description: str, setting: str | None, root: Path, environment: Mapping[str, str]) -> str:
    """The shell tool's description names the shell that OpenCode chose. It passes over some, such as fish."""
    asked = resolve(setting or environment.get("SHELL") or "bash", root, environment)
    chosen = re.search(r"\bShell: (.+)", description)
    if asked and (not chosen or os.path.basename(asked).lower() == chosen[1]):
        return asked
    return resolve(chosen[1] if chosen else "bash", root, environment) or "/bin/sh"


def _find_model(
    server: Server,
    config: Mapping[str, Any],
    name: str | None,
    environment: Mapping[str, str],
    logins: Mapping[str, str | None],
) -> Model:
    """`name` is the model that the launch, its agent or the configuration names."""
    listing = server.get("/config/providers")
    usable = {provider["id"]: provider for provider in listing["providers"]}
    name = name or next(_defaults(server, config, usable, listing["default"]), None)
    if not name:
        fault = Blocker(Kind.UNKNOWN_MODEL, "OpenCode would find no model", "Launch with `--model PROVIDER/MODEL`.")
        return Model("none", "none", fault=fault)
    provider_id, _, model_id = name.partition("/")
    model = Model(provider_id, model_id or "none")
    if not (provider := usable.get(provider_id)):
        known = next((each for each in server.get("/provider")["all"] if each["id"] == provider_id), None)
        return model.but(fault=_no_credential(known) if known and known["env"] else _unknown(name))
    if not (entry := provider["models"].get(model_id)):
        return model.but(fault=_unknown(name))
    # Only a plugin can turn an OAuth login into a key.
    has_login = provider_id in logins and (
        logins[provider_id] != "oauth" or provider_id in server.get("/provider/auth")
    )
    has_key = has_login or any(environment.get(variable) for variable in provider["env"])
    if not has_key and _needs_key(provider, entry, dig(config, dict, "provider", provider_id) or {}):
        model = model.but(fault=_no_credential(provider))
    return model.but(cannot_see=tuple(kind for kind, is_on in entry["capabilities"]["input"].items() if not is_on))


def _defaults(
    server: Server, config: Mapping[str, Any], usable: Mapping[str, Any], best: Mapping[str, str]
) -> Iterator[str]:
    """OpenCode takes the model that was last chosen in its terminal interface, or else its first provider's best."""
    recent: list[Any] = []
    with suppress(OSError, ValueError):
        recent = dig(json.loads(Path(server.get("/path")["state"], "model.json").read_bytes()), list, "recent") or []
    for each in recent:
        provider, model = dig(each, str, "providerID") or "", dig(each, str, "modelID") or ""
        if dig(usable, dict, provider, "models", model):
            yield f"{provider}/{model}"
    configured = config.get("provider") or usable
    yield from (f"{provider}/{best[provider]}" for provider in usable if provider in configured)


def _needs_key(provider: Mapping[str, Any], model: Mapping[str, Any], configured: Mapping[str, Any]) -> bool:
    """OpenCode lists each provider that the configuration mentions, with or without a key."""
    key = dig(provider, str, "options", "apiKey")
    if key or provider["id"] in _WITH_AMBIENT_CREDENTIALS:
        return False
    if key == "" or configured.get("env"):  # An `{env:NAME}` that is not set leaves an empty key.
        return True
    is_local = urlsplit(dig(model, str, "api", "url") or "").hostname in ("localhost", "127.0.0.1")
    return bool(provider["env"]) and not is_local


def _no_credential(provider: Mapping[str, Any]) -> Blocker:
    name = shown(provider["id"])
    variables = listed(provider["env"]) if provider["env"] else f"the variable in provider.{name}.options.apiKey"
    return Blocker(
        Kind.NO_CREDENTIAL,
        f"OpenCode would find no credential for its provider {name}",
        f"Run `opencode auth login`, or export {variables} where you run Preflight.",
    )


def _unknown(name: str) -> Blocker:
    return Blocker(
        Kind.UNKNOWN_MODEL,
        f"OpenCode does not know the model {shown(name)}, or its provider is turned off",
        "Choose one that `opencode models` lists. If only your login makes it known, "
        "name it under provider.PROVIDER.models in opencode.json too.",
    )
