"""Nested mappings of unknown shape, such as another program's configuration."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

T = TypeVar("T")


def merged(layers: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """Later layers win, table by table."""
    result: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            both = isinstance(value, dict) and isinstance(result.get(key), dict)
            result[key] = merged([result[key], value]) if both else value
    return result


def dig(data: object, kind: type[T], *keys: str) -> T | None:
    """The value under the keys, if it is there and of that kind."""
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, kind) else None


def texts_in(data: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Each text at any depth, after the nearest key above it."""
    if isinstance(data, str):
        yield key, data
    elif isinstance(data, list):
        for item in data:
            yield from texts_in(item, key)
    elif isinstance(data, dict):
        for name, item in data.items():
            yield from texts_in(item, name)
