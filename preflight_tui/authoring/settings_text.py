"""Changes the settings in their text, so that comments and layout stay as they were."""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from typing import Any

import yaml

from preflight_tui.authoring.text_edits import ALIAS, Edit, after_in_flow, before_on_line, edited, end_of_line, outline
from preflight_tui.common.errors import UnusableError
from preflight_tui.manifest.parsing import parse_settings
from preflight_tui.manifest.settings import Settings


def with_settings(text: str, name: str, old: Settings, new: Settings) -> str | None:
    """The text of `new`, which may only add to `old` or replace its words. None if it can't be had safely."""
    changed = edited(text, _Editor(text).document(old.data(), new.data()))
    try:
        # An edit to what an anchor marks would also change the roles that refer to it.
        return changed if parse_settings(changed, name) == new else None
    except UnusableError:
        return None


class _Editor:
    def __init__(self, text: str) -> None:
        self._text = text
        self._root = outline(text)
        self._is_json = isinstance(self._root, yaml.MappingNode) and bool(self._root.flow_style)

    def document(self, old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[Edit]:
        if isinstance(self._root, yaml.MappingNode):
            yield from self._mapping(self._root, old, new)
        else:  # the file is empty, or has only comments
            lines = "".join(f"{key}: {self._inline(value)}\n" for key, value in new.items() if value != old[key])
            is_open = self._text and not self._text.endswith("\n")
            yield len(self._text), len(self._text), f"\n{lines}" if is_open else lines

    def _value(self, node: yaml.Node, old: Any, new: Any) -> Iterator[Edit]:
        if isinstance(node, yaml.MappingNode):
            yield from self._mapping(node, old, new)
        elif isinstance(node, yaml.SequenceNode) and node.value:
            yield from self._sequence(node, old, new)
        elif isinstance(node, yaml.SequenceNode):
            yield _into_empty(node, map(self._inline, new))
        elif node.tag == ALIAS and isinstance(new, dict):
            entries = [self._entry(key, value) for key, value in new.items() if value != old.get(key)]
            yield node.start_mark.index, node.end_mark.index, f"{{<<: {node.value}, {', '.join(entries)}}}"
        else:
            yield node.start_mark.index, node.end_mark.index, self._inline(new)

    def _mapping(self, node: yaml.MappingNode, old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[Edit]:
        written = {key.value: value for key, value in node.value}
        changed = {key: value for key, value in new.items() if value != old.get(key)}
        for key in changed.keys() & written.keys():
            yield from self._value(written[key], old[key], new[key])
        added = [self._entry(key, value) for key, value in changed.items() if key not in written]
        if not added:
            return
        if not node.value:
            yield _into_empty(node, added)
        elif node.flow_style:
            yield from after_in_flow(self._text, node.value[-1][0], node.value[-1][1], added)
        else:
            end, indent = end_of_line(self._text, node), " " * node.value[0][0].start_mark.column
            yield end, end, "".join(f"\n{indent}{entry}" for entry in added)

    def _sequence(self, node: yaml.SequenceNode, old: Sequence[str], new: Sequence[str]) -> Iterator[Edit]:
        for kind, start, end, first, last in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
            if kind == "equal":
                continue
            words = [self._inline(word) for word in new[first:last]]
            for item, word in zip(node.value[start:end], words, strict=False):
                yield item.start_mark.index, item.end_mark.index, word
            if extra := words[end - start :]:
                before = node.value[end - 1]
                if node.flow_style:
                    yield from after_in_flow(self._text, before, before, extra)
                else:
                    yield self._after(before, extra)

    def _after(self, item: yaml.Node, words: Sequence[str]) -> Edit:
        end = end_of_line(self._text, item)
        return end, end, "".join(f"\n{before_on_line(self._text, item)}{word}" for word in words)

    def _entry(self, key: str, value: object) -> str:
        return f"{self._inline(key)}: {self._inline(value)}"

    def _inline(self, value: object) -> str:
        if self._is_json:
            return json.dumps(value, ensure_ascii=False)
        listed = yaml.safe_dump(
            [value], default_flow_style=True, sort_keys=False, allow_unicode=True, width=sys.maxsize
        )
        return listed.strip()[1:-1]


def _into_empty(node: yaml.Node, entries: Iterable[str]) -> Edit:
    """They go before the closing bracket, and so after any comments."""
    bracket = node.end_mark.index - 1
    return bracket, bracket, ", ".join(entries)
