"""Reading an agent's configuration files. Their shape is for the agent to check."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from preflight_tui.common.blockers import BlockedError, Kind


def parse_jsonc(text: str) -> Any:
    """JSON that may have comments and trailing commas. Most files have neither, and `json5` is far slower."""
    try:
        return json.loads(text.strip() or "{}")
    except ValueError:
        import json5

        return json5.loads(text)


def dotenv_variables(text: str, *, is_node: bool) -> dict[str, str]:
    """The assignments of a `.env` file, with nothing expanded.

    A value that is read wrongly would go unmasked, or pass for a key, and no library reads these as the agents do.
    Node's reader also takes `NAME: value`, and starts a comment at any `#`. Rust's needs a space before the `#`.
    """
    sign, bare = ("[=:]", r"[^#\r\n]*") if is_node else ("=", r"(?:[^#\r\n]|(?<![ \t])#)*")
    assignment = rf"""(?m)^[ \t]*(?:export[ \t]+)?([\w.-]+)[ \t]*{sign}[ \t]*(?:'([^']*)'|"([^"]*)"|({bare}))"""
    return {name: single or double or rest.strip() for name, single, double, rest in re.findall(assignment, text)}


def read_layer(path: Path, parse: Callable[[str], Any]) -> dict[str, Any]:
    """One file of a layered configuration. A missing file is an empty layer."""
    try:
        layer = parse(path.read_text("utf-8-sig")) if path.is_file() else {}
    except (OSError, ValueError, RecursionError) as error:
        raise BlockedError(
            Kind.BAD_AGENT_CONFIG, f"{path} can't be read: {error}", "Mend the agent's configuration.", str(path)
        ) from None
    return layer if isinstance(layer, dict) else {}
