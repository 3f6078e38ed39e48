"""What a build uses from outside the project's source."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from preflight_tui.toolchains.base import Call
from preflight_tui.toolchains.outside import reached_from
from preflight_tui.toolchains.starting import text_of
from preflight_tui.workspace.environment import resolve

_DEEPEST = 2
"""Deeper build files are not read. A large project has thousands, and they seldom reach outside."""
_THIS_FOLDER = r"\$\{(?:CMAKE_CURRENT_SOURCE|CMAKE_CURRENT_LIST|CMAKE_SOURCE|PROJECT_SOURCE)_DIR\}/|\$[({]CURDIR[)}]/"
_UP = r"(?:\./)?(?:\.\./)+\w"
_WORD = r'"([^"\n]*)"|([^\s"():;=]+)'
_FOLDER_LIST = re.compile(
    r"(?im)include_directories\s*\(([^()]*)|^\s*(?:VPATH\s*[:+?]?=|vpath\s)(.*)"
    r'|(?:(?-i:-I|-isystem|-iquote)|\bSOURCE_DIR\s)\s*("[^"\n]*"|[^\s"()]+)'
)
_SUBDIRECTORY = re.compile(rf"(?i)add_subdirectory\s*\(\s*(?:{_WORD})")
_SOURCE_FILE = re.compile(r"(.*)/[^/]+\.(?:c|cc|cpp|cxx|h|hpp|mk|cmake)")


def outside_sources(top: Path, build_files: Sequence[str]) -> Iterator[Path]:
    files = (top / path for path in build_files if path.count("/") <= _DEEPEST)
    return reached_from(top, files, _source_folders, "CMakeLists.txt")


def programs(call: Call) -> tuple[str, ...]:
    compilers = f"{call.environment.get('CC', 'cc')} {call.environment.get('CXX', 'c++')}".split()
    names = [*(word for word in compilers if not word.startswith("-")), "make", "cmake", "ninja"]
    return tuple(filter(None, (resolve(name, call.folder, call.environment) for name in names)))


def _source_folders(file: Path) -> list[str]:
    """Other paths, such as where to install or where the system's headers are, must not bind a result."""
    code = re.sub(_THIS_FOLDER, "", re.sub(r"#.*", "", text_of(file)))
    listed = [word for match in _FOLDER_LIST.findall(code) for word in _words("".join(match))]
    of_files = [match[1] for match in map(_SOURCE_FILE.fullmatch, _words(code)) if match]
    beside = [path for path in (*listed, *of_files) if re.match(_UP, path)]
    return [*map("".join, _SUBDIRECTORY.findall(code)), *beside]


def _words(code: str) -> list[str]:
    return list(map("".join, re.findall(_WORD, code)))
