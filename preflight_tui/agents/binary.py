"""An agent's executable, and the real binary behind it."""

import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from preflight_tui.agents.base import agent_of_package, load_agent
from preflight_tui.agents.worker import Worker
from preflight_tui.agents.wrappers import unwrap
from preflight_tui.common.blockers import BlockedError, Kind
from preflight_tui.common.nested import dig
from preflight_tui.common.text import shown
from preflight_tui.manifest.settings import AGENTS
from preflight_tui.workspace.environment import resolve

_NODES = ("node", "nodejs", "bun")
_VERSION_MANAGERS = ("asdf", "nodenv")
_MAYBE_A_PATH = r""""([^"\n]*)"|'([^'\n]*)'|([^\s"'=;]+)"""
"""In a script of any language."""


def installed_agents() -> list[str]:
    return [name for name in AGENTS if shutil.which(name)]


def locate(worker: Worker, root: Path, environment: Mapping[str, str]) -> str:
    """The program that the launch starts, which may be a wrapper."""
    return locate_program(worker.executable, worker, root, environment)


def locate_program(program: str, worker: Worker, folder: Path, environment: Mapping[str, str]) -> str:
    if found := resolve(program, folder, environment):
        return found
    raise BlockedError(
        Kind.AGENT_NOT_FOUND,
        f"the {worker.role} worker's program {shown(program)} was not found",
        "Install it or put it on PATH. Where no agent is installed, run `preflight check --execution runner`.",
    )


def own_program(words: Sequence[str], provider: str) -> int:
    """How many of a command's first words are the agent's own program. It is 0 if they could be anybody's script.

    The first word is a path. Only the agent's own program is trusted to do as its arguments say.
    """
    name, npx_words = os.path.basename(words[0]), unwrap(words).program
    if len(npx_words) > 1:
        return len(npx_words) if agent_of_package(npx_words[-1]) == provider else 0
    if name in _VERSION_MANAGERS:
        return 3 if list(words[1:3]) == ["exec", provider] else 0
    if name in _NODES:
        return 2 if words[1:] and _is_in_package(words[1], provider) else 0
    if interpreter_of(words[0]):
        return int(_is_in_package(words[0], provider))
    # The other names are those of a download, of Nix and of a native installer.
    names = rf"/(?:{provider}(?:\.exe|-(?:x86_64|aarch64|linux|darwin)[^/]*|/versions/[^/]+)?|\.{provider}-wrapped)$"
    return int(name == provider or bool(re.search(names, os.path.realpath(words[0]))))


def own_program_behind(worker: Worker, root: Path, environment: Mapping[str, str], native: Sequence[str]) -> str:
    """The agent's own program, found without running a script that leads to it."""
    named = resolve(worker.agent_words[0], root, environment)
    for path in (*filter(None, [named]), *binaries(worker, root, environment, native)):
        if own_program([path], worker.provider):
            return path
    raise BlockedError(
        Kind.AGENT_NOT_FOUND,
        f"the {worker.role} worker's {shown(worker.executable)} does not show where {worker.provider} itself is",
        f"Put the real {worker.provider} on PATH.",
    )


def agent_named(words: Sequence[str]) -> str | None:
    """The word by which a running process's command line names an agent, if it does."""
    is_node = len(words) > 1 and os.path.basename(words[0]) in _NODES
    return next((word for word in (words[1:2] if is_node else words[:1]) if Path(word).stem in AGENTS), None)


def interpreter_of(path: str) -> list[str]:
    """The words of a script's `#!` line."""
    with suppress(OSError), open(path, "rb") as file:
        if file.read(2) == b"#!":
            return os.fsdecode(file.readline(512)).split()
    return []


def _is_in_package(script: str, provider: str) -> bool:
    """Whether this is a Node script that lies in the agent's npm package."""
    manifests = (folder / "package.json" for folder in Path(script).resolve().parents[:3])
    for path in filter(os.path.isfile, manifests):
        with suppress(OSError, ValueError):
            if dig(json.loads(path.read_bytes()), str, "name") == load_agent(provider).package:
                return True
    return False


def binaries(worker: Worker, root: Path, environment: Mapping[str, str], native: Sequence[str]) -> list[str]:
    """The executable and, while that is a script, each program that it may hand over to.

    `native` has patterns for where the agent's package keeps its binary, seen from a folder above the script.
    """
    found: list[str] = []
    programs = [worker.executable, worker.agent_words[0]]
    if len(worker.agent_words) > 1:  # npx prefers the project's own install, and then one on PATH
        programs += [f"node_modules/.bin/{worker.provider}", worker.provider]
    pending = [path for program in programs if (path := resolve(program, root, environment))]
    while pending:
        path = pending.pop()
        if path not in found and os.path.isfile(path):
            found.append(path)
            pending += _behind(Path(path).resolve(), worker.provider, environment, native)
    return sorted(found)


def _behind(script: Path, name: str, environment: Mapping[str, str], native: Sequence[str]) -> Iterator[str]:
    if not os.access(script, os.R_OK):
        return
    with script.open("rb") as file:
        text = os.fsdecode(file.read(1 << 16)) if file.read(2) == b"#!" else ""
    if not text:
        return
    for folder in script.parents[:3] if "node_modules" in script.parts else ():
        yield from (str(path) for pattern in native for path in folder.glob(pattern))
    if "node" not in text.partition("\n")[0]:
        yield from (f"{folder}/{name}" for folder in os.get_exec_path(environment))
        expanded = os.path.expandvars(text.replace("$basedir", str(script.parent)))
        words = map("".join, re.findall(_MAYBE_A_PATH, expanded))
        paths = (os.path.expanduser(word) for word in words if name in os.path.basename(word))
        yield from (path for path in paths if os.path.isabs(path) and os.access(path, os.X_OK))
