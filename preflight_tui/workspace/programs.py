"""Finding a program as a probe would."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path


def resolve(program: str, folder: Path, environment: Mapping[str, str]) -> str | None:
    """The file that `program` would start from `folder`. Symlinks stay unresolved."""
    if "/" in program:
        return str(folder / program) if os.path.exists(folder / program) else None
    search = (str(folder / entry) for entry in os.get_exec_path(environment))
    return shutil.which(program, path=os.pathsep.join(search))
