"""The lines of a probe's output that are for programs: a browser or proof probe's result, and a test collection's."""

import json
import re
from collections.abc import Sequence
from typing import Any

PREFIX = "AUTOCODE_PREREQUISITE="
"""It starts the line on which a browser or proof probe gives its result."""

NOTE = "[JSON result: see the stored log]"
"""What a person sees in the place of the collection helper's line, which can list thousands of tests.

It is one line too, so the lines around it keep their numbers.
"""

_COLLECTION_START = r'\{"status": "(?:READY|BLOCKED)", "tests_executed": false, '


def parse_result(lines: Sequence[bytes]) -> dict[str, Any]:
    """Takes what followed each `PREFIX`. Raises `ValueError` unless that is exactly one JSON object."""
    if len(lines) != 1:
        found = "more than one result" if lines else "no result"
        raise ValueError(f"result: the probe printed {found}; exactly one line must start with {PREFIX}")
    try:
        result = json.loads(lines[0].decode(), object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"result: is not valid JSON: {error}") from None
    if not isinstance(result, dict):
        raise ValueError("result: must be a JSON object")
    return result


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError("a key is repeated")
    return fields


def starts_with_collection(output: bytes) -> bool:
    """Whether the output starts with the collection helper's line."""
    return bool(re.match(_COLLECTION_START.encode(), output))


def without_collection(output: str) -> str:
    """The output with `NOTE` in the place of the collection helper's line."""
    return re.sub(f"(?m)^{_COLLECTION_START}.*", NOTE, output) if '"tests_executed"' in output else output
