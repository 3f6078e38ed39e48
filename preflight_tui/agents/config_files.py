"""Reading an agent's configuration files. Their shape is for the agent to check."""

import io
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dotenv.parser import parse_stream

from preflight_tui.common.blockers import BlockedError, Kind


def parse_jsonc(text: str) -> Any:
    """JSON that may have comments and trailing commas. Most files have neither, and `json5` is far slower."""
    try:
        return json.loads(text.strip() or "{}")
    except ValueError:
        import json5

        return json5.loads(text)


def dotenv_variables(text: str) -> dict[str, str]:
    """The assignments of a `.env` file, with nothing expanded. The agents pass over any other line."""
    return {each.key: each.value for each in parse_stream(io.StringIO(text)) if each.key and each.value is not None}


def read_layer(path: Path, parse: Callable[[str], Any]) -> dict[str, Any]:
    """One file of a layered configuration. A missing file is an empty layer."""
    try:
        layer = parse(path.read_text("utf-8-sig")) if path.is_file() else {}
    except (OSError, ValueError, RecursionError) as error:
        raise BlockedError(
            Kind.BAD_AGENT_CONFIG, f"{path} can't be read: {error}", "Mend the agent's configuration.", str(path)
        ) from None
    return layer if isinstance(layer, dict) else {}
