"""Reading the operator's JSON files for the collection and proof helpers."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any


class InputError(Exception):
    """A file that the operator wrote is wrong; each argument is one message about it."""


def read_object(path: str) -> dict[str, Any]:
    """Read a file that holds one JSON object, refusing repeated keys."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            document = _unique(json.load(file, object_pairs_hook=tuple), f"{path}: ")
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: byte {error.start} is not UTF-8; save the file as UTF-8") from None
    except json.JSONDecodeError as error:
        raise InputError(f"{path}: {_syntax_error(error)}") from None
    except (RecursionError, ValueError):
        raise InputError(f"{path}: holds a value that is too large or too deeply nested") from None
    if not isinstance(document, dict):
        raise InputError(f"{path}: must hold one JSON object, {{...}}")
    return document


def _unique(value: Any, place: str) -> Any:
    """Turn objects, parsed as tuples of pairs so that no key is lost, into dicts."""
    if not isinstance(value, tuple):
        return value
    result = {}
    for key, item in value:
        if key in result:
            raise InputError(f"{place}{key}: this key is repeated; keep one")
        result[key] = _unique(item, f"{place}{key}.")
    return result


def _syntax_error(error: json.JSONDecodeError) -> str:
    # Python 3.13 points at a trailing comma, and older versions at the bracket after it.
    comma = error.doc.rfind(",", 0, error.pos + 1)
    trailing = re.compile(r",\s*[\]}]").match(error.doc, max(comma, 0))
    if trailing and trailing.end() > error.pos:
        error = json.JSONDecodeError("remove the trailing comma", error.doc, comma)
    return f"line {error.lineno}, column {error.colno}: {error.msg}"


def string_list_problems(value: object, place: str) -> Iterator[str]:
    """Say what keeps `value` from being a list of distinct, nonblank strings."""
    if not isinstance(value, list):
        yield f"{place}: must be a list of strings"
        return
    seen = set()
    for index, item in enumerate(value):
        if not isinstance(item, str) or not item.strip():
            yield f"{place}[{index}]: must be a nonempty string"
        elif item in seen:
            yield f"{place}[{index}]: {item} is repeated; keep one"
        else:
            seen.add(item)
