"""OpenCode's saved logins, which a rehearsal hides from it so that none is sent or refreshed."""

import json
import os
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path

from preflight_tui.agents.credentials import is_live
from preflight_tui.common.blockers import BlockedError, Kind
from preflight_tui.common.nested import dig

_INLINE = "OPENCODE_AUTH_CONTENT"
_ORGANISATION = "SELECT 1 FROM account_state WHERE active_org_id IS NOT NULL"


class Logins:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment
        home = Path(environment.get("HOME") or Path.home())
        self._data_home = Path(environment.get("XDG_DATA_HOME") or home / ".local/share").absolute()

    def kinds(self) -> dict[str, str | None]:
        """The kind of each login, by its provider. Like OpenCode, this takes what can't be read for no login."""
        saved = None
        with suppress(ValueError):
            saved = json.loads(self._environment.get(_INLINE, ""))
        if saved is None:
            with suppress(OSError, ValueError):
                saved = json.loads((self._data_home / "opencode/auth.json").read_bytes())
        logins = (dig(saved, dict) or {}).items()
        return {name: dig(login, str, "type") for name, login in logins if _is_usable(login)}

    def require_no_remote_configuration(self) -> None:
        if "wellknown" in self.kinds().values() or self._has_row(_ORGANISATION):
            raise BlockedError(
                Kind.CANNOT_REHEARSE,
                "OpenCode fetches configuration from your organisation with a saved login, "
                "which a rehearsal must not send",
                "Set `probe: helper` on the role.",
            )

    def hide(self, folder: Path) -> dict[str, str]:
        """Variables that give OpenCode an empty data folder, and a made-up key in the place of each login.

        Its history, its logs and its saved tool output then end with `folder`. So does a login that a plugin saves,
        which would otherwise replace the real ones. Other programs, such as MCP servers, still find their own data.
        """
        folder.mkdir()
        for name in os.listdir(self._data_home) if os.access(self._data_home, os.R_OK) else ():
            if name != "opencode":
                (folder / name).symlink_to(self._data_home / name)
        made_up = {name: {"type": "api", "key": "preflight"} for name in self.kinds()}
        return {"XDG_DATA_HOME": str(folder), "OPENCODE_DB": ":memory:", _INLINE: json.dumps(made_up)}

    def has_session(self, name: str) -> bool:
        """A rehearsal hides the history with the logins, so OpenCode itself can't be asked."""
        return self._has_row("SELECT 1 FROM session WHERE id = ?", name)

    def _has_row(self, query: str, *values: str) -> bool:
        import sqlite3

        path = self._data_home / "opencode" / (self._environment.get("OPENCODE_DB") or "opencode.db")
        # Even a reader would create the write-ahead log, unless it is told that nobody writes.
        mode = "mode=ro" if os.path.exists(f"{path}-wal") else "mode=ro&immutable=1"
        with suppress(sqlite3.Error), closing(sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True)) as database:
            return bool(database.execute(query, values).fetchone())
        return False


def _is_usable(login: object) -> bool:
    match login:
        case {"type": "api"}:
            return bool(dig(login, str, "key"))
        case {"type": "oauth"}:
            return is_live(dig(login, str, "access"), dig(login, str, "refresh"), dig(login, object, "expires"))
    return True
