"""A provider's layered configuration, whose shape is the provider's to check and not ours."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

from preflight_tui.common.errors import BlockedError

T = TypeVar("T")


def read_layer(path: Path, parse: Callable[[str], Any]) -> dict[str, Any]:
    try:
        layer = parse(path.read_text("utf-8-sig")) if path.is_file() else {}
    except (OSError, ValueError, RecursionError) as error:
        raise BlockedError(f"{path} can't be read: {error}", "Mend the agent's configuration.", str(path)) from None
    return layer if isinstance(layer, dict) else {}


def merged(layers: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """Later layers win, table by table."""
    result: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            both = isinstance(value, dict) and isinstance(result.get(key), dict)
            result[key] = merged([result[key], value]) if both else value
    return result


def dig(data: object, kind: type[T], *keys: str) -> T | None:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, kind) else None
