"""Changing an operator's file in its text, so that comments, layout and every other character stay where they were.

The YAML parser gives the positions, in JSON as well.
"""

import codecs
import json
import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

import yaml

from preflight_tui.common.errors import UnusableError
from preflight_tui.common.files import naming, write_atomically
from preflight_tui.manifest.manifest import Input, Manifest
from preflight_tui.manifest.parsing import is_yaml, parse_manifest, parse_settings, require_small
from preflight_tui.manifest.settings import Needs, Settings
from preflight_tui.manifest.yaml_syntax import Loader

_Edit = tuple[int, int, str]
"""The start and end of a span of the text, and what replaces it."""
_Entry = Mapping[str, Any]
"""An input or a check, as plain data."""
_ALIAS = "alias"
"""The tag of a node that stands for an alias."""


def with_inputs(text: str, old: Sequence[Input], new: Sequence[Input], *, as_yaml: bool) -> str:
    """Returns the manifest's text with the `new` inputs in place of the `old`.

    `new` must start with the paths of `old`, in order. Raises `ValueError` if the text can't be edited.
    """
    try:
        editor = _ManifestEditor(text, as_yaml)
        edits = [*editor.refreshes(old, new), *editor.more_inputs([pin.data() for pin in new[len(old) :]])]
    except (yaml.YAMLError, KeyError) as error:
        raise ValueError(error) from None
    return _edited(text, edits)


def with_checks(text: str, name: str, added: Sequence[_Entry], new: Manifest) -> str | None:
    """The text of `new`, which is the manifest with those checks at its end. None if it can't be had safely."""
    try:
        changed = _edited(text, _ManifestEditor(text, is_yaml(name)).after_last("checks", added))
        return changed if parse_manifest(changed, name) == new else None
    except (yaml.YAMLError, KeyError, ValueError, UnusableError):
        return None


def with_settings(text: str, name: str, old: Settings, new: Settings) -> str | None:
    """The text of `new`, which may only add to `old` or replace its words. None if it can't be had safely."""
    changed = _edited(text, _SettingsEditor(text).document(old.data(), new.data()))
    try:
        # An edit to what an anchor marks would also change the roles that refer to it.
        return changed if parse_settings(changed, name) == new else None
    except UnusableError:
        return None


def save_text(path: Path, name: str, text: str) -> None:
    """The file keeps its owner, its mode and any byte order mark, and a symlink stays one."""
    path = path.resolve()
    has_mark = path.exists() and path.read_bytes().startswith(codecs.BOM_UTF8)
    content = text.encode("utf-8-sig" if has_mark else "utf-8")
    require_small(len(content), name)
    is_root = os.geteuid() == 0
    if not path.exists():
        folder = path.parent.stat()
        owner = (folder.st_uid, folder.st_gid) if is_root else None
        write_atomically(path, content, mode=0o644, owner=owner, durable=True)
        return
    status = path.stat()
    if not status.st_mode & 0o222 or not os.access(path, os.W_OK):  # the system would let root write it
        raise UnusableError(f"{name} is read-only, so nothing was written. Make it writable, and try again.")
    is_ours = status.st_uid == os.geteuid() and status.st_gid in (os.getegid(), *os.getgroups())
    if (is_root or is_ours) and status.st_nlink == 1:
        owner = (status.st_uid, status.st_gid)
        write_atomically(path, content, mode=stat.S_IMODE(status.st_mode), owner=owner, durable=True)
    else:  # a new file could not have the same owner, or the same other names
        with naming(path), path.open("r+b") as file:
            file.write(content)
            file.truncate()


class _ManifestEditor:
    """Finds positions in a manifest's text, and writes edits that match its indentation and style."""

    def __init__(self, text: str, as_yaml: bool) -> None:
        self._text, self._as_yaml = text, as_yaml
        # The YAML parser finds positions in JSON too, once escapes and unusual characters are replaced with spaces.
        masked = text if as_yaml else re.sub(r"\\.|[^\n\r -~]", lambda match: " " * len(match[0]), text)
        document = _outline(masked)
        assert isinstance(document, yaml.MappingNode)  # it has loaded as a manifest
        self._document = document
        self._keys = {key.value: (key, value) for key, value in self._document.value}
        if "inputs" in self._keys and self._keys["inputs"][1].tag == _ALIAS:
            raise ValueError("the inputs are written elsewhere")
        key, value = self._keys["version"]
        is_compact = not as_yaml and value.start_mark.index == key.end_mark.index + 1
        self._space = "" if is_compact else " "

    def refreshes(self, old: Sequence[Input], new: Sequence[Input]) -> Iterator[_Edit]:
        for node, before, after in zip(self._keys["inputs"][1].value if old else (), old, new, strict=False):
            for key, value in node.value if node.tag != _ALIAS else ():
                if key.value in Input.__struct_fields__ and getattr(before, key.value) != getattr(after, key.value):
                    yield value.start_mark.index, value.end_mark.index, json.dumps(getattr(after, key.value))

    def more_inputs(self, entries: Sequence[_Entry]) -> Iterator[_Edit]:
        if not entries:
            return
        key, inputs = self._keys.get("inputs") or (self._keys["checks"][0], None)
        if inputs and inputs.value:
            yield from self.after_last("inputs", entries)
        elif inputs and "#" in self._text[key.end_mark.index : inputs.end_mark.index]:
            bracket = inputs.end_mark.index - 1  # the comments stay, so the brackets must too
            yield bracket, bracket, ", ".join(map(self._flow, entries))
        elif self._document.flow_style:
            yield self._first_in_flow(key, inputs, entries)
        else:
            yield self._first_in_block(key, inputs, entries)

    def after_last(self, key: str, entries: Sequence[_Entry]) -> Iterator[_Edit]:
        """For a list that has items."""
        items = self._keys[key][1]
        if not isinstance(items, yaml.SequenceNode):
            raise ValueError(f"the {key} are written elsewhere")
        return self._after_flow(items, entries) if items.flow_style else self._after_block(items, entries)

    def _after_flow(self, items: yaml.Node, entries: Sequence[_Entry]) -> Iterator[_Edit]:
        last = items.value[-1]
        indent, first_key = self._indent(last), last if last.tag == _ALIAS else last.value[0][0]
        is_spread = first_key.start_mark.line > last.start_mark.line
        step = self._indent(first_key).removeprefix(indent) if is_spread else None
        texts = [self._flow(entry, step).replace("\n", f"\n{indent}") for entry in entries]
        yield from _after_in_flow(self._text, last, last, texts, self._space)

    def _after_block(self, items: yaml.Node, entries: Sequence[_Entry]) -> Iterator[_Edit]:
        last = items.value[-1]
        dashes = re.findall(r"^ *(?=-)", self._text[: last.start_mark.index], re.MULTILINE)
        end = _end_of_line(self._text, last)
        yield end, end, self._block(entries, "".join(dashes[-1:]), is_flow=last.tag == _ALIAS or bool(last.flow_style))

    def _first_in_flow(self, key: yaml.Node, inputs: yaml.Node | None, entries: Sequence[_Entry]) -> _Edit:
        indent = self._indent(key)
        if key.start_mark.line > self._document.start_mark.line:
            lead = f"\n{indent}"
            lines = ",".join(f"\n{self._flow(entry, indent)}" for entry in entries)
            items = "[" + lines.replace("\n", lead + indent) + f"{lead}]"
        else:
            lead = self._space
            items = "[" + f",{lead}".join(map(self._flow, entries)) + "]"
        if inputs:
            return inputs.start_mark.index, inputs.end_mark.index, items
        return key.start_mark.index, key.start_mark.index, f'"inputs":{self._space}{items},{lead}'

    def _first_in_block(self, key: yaml.Node, inputs: yaml.Node | None, entries: Sequence[_Entry]) -> _Edit:
        indent = self._indent(key)
        items = self._block(entries, f"{indent}  ")
        if inputs:
            end = _end_of_line(self._text, inputs)
            return key.end_mark.index, end, f":{self._text[inputs.end_mark.index : end]}{items}"
        end = _end_of_line(self._text, self._keys["version"][1])
        return end, end, f"\n{indent}inputs:{items}"

    def _indent(self, node: yaml.Node) -> str:
        line = _before_on_line(self._text, node)
        return line[: len(line) - len(line.lstrip())]

    def _flow(self, entry: _Entry, step: str | None = None) -> str:
        if self._as_yaml:
            return f"{{{', '.join(_yaml_fields(entry))}}}"
        separators = ("," if step is not None else f",{self._space}", f":{self._space}")
        return json.dumps(entry, ensure_ascii=False, indent=step, separators=separators)

    def _block(self, entries: Sequence[_Entry], indent: str, *, is_flow: bool = True) -> str:
        items = (self._flow(entry) if is_flow else f"\n{indent}  ".join(_yaml_fields(entry)) for entry in entries)
        return "".join(f"\n{indent}- {item}" for item in items)


def _yaml_fields(entry: _Entry) -> list[str]:
    """Returns each field as `key: value`, escaping the characters that JSON allows but YAML refuses or changes."""
    fields = (f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in entry.items())
    return [re.sub("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]", lambda m: f"\\u{ord(m[0]):04x}", f) for f in fields]


class _SettingsEditor:
    """Walks the old and the new settings beside the text's nodes, and writes an edit for each difference."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._root = _outline(text)
        self._is_json = isinstance(self._root, yaml.MappingNode) and bool(self._root.flow_style)

    def document(self, old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[_Edit]:
        if isinstance(self._root, yaml.MappingNode):
            yield from self._mapping(self._root, old, new)
        else:  # the file is empty, or has only comments
            lines = "".join(f"{key}: {self._inline(value)}\n" for key, value in new.items() if value != old[key])
            is_open = self._text and not self._text.endswith("\n")
            yield len(self._text), len(self._text), f"\n{lines}" if is_open else lines

    def _value(self, node: yaml.Node, old: Any, new: Any) -> Iterator[_Edit]:
        if isinstance(node, yaml.MappingNode):
            yield from self._mapping(node, old, new)
        elif isinstance(node, yaml.SequenceNode) and node.value:
            yield from self._sequence(node, old, new)
        elif isinstance(node, yaml.SequenceNode):
            yield _into_empty(node, map(self._inline, new))
        elif node.tag == _ALIAS and isinstance(new, dict):
            entries = [self._entry(key, value) for key, value in _differing(old, new).items()]
            yield node.start_mark.index, node.end_mark.index, f"{{<<: {node.value}, {', '.join(entries)}}}"
        else:
            yield node.start_mark.index, node.end_mark.index, self._inline(new)

    def _mapping(self, node: yaml.MappingNode, old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[_Edit]:
        written = {key.value: value for key, value in node.value}
        changed = _differing(old, new)
        for key in changed.keys() & written.keys():
            yield from self._value(written[key], old[key], new[key])
        added = [self._entry(key, value) for key, value in changed.items() if key not in written]
        if not added:
            return
        if not node.value:
            yield _into_empty(node, added)
        elif node.flow_style:
            yield from _after_in_flow(self._text, node.value[-1][0], node.value[-1][1], added)
        else:
            end, indent = _end_of_line(self._text, node), " " * node.value[0][0].start_mark.column
            yield end, end, "".join(f"\n{indent}{entry}" for entry in added)

    def _sequence(self, node: yaml.SequenceNode, old: Sequence[str], new: Sequence[str]) -> Iterator[_Edit]:
        for kind, start, end, first, last in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
            if kind == "equal":
                continue
            words = [self._inline(word) for word in new[first:last]]
            for item, word in zip(node.value[start:end], words, strict=False):
                yield item.start_mark.index, item.end_mark.index, word
            if extra := words[end - start :]:
                before = node.value[end - 1]
                if node.flow_style:
                    yield from _after_in_flow(self._text, before, before, extra)
                else:
                    yield self._after(before, extra)

    def _after(self, item: yaml.Node, words: Sequence[str]) -> _Edit:
        end = _end_of_line(self._text, item)
        return end, end, "".join(f"\n{_before_on_line(self._text, item)}{word}" for word in words)

    def _entry(self, key: str, value: object) -> str:
        return f"{self._inline(key)}: {self._inline(value)}"

    def _inline(self, value: object) -> str:
        if self._is_json:
            return json.dumps(value, ensure_ascii=False)
        listed = yaml.safe_dump(
            [value], default_flow_style=True, sort_keys=False, allow_unicode=True, width=sys.maxsize
        )
        return listed.strip()[1:-1]


def _differing(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    """The entries that have changed. A role's `needs` among them is whole, but for its keys that have their default."""
    changed = {key: value for key, value in new.items() if value != old.get(key)}
    if isinstance(needs := changed.get("needs"), dict) and "phase" in new:
        changed["needs"] = _differing(Needs().data(), needs)
    return changed


def _into_empty(node: yaml.Node, entries: Iterable[str]) -> _Edit:
    """They go before the closing bracket, and so after any comments."""
    bracket = node.end_mark.index - 1
    return bracket, bracket, ", ".join(entries)


# Positions in a text, and edits to it


def _outline(text: str) -> yaml.Node | None:
    """Like `yaml.compose`, but an alias is a scalar in its own place, and not the node that it refers to."""
    events = yaml.parse(text, Loader)
    starts = (event for event in events if isinstance(event, yaml.NodeEvent))
    return next((_node(event, events) for event in starts), None)


def _node(event: Any, rest: Iterator[Any]) -> yaml.Node:
    if isinstance(event, yaml.AliasEvent):
        return yaml.ScalarNode(_ALIAS, f"*{event.anchor}", *_marks(event, event))
    if isinstance(event, yaml.ScalarEvent):
        return yaml.ScalarNode("", event.value, *_marks(event, event))
    children = []
    while not isinstance(last := next(rest), yaml.CollectionEndEvent):
        children.append(_node(last, rest))
    if isinstance(event, yaml.SequenceStartEvent):
        return yaml.SequenceNode("", children, *_marks(event, last), event.flow_style)
    pairs = list(zip(children[::2], children[1::2], strict=True))
    return yaml.MappingNode("", pairs, *_marks(event, last), event.flow_style)


def _marks(first: Any, last: Any) -> tuple[Any, Any]:
    return first.start_mark, last.end_mark


def _edited(text: str, edits: Iterable[_Edit]) -> str:
    """New lines end as those of the text do."""
    pieces, position = [], 0
    for start, end, replacement in sorted(edits, key=lambda edit: edit[0]):
        pieces += [text[position:start], replacement.replace("\n", "\r\n") if "\r\n" in text else replacement]
        position = end
    return "".join([*pieces, text[position:]])


def _end_of_line(text: str, node: yaml.Node) -> int:
    """The end of the node's last line. The parser's own end mark would include the comments after it."""
    while isinstance(node, yaml.CollectionNode) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    match = re.compile(r"[\r\n]").search(text, len(text[: node.end_mark.index].rstrip()))
    return match.start() if match else len(text)


def _after_in_flow(text: str, first: yaml.Node, last: yaml.Node, entries: Sequence[str], gap: str = " ") -> list[_Edit]:
    """Add entries after the one that runs from `first` to `last`, on lines of their own if it starts its line.

    A comment after that entry is about it, and stays with it.
    """
    end, lead = last.end_mark.index, _before_on_line(text, first)
    comment = re.compile(r"[ \t]*(,?)[ \t]*#[^\r\n]*").match(text, end)
    if comment or not lead.strip():
        gap = "\n" + re.sub(r"\S", " ", lead)
    if not comment:
        return [(end, end, "".join(f",{gap}{entry}" for entry in entries))]
    added = ",".join(gap + entry for entry in entries)
    return [(end, end, "" if comment[1] else ","), (comment.end(), comment.end(), added + comment[1])]


def _before_on_line(text: str, node: yaml.Node) -> str:
    return text[node.start_mark.index - node.start_mark.column : node.start_mark.index]
