"""Reading an agent's SQLite database, without changing it or holding up its writer."""

import os
import sqlite3
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any


def open_to_read(path: Path) -> closing[sqlite3.Connection]:
    """Raises `sqlite3.Error`. Left to itself, even a reader would create the write-ahead log and write to its index."""
    if not os.path.exists(f"{path}-wal"):
        mode = "mode=ro&immutable=1"
    else:
        mode = "mode=ro&readonly_shm=1" if os.path.exists(f"{path}-shm") else "mode=ro"
    database = sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True)
    database.row_factory = sqlite3.Row
    return closing(database)


def first_row(path: Path, query: str, values: Mapping[str, object]) -> dict[str, Any] | None:
    """It is None if there is no such row, table or database."""
    with suppress(sqlite3.Error), open_to_read(path) as database:
        row = database.execute(query, values).fetchone()
        return dict(row) if row else None
    return None
