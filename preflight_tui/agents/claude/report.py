"""What Claude Code says about itself, when it is asked with control requests and given no prompt."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from preflight_tui.common.nested import dig

_REQUESTS = ("initialize", "get_settings", "get_status", "get_hooks_listing", "reload_plugins")

FLAGS = ("--input-format", "stream-json", "--output-format", "stream-json", "--verbose")
QUESTIONS = "".join(
    json.dumps({"type": "control_request", "request_id": name, "request": {"subtype": name}}) + "\n"
    for name in _REQUESTS
).encode()


class Report:
    def __init__(self, output: str) -> None:
        answers: dict[str | None, dict[str, Any] | None] = {}
        for line in output.split("\n"):
            with suppress(ValueError):
                response = dig(json.loads(line), dict, "response")
                answers[dig(response, str, "request_id")] = dig(response, dict, "response")
        session, settings, status, hooks, plugins = (answers.get(name) for name in _REQUESTS)
        self.is_whole = session is not None and settings is not None
        self.version = dig(session, str, "claude_code_version") or ""
        self.account = dig(session, dict, "account") or {}
        self.mode = dig(session, str, "current_permission_mode")
        self.has_sandbox = dig(session, bool, "sandbox_enabled")
        """It is None for a release that does not say."""
        self.hooks = dig(hooks, list, "hooks")
        """Every hook, from settings and plugins alike. It is None for a release that does not list them."""
        self.plugin_folders = [dig(each, str, "path") or "" for each in dig(plugins, list, "plugins") or ()]
        self.effective = dig(settings, dict, "effective") or {}
        sources = dig(settings, list, "sources") or []
        self.sources = {dig(each, str, "source"): dig(each, dict, "settings") or {} for each in sources}
        """Each layer of settings by its name, from the weakest."""
        sections: Sequence[object] = dig(status, list, "sections") or []
        rows = (row for section in sections for row in dig(section, list, "rows") or ())
        in_use = next((dig(row, str, "value") for row in rows if dig(row, str, "label") == "Anthropic base URL"), None)
        # The settings' value is no more than a fallback, since it is listed even where Claude Code ignores it.
        self.base_url = in_use or dig(self.effective, str, "env", "ANTHROPIC_BASE_URL")
