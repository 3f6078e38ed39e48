"""Switching off those of Codex's hooks that can't change the verdict.

Codex knows each hook by a key, `FILE:event:GROUP:INDEX`, under which `hooks.state` can disable it for one run.
"""

import json
import os
import re
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from preflight_tui.agents.codex.policy import SYSTEM, Policy
from preflight_tui.agents.configuration import read_layer
from preflight_tui.agents.rehearsal.hooks import Hook
from preflight_tui.agents.worker import Worker
from preflight_tui.common.blockers import BlockedError
from preflight_tui.common.nested import dig, merged
from preflight_tui.workspace.project import Project

_DECIDING = ("session_start", "user_prompt_submit", "pre_model_request", "pre_tool_use", "permission_request")
_FLAGS = "/<session-flags>/config.toml"
"""What stands for the file in the key of a hook from `-c`."""


class Hooks:
    def __init__(self, worker: Worker, policy: Policy, project: Project) -> None:
        self._state = dig(policy.config, dict, "hooks", "state") or {}
        self._are_all_trusted = worker.has("--dangerously-bypass-hook-trust")
        files = [*policy.hook_files, *(path for path in policy.files if path.suffix == ".toml")]
        top, main = project.repository.top, project.repository.main_checkout
        if main:  # a worktree may take its hooks from there
            files += [main / path.relative_to(top) for path in files if path.is_relative_to(top)]
        self._own: dict[str, Hook] = {}
        self._managed: list[Hook] = []
        """These can't be disabled."""
        for path in files:
            content = _read(path)
            if path.is_relative_to(SYSTEM):
                self._managed += dict(_hooks_in(content, str(path))).values()
            else:
                for spelling in (str(path), os.path.realpath(path), f"{path.parent.resolve()}/{path.name}"):
                    self._own.update(_hooks_in(content, spelling))
        if any(value.startswith("hooks") for value in worker.values("--config")):
            self._own.update(_hooks_in(policy.config, _FLAGS))

    def overrides(self) -> dict[str, object]:
        keys = [key for key in (*self._own, *self._state) if not _is_deciding(key)]
        if not keys:
            return {}
        return {"hooks.state": merged([self._state, {key: {"enabled": False} for key in keys}])}

    def deciding(self) -> list[str]:
        """The names of the hooks that will run."""
        own = [hook for key, hook in self._own.items() if _is_deciding(key) and self._is_on(key)]
        managed = [hook for hook in self._managed if _key_of(hook.event) in _DECIDING]
        return list(dict.fromkeys(hook.name for hook in (*own, *managed)))

    def has_managed_closing_hook(self) -> bool:
        return any(_key_of(hook.event) not in _DECIDING for hook in self._managed)

    def managed_after(self, tools: Sequence[str]) -> list[str]:
        late = (hook for hook in self._managed if hook.event in ("PostToolUse", "PostModelRequest"))
        return [hook.name for hook in late if hook.matches(tools)]

    def _is_on(self, key: str) -> bool:
        has_hash = bool(dig(self._state, str, key, "trusted_hash"))
        return (self._are_all_trusted or has_hash) and dig(self._state, bool, key, "enabled") is not False


def _hooks_in(content: object, file: str) -> Iterator[tuple[str, Hook]]:
    events = dig(content, dict, "hooks") or {}
    for event in events:
        for number, group in enumerate(dig(events, list, event) or ()):
            for index, hook in enumerate(dig(group, list, "hooks") or ()):
                key = f"{file}:{_key_of(event)}:{number}:{index}"
                yield key, Hook(event, dig(hook, str, "command") or file, dig(group, str, "matcher") or "")


def _key_of(event: str) -> str:
    return re.sub(r"(?<=.)([A-Z])", r"_\1", event).lower()


def _is_deciding(key: str) -> bool:
    return any(f":{event}:" in key for event in _DECIDING)


def _read(path: Path) -> object:
    with suppress(BlockedError):  # Codex passes over a file of hooks that it can't read.
        return read_layer(path, tomllib.loads if path.suffix == ".toml" else json.loads)
    return None
