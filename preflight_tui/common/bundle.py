"""The bundled helpers, which `{runtime}` points at."""

import runpy
from functools import cache
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).absolute().parent.parent

# A wheel holds the helpers inside the package, and a checkout beside it.
RUNTIME = _PACKAGE / "runtime" if (_PACKAGE / "runtime").is_dir() else _PACKAGE.parent / "runtime"


@cache
def design_helper() -> dict[str, Any]:
    """The splitter's names, so that the gate decodes a context exactly as the splitter did."""
    return runpy.run_path(str(RUNTIME / "autocode_preflight_design.py"))
