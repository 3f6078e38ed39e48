"""Keeping from OpenCode's plugins the events that can't change the verdict.

OpenCode has no setting for that. It keeps what each plugin returns in one list, though, and calls the hooks from there.
So a rehearsal adds a plugin of its own, which hides the late hooks of all the others in that list.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from preflight_tui.agents.opencode.config import Configuration
from preflight_tui.common.files import write_atomically
from preflight_tui.common.nested import dig

# OpenCode calls these two in turn, and pushes what each returns. The first lies in wait for the second's push.
_FILTER = """\
import { writeFileSync } from "node:fs";

const late = ["event", "tool.execute.after", "experimental.text.complete", "dispose"];
const hiding = Object.fromEntries(late.map((name) => [name, { value: undefined }]));
const filtered = (hooks) => (hooks && typeof hooks === "object" ? Object.create(hooks, hiding) : hooks);
const push = Array.prototype.push;
const bait = {};

export const First = async () => {
  Array.prototype.push = function (...items) {
    if (items[0] === bait) {
      Array.prototype.push = push;
      this.splice(0, this.length, ...this.map(filtered));
      this.push = (...later) => push.apply(this, later.map(filtered));
      writeFileSync(import.meta.path + ".worked", "");
    }
    return push.apply(this, items);
  };
  return {};
};

export const Second = async () => bait;
"""


class Plugins:
    def __init__(self, folder: Path, config: Configuration, *, is_pure: bool) -> None:
        self._filter, self._is_pure = folder / "hook-filter.js", is_pure
        # With any plugin, OpenCode waits for its packages to be installed. So ours is added only to others.
        self._is_needed = not is_pure and config.has_plugins

    def added_to(self, inline: dict[str, Any]) -> dict[str, Any]:
        """The launch's inline configuration, with our plugin."""
        if not self._is_needed:
            return inline
        write_atomically(self._filter, _FILTER.encode())
        return inline | {"plugin": [*(dig(inline, list, "plugin") or ()), self._filter.as_uri()]}

    def judge(self, config: Mapping[str, Any]) -> tuple[list[str], list[str]]:
        """The plugins that OpenCode reports, and those of them whose late hooks would run."""
        specifiers = [str(each[0] if isinstance(each, list) else each) for each in config.get("plugin") or ()]
        places = (unquote(each).removeprefix("file://") for each in specifiers if not self._is_pure)
        names = [f"plugin: {place}" for place in places if Path(place).name != self._filter.name]
        return names, [] if Path(f"{self._filter}.worked").exists() else names
