"""What a build uses from outside the project's source."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from preflight_tui.toolchains.outside import reached_from
from preflight_tui.toolchains.protocol import Call
from preflight_tui.workspace.programs import resolve

_DEEPEST = 2
"""Deeper build files are not read. A large project has thousands, and they seldom reach outside."""
_UP = r'"?(?:\$\{(?:CMAKE_CURRENT_SOURCE|CMAKE_CURRENT_LIST)_DIR\}/|\$\(CURDIR\)/)?((?:\.\./)+\w[\w./-]*)'
_FOLDER = re.compile(rf"(?i)(?:-I|add_subdirectory\s*\(|include_directories\s*\((?:[^()]*?\s)?)\s*{_UP}")
_FILE = re.compile(rf"(?<![^\s(=]){_UP}/[\w.-]+\.(?:c|cc|cpp|cxx|h|hpp|mk|cmake)\b")


def outside_sources(top: Path, build_files: Sequence[str]) -> Iterator[Path]:
    return reached_from(top, (top / path for path in build_files if path.count("/") <= _DEEPEST), _source_folders)


def programs(call: Call) -> tuple[str, ...]:
    compilers = f"{call.environment.get('CC', 'cc')} {call.environment.get('CXX', 'c++')}".split()
    names = [*(word for word in compilers if not word.startswith("-")), "make", "cmake", "ninja"]
    return tuple(filter(None, (resolve(name, call.folder, call.environment) for name in names)))


def _source_folders(text: str) -> list[str]:
    """Other paths, such as where to install, must not bind a result."""
    code = re.sub(r"#.*", "", text)
    return [*_FOLDER.findall(code), *_FILE.findall(code)]
