"""How two definitions differ in meaning."""

import json
from collections.abc import Iterator
from typing import Any

from preflight_tui.common.record import Record
from preflight_tui.manifest.definition import Definition


class Change(Record):
    document: str
    place: str
    """Such as `checks[imports].argv`. It is empty where the whole document came or went."""
    old: str | None
    new: str | None

    @property
    def title(self) -> str:
        return f"{self.document} {self.place}".strip()


def changes(old: Definition | None, new: Definition) -> tuple[Change, ...]:
    """Returns every difference. The result is empty only if the two definitions mean the same."""
    before, after = _documents(old) if old else {}, _documents(new)
    return tuple(
        change
        for name in {**after, **before}
        if _text(before.get(name, _ABSENT)) != _text(after.get(name, _ABSENT))  # a quick test before `compare`
        for change in compare(name, "", before.get(name, _ABSENT), after.get(name, _ABSENT))
    )


_ABSENT: Any = object()


def _documents(definition: Definition) -> dict[str, Any]:
    documents = {
        "manifest path": definition.manifest_path,
        "manifest": definition.manifest.data(),
        "settings": definition.has_settings and definition.settings.data(),
        "plan": definition.plan,
        "export": definition.export and definition.export.data(),
    }
    return {name: document for name, document in documents.items() if document}


def compare(document: str, place: str, old: Any, new: Any) -> Iterator[Change]:
    before, after = _members(old, place), _members(new, place)
    if before is not None and after is not None and type(old) is type(new):
        for member in {**before, **after}:
            yield from compare(document, member, before.get(member, _ABSENT), after.get(member, _ABSENT))
        old_order, new_order = [m for m in before if m in after], [m for m in after if m in before]
        if isinstance(new, list) and old_order != new_order:
            yield Change(document, f"{place} (order)", ", ".join(old_order), ", ".join(new_order))
    elif not place and (before or after) and _ABSENT in (old, new):
        yield Change(document, "", "present" if before else None, "present" if after else None)
        for member, value in (before or after or {}).items():
            if value:
                empty = type(value)() if _members(value, member) else _ABSENT
                yield from compare(document, member, *((value, empty) if before else (empty, value)))
    elif _text(old) != _text(new):
        yield Change(document, place, _text(old), _text(new))


def _members(value: Any, place: str) -> dict[str, Any] | None:
    """Returns the members of a mapping, or of a list of named items, by place. Returns None for any other value."""
    if isinstance(value, dict):
        return {f"{place}.{_key(key)}".removeprefix("."): item for key, item in value.items()}
    if isinstance(value, list) and all(isinstance(item, dict) for item in value):
        for key in ("id", "path", "key"):
            named = {f"{place}[{item[key]}]": item for item in value if isinstance(item.get(key), str)}
            if len(named) == len(value):
                return named
    return None


def _key(key: str) -> str:
    return key if key.replace("-", "_").isidentifier() else json.dumps(key)


def _text(value: Any) -> str | None:
    return None if value is _ABSENT else json.dumps(value, ensure_ascii=False, sort_keys=True)
