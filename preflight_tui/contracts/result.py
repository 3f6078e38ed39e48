"""The structured result that a browser or proof probe prints."""

import json
from collections.abc import Sequence
from typing import Any

from preflight_tui.common.record import Record
from preflight_tui.common.status import Table

PREFIX = "AUTOCODE_PREREQUISITE="


class Judgement(Record):
    faults: tuple[str, ...] = ()
    table: Table | None = None


def parse(lines: Sequence[bytes]) -> dict[str, Any]:
    """Returns the probe's result. Raises `ValueError` unless there is exactly one line, holding a JSON object."""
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
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return found


def same(expected: object, observed: object) -> bool:
    """Compares two values as JSON does: 2 equals 2.0, but 1 does not equal true."""
    if isinstance(expected, dict) and isinstance(observed, dict):
        return expected.keys() == observed.keys() and all(same(v, observed[k]) for k, v in expected.items())
    return expected == observed and isinstance(expected, bool) == isinstance(observed, bool)


def spelled(value: object) -> str:
    if value is None:
        return "nothing"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def contrasted(expected: object, observed: object) -> tuple[str, str]:
    """Returns both values as text. An unexpected string is quoted, so that "320" can be told from 320."""
    is_misleading = isinstance(observed, str) and not isinstance(expected, str)
    plain = int(expected) if isinstance(expected, float) and expected.is_integer() else expected
    return spelled(plain), json.dumps(observed, ensure_ascii=False) if is_misleading else spelled(observed)


def mismatch(field: str, expected: object, observed: object) -> str:
    return "{}: expected {}, observed {}".format(field, *contrasted(expected, observed))


def own_errors(result: dict[str, Any]) -> list[str]:
    errors = result.get("errors") or []
    return [spelled(error) for error in (errors if isinstance(errors, list) else [errors])]


def envelope_faults(result: dict[str, Any]) -> list[str]:
    """Checks the fields that every result has. If the probe listed its own errors, returns those instead."""
    expected = {"kind": "prerequisite", "status": "READY", "setup": True, "teardown": True}
    wrong = {key: value for key, value in expected.items() if not same(value, result.get(key))}
    return own_errors(result) or [mismatch(key, value, result.get(key)) for key, value in wrong.items()]
