"""Reading a failed probe's output."""

import os
import re
from pathlib import Path

from preflight_tui.common.text import plain


def searchable(output: str) -> str:
    """No diagnostic has a very long word, and patterns that start anywhere in one would take quadratic time."""
    return re.sub(r"(?<!\S)\S{400,}", "…", plain(output))


def named_file(output: str, folder: Path, root: Path) -> tuple[str | None, int | None]:
    """The last place in the project's own files that a traceback or a diagnostic points at."""
    places = re.findall(r'File "([^"\n]+)", line (\d+)|(?<![\w./-])([\w./-]{1,300}\.\w+):(\d+)', searchable(output))
    for quoted, number, bare, other in reversed(places):
        path = os.path.relpath(folder / (quoted or bare), folder)
        is_foreign = path.startswith("..") or re.search("site-packages|node_modules|autocode_preflight_", path)
        if not is_foreign and os.path.isfile(root / path):
            return path, int(number or other)
    return None, None
