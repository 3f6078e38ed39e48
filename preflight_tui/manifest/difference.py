"""How two definitions differ in meaning."""

import json
from collections.abc import Iterator
from typing import Any

import msgspec

from preflight_tui.common.record import Record
from preflight_tui.manifest.definition import Definition

ABSENT: Any = object()
"""The value before something was added, or after it was removed."""


class Member(Record):
    """An entry of a mapping, or the item of a list that has `name` under its `key`."""

    key: str
    name: str | None = None


class Change(Record):
    document: str
    way: tuple[Member, ...]
    """The members that lead to the value. There are none where the whole document came or went."""
    before: Any
    after: Any
    is_order: bool = False
    """Whether a list's items were only moved. The values then have nothing but their names."""
    file: str = ""

    @property
    def place(self) -> str:
        """Such as `checks[imports].argv`."""
        parts = (f".{_key(each.key)}" if each.name is None else f"[{each.name}]" for each in self.way)
        return "".join(parts).removeprefix(".") + (" (order)" if self.is_order else "")


def changes(old: Definition | None, new: Definition) -> tuple[Change, ...]:
    """Returns every difference. The result is empty only if the two definitions mean the same."""
    before, after = _documents(old) if old else {}, _documents(new)
    return tuple(
        change.but(file=_file_of(name, old if old and name not in after else new))
        for name in {**after, **before}
        for change in compare(name, before.get(name, ABSENT), after.get(name, ABSENT))
    )


def _documents(definition: Definition) -> dict[str, Any]:
    documents = {
        "manifest path": definition.manifest_path,
        "manifest": definition.manifest,
        "settings": definition.has_settings and definition.settings,
        "plan": definition.plan,
        "export": definition.export,
    }
    return {name: document for name, document in documents.items() if document}


def _file_of(document: str, definition: Definition) -> str:
    files = {
        "manifest": definition.manifest_path,
        "settings": definition.settings_path,
        "plan": definition.settings.plan,
        "export": definition.export_path,
    }
    return files.get(document) or document


def compare(document: str, old: Any, new: Any, way: tuple[Member, ...] = ()) -> Iterator[Change]:
    if _text(old) == _text(new):
        return
    before, after = _members(old), _members(new)
    if before is None or after is None or isinstance(old, list) != isinstance(new, list):
        yield Change(document, way, old, new)
        return
    for member in {**before, **after}:
        yield from compare(document, before.get(member, ABSENT), after.get(member, ABSENT), (*way, member))
    old_order = [{each.key: each.name} for each in before if each in after]
    new_order = [{each.key: each.name} for each in after if each in before]
    if isinstance(new, list) and old_order != new_order:
        yield Change(document, way, old_order, new_order, is_order=True)


def _members(value: Any) -> dict[Member, Any] | None:
    """Returns the members of a mapping, or of a list of named items. Returns None for any other value."""
    if (fields := fields_of(value)) is not None:
        return {Member(key): item for key, item in fields.items()}
    if isinstance(value, list):
        items = [(fields_of(item) or {}, item) for item in value]
        for key in ("id", "path", "key"):
            named = {Member(key, each[key]): item for each, item in items if isinstance(each.get(key), str)}
            if len(named) == len(value):
                return named
    return None


def fields_of(value: Any) -> dict[str, Any] | None:
    """A mapping, or a record's fields by the names that they have in a file."""
    if not isinstance(value, Record):
        return value if isinstance(value, dict) else None
    config = value.__struct_config__
    tag = {config.tag_field: config.tag} if config.tag_field else {}
    return tag | dict(zip(value.__struct_encode_fields__, msgspec.structs.astuple(value), strict=True))


def _key(key: str) -> str:
    return key if key.replace("-", "_").isidentifier() else json.dumps(key)


def _text(value: Any) -> str | None:
    return None if value is ABSENT else json.dumps(msgspec.to_builtins(value), sort_keys=True)
