"""Changes to the operator's files, as a diff that reads like those files."""

import sys
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import cache
from typing import Any

import msgspec
import yaml

from preflight_tui.common.record import Record
from preflight_tui.manifest.difference import ABSENT, Change, Member, fields_of


def diff_lines(changed: Sequence[Change]) -> Iterator[tuple[str, str]]:
    """The changes as YAML, under the keys that enclose them, and with no default spelled out in what came or went.

    Each line has a sign: `+`, `-`, a space for one that stays, or nothing for the name of a file.
    """
    file = None
    enclosing: tuple[Member, ...] = ()
    for change in changed:
        if change.file != file:
            yield "", change.file
            file, enclosing = change.file, ()
        parents = change.way[:-1]
        for depth, member in enumerate(parents):
            if parents[: depth + 1] != enclosing[: depth + 1]:
                yield " ", "  " * depth + _heading(member)
        enclosing = parents
        yield from ((sign, "  " * len(parents) + line) for sign, line in _changed_lines(change))


def _heading(member: Member) -> str:
    if member.name is None:
        return _yaml({member.key: None})[0].removesuffix(" null")
    return "- " + " ".join(_yaml({member.key: member.name}))


def _changed_lines(change: Change) -> Iterator[tuple[str, str]]:
    """Only a plan can say null. In the other files it stands for a key that is not there."""
    old, new = (
        [] if value is None and change.document != "plan" else _lines(change.way, value)
        for value in (change.before, change.after)
    )
    if old == new:  # such as 1 and 1.0 in a plan
        yield from (("+", line) for line in new)
        return
    for kind, start, end, first, last in SequenceMatcher(None, old, new).get_opcodes():
        yield from ((" " if kind == "equal" else "-", line) for line in old[start:end])
        if kind != "equal":
            yield from (("+", line) for line in new[first:last])


def _lines(way: Sequence[Member], value: Any) -> list[str]:
    if value is ABSENT:
        return []
    if not way:
        return [value] if isinstance(value, str) else _yaml(_written(value))
    return _yaml({way[-1].key: _written(value)} if way[-1].name is None else [_written(value)])


def _written(value: Any) -> Any:
    """The value as plain data, without the fields that have their defaults."""
    if isinstance(value, list | tuple):
        return [_written(item) for item in value]
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if (fields := fields_of(value)) is None:
        return value
    defaults = _defaults(type(value)) if isinstance(value, Record) else {}
    return {key: _written(item) for key, item in fields.items() if key not in defaults or item != defaults[key]}


@cache
def _defaults(kind: type[Record]) -> dict[str, Any]:
    return {
        field.encode_name: field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
        for field in msgspec.structs.fields(kind)
        if not field.required
    }


def _yaml(data: Any) -> list[str]:
    """As a person would write it: a list of words on one line, and a script on its own lines."""
    node = _styled(yaml.representer.SafeRepresenter(sort_keys=False).represent_data(data))
    text: str = yaml.serialize(node, Dumper=_Dumper, allow_unicode=True, width=sys.maxsize)
    return text.removesuffix("\n").removesuffix("\n...").split("\n")


def _styled(node: yaml.Node) -> yaml.Node:
    if isinstance(node, yaml.MappingNode):
        node.value, node.flow_style = [(key, _styled(value)) for key, value in node.value], False
    elif isinstance(node, yaml.SequenceNode):
        items = [_styled(item) for item in node.value]
        node.flow_style = all(isinstance(item, yaml.ScalarNode) and not item.style for item in items)
    elif isinstance(node, yaml.ScalarNode) and "\n" in node.value:
        node.style = "|"
    return node


class _Dumper(yaml.SafeDumper):
    """It indents a list under its key."""

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)
