"""Reading a failed probe's output."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from preflight_tui.common.text import plain

_PLACE = r'File "([^"\n]+)", line (\d+)|(?<![\w./-])([\w./-]{1,300}\.\w+):(\d+)'


def searchable(output: str) -> str:
    """The output without its very long words. No diagnostic has one, and a search would take quadratic time there."""
    return re.sub(r"(?<!\S)\S{400,}", "…", plain(output))


def named_file(
    output: str, folder: Path, is_source: Callable[[str], bool], cwd: str = "."
) -> tuple[str | None, int | None]:
    """The last source file and line, relative to `folder`, that the output of a command in its `cwd` points at."""
    for quoted, number, bare, other in reversed(re.findall(_PLACE, searchable(output))):
        path = os.path.relpath(folder / cwd / (quoted or bare), folder)
        if is_source(path) and "autocode_preflight_" not in path:
            return path, int(number or other)
    return None, None
