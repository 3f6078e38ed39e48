"""From an operator's file to its text, its plain data and its document.

Each step raises `UnusableError` with the faults that it finds. PyYAML and pydantic load only when they are needed.
"""

import json
import re
import stat
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeVar

from preflight_tui.common.errors import UnusableError
from preflight_tui.manifest import lfs
from preflight_tui.manifest.export import Export, ExportV1, ExportV2
from preflight_tui.manifest.fields import MAX_BYTES, MAX_FAULT_LENGTH, MAX_FAULTS, MAX_VALUES, Document, TooLargeError
from preflight_tui.manifest.manifest import Manifest, Version, faults_across_fields
from preflight_tui.manifest.settings import Plan, Settings

D = TypeVar("D", bound=Document)
# A string, the start of a list or mapping, or a bare word such as a number.
_JSON_VALUE = r'"(?:[^"\\]++|\\.)*+"?|[\[{]|[^\s"\[\]{},:]++'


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


def require_small(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise UnusableError(f"{name}: is over the limit of 8 MiB. Make it smaller.")


def is_yaml(name: str) -> bool:
    return Path(name).suffix.lower() in (".yaml", ".yml")


# From text to a document


def parse_manifest(text: str, name: str) -> Manifest:
    data, problems = _parse_data(text, name)
    version = data.get("version") if isinstance(data, dict) else None
    if isinstance(version, int | float | str) and str(version) not in ("1", "2"):
        # Only this is reported, because the rest of such a file follows rules that this release does not know.
        _valid(_OnlyVersion, name, {"version": version}, [])
    return _valid(Manifest, name, data, problems, faults_across_fields)


def parse_settings(text: str, name: str) -> Settings:
    return _valid(Settings, name, *_parse_data(text, name))


def parse_export(text: str, name: str) -> Export:
    data, problems = _parse_data(text, name)
    version = data.get("version", 1) if isinstance(data, dict) else 1
    if str(version) not in ("1", "2"):
        fault = f"version: export manifest version {version} is not supported. Export version 1 or 2."
        raise _refusal(name, [], [fault])
    return _valid(ExportV2, name, data, problems) if str(version) == "2" else _valid(ExportV1, name, data, problems)


def parse_plan(text: str, name: str) -> dict[str, Any]:
    """Returns all of the plan's data, because the keys that Preflight does not read need approval too."""
    from preflight_tui.manifest.validation import as_json

    data, problems = _parse_data(text, name)
    try:
        plan: dict[str, Any] = as_json(data)
    except ValueError:
        fault = "nests too deeply, or holds data that is not Unicode text. Remove that part."
        raise _refusal(name, problems, [fault]) from None
    _valid(Plan, name, plan, problems)
    return plan


class _OnlyVersion(Document):
    version: Version


def _valid(
    document: type[D],
    name: str,
    data: object,
    problems: list[str],
    more_faults: Callable[[dict[str, Any]], Iterable[str]] = lambda _: (),
) -> D:
    from preflight_tui.manifest.validation import validate

    data = {} if data is None else data
    valid, faults = validate(document, data)
    if isinstance(data, dict):
        faults += islice(more_faults(data), MAX_FAULTS + 1)
    if problems or faults or valid is None:
        raise _refusal(name, problems, faults)
    return valid


def _refusal(name: str, problems: list[str], faults: list[str]) -> UnusableError:
    """Builds an error of bounded size. `problems` already start with the file's name, and `faults` do not."""
    lines = chain(problems, (f"{name}: {fault}" for fault in faults))
    reported = [_shortened(line) for line in islice(lines, MAX_FAULTS)]
    if len(problems) + len(faults) > MAX_FAULTS:
        reported.append(
            f"{name}: has more faults than the limit of {MAX_FAULTS:,} that are shown. Is it the right file?"
        )
    return UnusableError(*reported)


def _shortened(line: str) -> str:
    """Cuts the middle out of a long line, since its start names the place and its end gives the fix."""
    half = MAX_FAULT_LENGTH // 2
    return line if len(line) <= MAX_FAULT_LENGTH else f"{line[:half]}…{line[-half:]}"


# From text to plain data


def _parse_data(text: str, name: str) -> tuple[Any, list[str]]:
    """Returns the file's data, and any faults that did not stop it from being read, such as repeated keys."""
    if text.lstrip().startswith("```"):
        raise UnusableError(f"{name}: starts with a Markdown fence. Remove the ``` lines.")
    if is_yaml(name):
        from preflight_tui.manifest.yaml_syntax import parse_yaml  # JSON users needn't wait for PyYAML

        return parse_yaml(text, name)
    return _parse_json(text, name)


def _parse_json(text: str, name: str) -> tuple[Any, list[str]]:
    if any(islice(re.finditer(_JSON_VALUE, text), MAX_VALUES, None)):
        raise TooLargeError(name)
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
