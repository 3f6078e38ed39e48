"""Making a virtual environment the source copy's own. Files are replaced, since a write would follow a symlink."""

import json
import os
import re
import shlex
import stat
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import unquote

from preflight_tui.common.files import write_atomically
from preflight_tui.toolchains.python.interpreter import site_folders

_POINTERS = ("*.pth", "*.egg-link", "*editable*.py")
"""The files in `site-packages` through which an editable install finds its source."""
_LONGEST_SHEBANG = 127
_LARGEST_SCRIPT = 1 << 20


class Move:
    """Replaces the folders that a text names with others."""

    def __init__(self, places: Mapping[Path, Path]) -> None:
        # The copy lies inside the workspace, so a path that is in it already must be matched, and kept.
        pairs = {new: new for new in places.values()} | dict(places)
        self._places = {os.fsencode(old): os.fsencode(new) for old, new in pairs.items()}
        longest_first = b"|".join(map(re.escape, sorted(self._places, key=len, reverse=True)))
        self._pattern = re.compile(rb"(?<![\w.-])(?:%b)(?=[/'\":\r\n]|\Z)" % longest_first)

    def text(self, content: bytes) -> bytes:
        return self._pattern.sub(lambda match: self._places[match[0]], content)

    def script(self, content: bytes) -> bytes:
        """The kernel cuts a long first line short and splits it at a space, so then a shell starts the interpreter."""
        moved = self.text(content)
        line, _, body = moved.partition(b"\n")
        shebang = re.fullmatch(rb"#!(/.*/(?:python|pypy)[\w.]*)( -.*)?", line)
        if moved == content or not shebang or (len(line) <= _LONGEST_SHEBANG and b" " not in shebang[1]):
            return moved
        command = os.fsencode(shlex.quote(os.fsdecode(shebang[1]))) + (shebang[2] or b"")
        return b"#!/bin/sh\n'''exec' %b \"$0\" \"$@\"\n' '''\n%b" % (command, body)

    def direct_url(self, content: bytes) -> bytes:
        try:
            record = json.loads(content)
            path = os.fsencode(unquote(record["url"].removeprefix("file://")))
        except (ValueError, LookupError, TypeError, AttributeError):
            return content
        if not path.startswith(b"/") or (moved := self.text(path)) == path:
            return content
        return json.dumps(record | {"url": Path(os.fsdecode(moved)).as_uri()}).encode()


def relocate(venv: Path, move: Move) -> None:
    """Point the scripts and editable installs of an environment that was copied at the copy."""
    changes = dict.fromkeys(filter(_is_script, venv.glob("bin/*")), move.script)
    for site in site_folders(venv):
        changes |= {pointer: move.text for pattern in _POINTERS for pointer in site.glob(pattern)}
        changes |= dict.fromkeys(site.glob("*.dist-info/direct_url.json"), move.direct_url)
    for path, change in changes.items():
        # A folder that the operator shares with `link` is the workspace's own.
        if path.is_file() and path.parent.resolve().is_relative_to(venv):
            content = path.read_bytes()
            if (changed := change(content)) != content:
                write_atomically(path, changed, mode=_mode(path))


def make_overlay(origin: Path, venv: Path) -> None:
    """Make an environment that imports the packages of another, and keeps what is installed into it to itself."""
    move = Move({origin: venv, origin.resolve(): venv})
    (venv / "bin").mkdir(parents=True)
    (venv / ".gitignore").write_text("*\n")
    (venv / "pyvenv.cfg").write_bytes((origin / "pyvenv.cfg").read_bytes())
    for program in origin.glob("bin/*"):
        if _is_script(program):
            write_atomically(venv / "bin" / program.name, move.script(program.read_bytes()), mode=_mode(program))
        elif program.is_file():
            (venv / "bin" / program.name).symlink_to(program.resolve())
    for site in site_folders(origin):
        line = f"import site; site.addsitedir({str(site)!a})\n"
        write_atomically(venv / site.relative_to(origin) / "preflight-overlay.pth", line.encode(), mode=0o644)


def _is_script(path: Path) -> bool:
    if not os.access(path, os.R_OK) or not path.is_file() or path.stat().st_size > _LARGEST_SCRIPT:
        return False
    with path.open("rb") as file:
        return b"\0" not in file.read(1024)


def _mode(path: Path) -> int:
    return stat.S_IMODE(path.stat().st_mode)
