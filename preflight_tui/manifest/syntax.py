"""Reads a JSON or YAML file as plain data, and refuses one that is over the limits."""

import json
import re
import stat
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Any

from preflight_tui.common.errors import UnusableError
from preflight_tui.manifest import lfs
from preflight_tui.manifest.limits import MAX_BYTES, MAX_FAULTS, MAX_VALUES, TOO_MANY_VALUES

# A string, the start of a list or mapping, or a bare word such as a number.
_JSON_VALUE = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[{]|[^\s"\[\]{},:]++')


def is_yaml(name: str) -> bool:
    return Path(name).suffix.lower() in (".yaml", ".yml")


def require_small(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise UnusableError(f"{name}: is over the limit of 8 MiB. Make it smaller.")


def read_text(path: Path, name: str) -> str:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise UnusableError(f"{name}: is not a regular file. Name the file itself.")
        require_small(status.st_size, name)
        content = path.read_bytes()
        if lfs.is_pointer(content):
            raise UnusableError(f"{name}: {lfs.IS_POINTER}. {lfs.PULL}")
        return content.decode("utf-8-sig")
    except FileNotFoundError:
        raise UnusableError(f"{name}: does not exist. Create it, or correct the path.") from None
    except OSError as error:
        raise UnusableError(f"{name}: can't be read: {error.strerror}. Make it readable.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UnusableError(f"{name}: line {line}: is not UTF-8. Save the file as UTF-8.") from None


def parse_data(text: str, name: str) -> tuple[Any, list[str]]:
    """Returns the file's data, and any faults that did not stop it from being read, such as repeated keys."""
    if text.lstrip().startswith("```"):
        raise UnusableError(f"{name}: starts with a Markdown fence. Remove the ``` lines.")
    if is_yaml(name):
        from preflight_tui.manifest.yaml_syntax import parse_yaml  # JSON users needn't wait for PyYAML

        return parse_yaml(text, name)
    return _parse_json(text, name)


def _parse_json(text: str, name: str) -> tuple[Any, list[str]]:
    if any(islice(_JSON_VALUE.finditer(text), MAX_VALUES, None)):
        raise UnusableError(f"{name}: {TOO_MANY_VALUES}. Make it smaller.")
    faults: list[str] = []

    def mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found = dict(pairs)
        if len(found) < len(pairs) and len(faults) <= MAX_FAULTS:
            owner = f" of {found['id'][:80]!r}" if isinstance(found.get("id"), str) else ""
            counts = Counter(key for key, _ in pairs)
            faults.extend(f"{name}: the key {key!r}{owner} is repeated. Keep one." for key in found if counts[key] > 1)
        return found

    try:
        return (json.loads(text, object_pairs_hook=mapping) if text.strip() else None), faults
    except json.JSONDecodeError as error:
        raise UnusableError(f"{name}: {_explain(error)}") from None
    except (RecursionError, ValueError):
        raise UnusableError(f"{name}: nests too deeply, or has a number too long to read.") from None


def _explain(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    # Python 3.13 points at a trailing comma, and older versions at the bracket after it.
    if "trailing comma" in error.msg or (before.endswith(",") and after.startswith(("]", "}"))):
        line = error.lineno if after.startswith(",") else before.count("\n") + 1
        return f"line {line}: JSON allows no trailing comma. Remove it."
    place = f"line {error.lineno}, column {error.colno}"
    if after.startswith(("//", "/*", "#")):
        return f"{place}: JSON allows no comments. Remove it, or write the file as YAML."
    if after.startswith(("'", "“", "”", "‘")):
        return f'{place}: JSON needs straight double quotes. Replace {after[0]} with ".'
    if after[:1].isspace() and not after[:1].isascii():
        return f"{place}: U+{ord(after[0]):04X} is not a plain space. Replace it with one."
    return f"{place}: is not valid JSON: {error.msg.removesuffix(' at')}."
