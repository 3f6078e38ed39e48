"""A provider's executable, and the real binary behind it."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from preflight_tui.common.errors import BlockedError
from preflight_tui.common.text import shown
from preflight_tui.providers.worker import Worker
from preflight_tui.workspace.programs import resolve

_WORD = r""""([^"\n]*)"|'([^'\n]*)'|([^\s"'=;]+)"""


def locate(worker: Worker, root: Path, environment: Mapping[str, str]) -> str:
    """The program that the launch starts, which may be a wrapper."""
    return _located(worker.executable, worker, root, environment)


def locate_agent(worker: Worker, root: Path, environment: Mapping[str, str]) -> str:
    return _located(worker.agent_words[0], worker, root, environment)


def _located(program: str, worker: Worker, root: Path, environment: Mapping[str, str]) -> str:
    if found := resolve(program, root, environment):
        return found
    raise BlockedError(
        f"the {worker.role} worker's program {shown(program)} was not found",
        "Install it or put it on PATH. Where no agent is installed, run `preflight check --execution runner`.",
    )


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
        words = (quoted or single or bare for quoted, single, bare in re.findall(_WORD, expanded))
        paths = (os.path.expanduser(word) for word in words if name in os.path.basename(word))
        yield from (path for path in paths if os.path.isabs(path) and os.access(path, os.X_OK))
