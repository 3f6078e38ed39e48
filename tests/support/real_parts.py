"""Keeps the real parts from every test that is not marked `real_parts`.

A real part is anything beyond Python, Git and the base system's shell tools: an agent, a browser, a toolchain, tmux,
a namespace, root. The full run withholds them too, so a test that lacks its mark fails there as in the quick run.
"""

import atexit
import os
import shlex
import shutil
import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from unittest.mock import patch

from preflight_tui.manifest.settings import AGENTS

ADVICE = "mark the test with `@pytest.mark.real_parts`"
_BASE_PROGRAMS = """
    [ awk basename bash cat chmod cmp cp cut date dd diff dirname du echo env expr false find grep head id kill
    ln ls make mkdir mkfifo mktemp mv nice nohup od printenv printf pwd readlink realpath rm rmdir sed seq
    setsid sh sleep sort stat stty tail tee test timeout touch tr true truncate uname uniq wc xargs yes
    python3 git envsubst gettext gettext.sh
"""
"""Git's own scripts use the last three."""

_is_allowed = True


def allow_real_parts(is_allowed):
    """pytest allows them test by test. The benchmarks and the scripts always have them."""
    global _is_allowed  # noqa: PLW0603
    _is_allowed = is_allowed


def require_real_parts(what):
    assert _is_allowed, f"{what} is a real part: {ADVICE}"


@contextmanager
def real_parts_allowed():
    allow_real_parts(True)
    try:
        yield
    finally:
        allow_real_parts(False)


@contextmanager
def only_base_programs():
    with patch.dict(os.environ, PATH=_base_path()):
        yield


def refused_programs():
    """Those that were called for since the last call."""
    notes = _folder() / "refused"
    names = notes.read_text().split() if notes.exists() else []
    notes.unlink(missing_ok=True)
    return sorted(set(names))


def search_path():
    """A project's PATH. It never has an agent of the machine's own."""
    return _path_without_agents() if _is_allowed else _base_path()


@cache
def _base_path():
    """In place of each other program is a script that notes the call, so that a test can't pass for lack of it."""
    refuse, links = _folder() / "refuse", _folder() / "base"
    refuse.write_text(f'#!/bin/sh\necho "${{0##*/}}" >>{shlex.quote(str(_folder() / "refused"))}\nexit 127\n')
    refuse.chmod(0o755)
    links.mkdir()
    base = _BASE_PROGRAMS.split()
    for folder in _path_without_agents().split(os.pathsep):
        for program in Path(folder).absolute().glob("*"):
            if not (links / program.name).is_symlink():
                (links / program.name).symlink_to(program if program.name in base else refuse)
    return str(links)


@cache
def _path_without_agents():
    """PATH, with links to the other programs in place of any folder that has an agent."""
    folders = []
    for folder in map(Path, os.get_exec_path()):
        if not any((folder / name).exists() for name in AGENTS):
            folders.append(str(folder))
            continue
        folders.append(links := tempfile.mkdtemp(dir=_folder()))
        for program in folder.absolute().iterdir():
            if program.name not in AGENTS:
                Path(links, program.name).symlink_to(program)
    return os.pathsep.join(folders)


@cache
def _folder():
    name = tempfile.mkdtemp(prefix="preflight-test-path-")
    atexit.register(shutil.rmtree, name)
    return Path(name)
