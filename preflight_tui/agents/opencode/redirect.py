"""The settings that turn OpenCode to the endpoint, and the proof that nothing overrides them."""

import json
import os
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from preflight_tui.agents.opencode.config import INLINE
from preflight_tui.agents.opencode.server import Server
from preflight_tui.agents.rehearsal.stage import Session
from preflight_tui.common.blockers import BlockedError, Kind
from preflight_tui.common.files import token, write_atomically
from preflight_tui.common.nested import dig, merged

USE_HELPER = "Or set `probe: helper` on the role."

_SHELL = """\
#!/bin/sh
. {current}
if [ "$1" = -c ]; then
    if [ "$2" = "$preflight_line" ]; then exec /bin/sh {relay} {shell} -c {enter}"$2"; fi
    {refusing}
fi
exec {shell} "$@"
"""


class Redirect:
    def __init__(self, stage: Session, inline: dict[str, Any]) -> None:
        self._stage, self._inline = stage, inline
        self._switch = stage.folder / "switch"
        self.provider = f"preflight-{token()}"
        """The name is new each time, so no login or configuration can add a key or a header to this provider."""

    def dormant(self) -> dict[str, str]:
        """Variables under which OpenCode reports the launch's own set-up, until `require_pin` wakes the redirect.

        OpenCode fills in `{file:…}` whenever it loads its configuration, and passes over keys that it does not know.
        So each of our keys begins with the content of a file, and counts once that file is empty.
        """
        write_atomically(self._switch, b"dormant_")
        settings = self._settings("model", self._stage.relay.program)
        ours = merged([self._inline, settings])
        switch = f"{{file:{self._switch}}}"
        text = _as_variables(self._inline | {switch + key: ours[key] for key in settings})[INLINE]
        # OpenCode takes the path from the raw text, so a quote in it must not be escaped.
        return {INLINE: text.replace(json.dumps(switch, ensure_ascii=False)[1:-1], switch)}

    def require_pin(self, server: Server) -> None:
        """The report covers managed configuration, and what plugins make of the settings."""
        write_atomically(self._switch, b"")
        server.reload()
        config, wanted = server.get("/config"), self._settings("model", self._stage.relay.program)
        has_provider = dig(config, dict, "provider", self.provider) == wanted["provider"][self.provider]
        if not has_provider or config.get("enabled_providers") != [self.provider]:
            raise BlockedError(
                Kind.CANNOT_REHEARSE,
                "something overrides the provider that a rehearsal sets, so it could reach a model",
                f"Look for `enabled_providers` or `provider` in OpenCode's managed configuration or a plugin. "
                f"{USE_HELPER}",
            )
        has_kept = {
            "shell": config.get("shell") == wanted["shell"],
            "continue_loop_on_deny": dig(config, bool, "experimental", "continue_loop_on_deny"),
        }
        for name in (name for name, is_kept in has_kept.items() if not is_kept):
            raise BlockedError(
                Kind.CANNOT_REHEARSE,
                f"something overrides OpenCode's `{name}` setting, which a rehearsal needs for itself",
                f"Look for it in OpenCode's managed configuration or a plugin. {USE_HELPER}",
            )

    def active(self, model: str, shell: str) -> dict[str, str]:
        """Variables for the rehearsal. The model's id stays, because it decides which tools there are."""
        return _as_variables(merged([self._inline, self._settings(model, self._stand_in_for(shell))]))

    def _settings(self, model: str, shell: Path) -> dict[str, Any]:
        # A model with no context limit is never compacted.
        provider = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": self._stage.url}, "models": {model: {}}}
        return {
            "enabled_providers": [self.provider],
            "provider": {self.provider: provider},
            "shell": str(shell),
            "experimental": {"continue_loop_on_deny": True},
            "snapshot": False,
            "share": "disabled",
        }

    def _stand_in_for(self, shell: str) -> Path:
        """A shell of the same name, which hands the probe to the relay once OpenCode's rules have passed it."""
        relay, path = self._stage.relay, self._stage.folder / "shell" / os.path.basename(shell)
        script = _SHELL.format(
            current=shlex.quote(str(relay.current)),
            relay=shlex.quote(str(relay.program)),
            shell=shlex.quote(shell),
            enter=shlex.quote(relay.entering),
            refusing=relay.refusing('"$2"'),
        )
        path.parent.mkdir()
        write_atomically(path, os.fsencode(script), mode=0o700)
        return path


def _as_variables(config: Mapping[str, Any]) -> dict[str, str]:
    return {INLINE: json.dumps(config, ensure_ascii=False)}
