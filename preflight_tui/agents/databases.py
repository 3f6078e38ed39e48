"""Reading an agent's SQLite database, without changing it."""

import os
import sqlite3
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any


def first_row(path: Path, query: str, values: Mapping[str, object]) -> dict[str, Any] | None:
    """It is None if there is no such row, table or database."""
    # Even a reader would create the write-ahead log, unless it is told that nobody writes.
    mode = "mode=ro" if os.path.exists(f"{path}-wal") else "mode=ro&immutable=1"
    with suppress(sqlite3.Error), closing(sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True)) as database:
        database.row_factory = sqlite3.Row
        row = database.execute(query, values).fetchone()
        return dict(row) if row else None
    return None
