"""OpenCode's catalogue of providers, which says from which variables each takes its key.

OpenCode keeps a copy in its cache, and has one built in for until it has fetched that. Neither takes a process to read.
"""

import mmap
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from preflight_tui.agents.base import Invocation
from preflight_tui.agents.binary import binaries
from preflight_tui.agents.credentials import AWS, GOOGLE, is_in_repository
from preflight_tui.common.files import digest, write_atomically

NATIVE = ("opencode-*/bin/opencode", "node_modules/opencode-*/bin/opencode", ".opencode")
"""Where its npm package keeps the binary."""
_BUILT_IN_ENTRY = rb'\{id:"([\w.-]+)",env:\[([\w",]*)\]'
_LEFT_OUT = {
    "amazon-bedrock": AWS,
    "cloudflare-ai-gateway": ("CF_AIG_TOKEN",),
    "google-vertex": GOOGLE,
    "google-vertex-anthropic": GOOGLE,
}
"""What these providers read as well, though the catalogue does not list it."""


class _Entry(msgspec.Struct):
    env: list[str] = []


class Catalogue:
    def __init__(self, invocation: Invocation, environment: Mapping[str, str]) -> None:
        self._invocation, self._environment = invocation, environment
        self._entries: dict[str, _Entry] = {}
        self.is_in_repository = False
        """Whether the only copy is one that the agent could have changed."""
        for path, entries in self._copies():
            if entries:
                self._entries, self.is_in_repository = entries, is_in_repository(invocation.project, path)
                if not self.is_in_repository:
                    break

    def variables(self, provider: str) -> list[str]:
        entry = self._entries.get(provider)
        return [*(entry.env if entry else [usual_key(provider)]), *_LEFT_OUT.get(provider, ())]

    def _copies(self) -> Iterator[tuple[Path, dict[str, _Entry]]]:
        environment, root = self._environment, self._invocation.project.root
        cache = environment.get("XDG_CACHE_HOME") or f"{environment.get('HOME', Path.home())}/.cache"
        fetched = root / (environment.get("OPENCODE_MODELS_PATH") or f"{cache}/opencode/models.json")
        yield fetched, _read(fetched) or {}
        for program in map(Path, binaries(self._invocation.worker, root, environment, NATIVE)):
            with suppress(OSError, ValueError):
                yield program, self._built_in(program)

    def _built_in(self, program: Path) -> dict[str, _Entry]:
        """The binary is large, so what was found in it is remembered."""
        status = program.stat()
        identity = digest([status.st_ino, status.st_size, status.st_mtime_ns])
        memo = self._invocation.state_folder / "catalogues" / f"{identity}.json"
        if (entries := _read(memo)) is not None:
            return entries
        with program.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            found = re.findall(_BUILT_IN_ENTRY, content)
        entries = {name.decode(): _Entry(re.findall(r"\w+", names.decode())) for name, names in found}
        with suppress(OSError):
            if os.path.isdir(self._invocation.state_folder):
                write_atomically(memo, msgspec.json.encode(entries))
        return entries


def usual_key(provider: str) -> str:
    return re.sub(r"\W", "_", provider).upper() + "_API_KEY"


def _read(path: Path) -> dict[str, _Entry] | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=dict[str, _Entry]) if path.is_file() else None
    except (OSError, ValueError):
        return None
