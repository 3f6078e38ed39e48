"""Rewords pydantic's errors so that each names the place in the file and the fix."""

import json
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from preflight_tui.common.text import shown

_EXPECTED = {
    "list_type": "a list",
    "dict_type": "a mapping of keys to values",
    "model_type": "a mapping of keys to values",
    "model_attributes_type": "a mapping of keys to values",
    "int_type": "a whole number with no quotes",
    "float_type": "a number with no quotes",
    "finite_number": "a finite number",
    "bool_type": "true or false with no quotes",
}


def explain(error: ValidationError, schema: dict[str, Any]) -> Iterator[str]:
    keys = {key for part in (schema, *schema.get("$defs", {}).values()) for key in part.get("properties", {})}
    for detail in error.errors(include_url=False):
        place = _place(detail["loc"])
        message = _message(detail, keys)
        yield f"{place}: {message}" if place else message


def _place(location: Sequence[int | str]) -> str:
    # A tagged union puts its tag after the field, where the file has no such key.
    steps = [step for index, step in enumerate(location) if location[index - 1 : index] != ("contract",)]
    place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps if step != "[key]")
    return shown(place.removeprefix("."))


def _message(detail: ErrorDetails, keys: set[str]) -> str:
    value, context = detail["input"], detail.get("ctx", {})
    match detail["type"]:
        case "value_error":
            return str(context["error"])
        case "missing":
            return "is required. Add it."
        case "extra_forbidden":
            close = get_close_matches(str(detail["loc"][-1]).strip().lower(), keys, n=1)
            if close and close[0] != detail["loc"][-1]:
                return f"is not a known key here. Did you mean {close[0]!r}?"
            return "is not a known key here. Remove it."
        case "string_type" if isinstance(value, dict) and list(value.values()) == [None]:
            return f'must be text, but YAML reads braces as a mapping. Quote it: "{{{next(iter(value))}}}"'
        case "string_type" if value is None:
            return "has no value. Write the text, in quotes."
        case "string_type":
            return f"must be text, but was read as {_found(value)}. Quote it."
        case "too_long":
            return f"has more than the limit of {context['max_length']:,} entries."
        case "too_short" | "string_too_short":
            return "must not be empty."
        case "union_tag_not_found" | "union_tag_invalid":
            return "needs a kind: 'command', 'browser' or 'proof'."
        case "literal_error":
            return f"must be {context['expected']}, not {_found(value)}."
        case "string_pattern_mismatch":
            return f"{_found(value)} must match {context['pattern'].strip('^$')}"
        case kind if kind in _EXPECTED:
            return f"must be {_EXPECTED[kind]}, not {_found(value)}."
    return detail["msg"].replace("Input should", "must") + "."


def _found(value: object) -> str:
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "a mapping"
    return shown(json.dumps(value, default=str, ensure_ascii=False)[:80])
