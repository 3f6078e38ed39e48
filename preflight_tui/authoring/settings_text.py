"""Changes the settings in their text, so that comments and layout stay as they were."""

import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from typing import Any

import yaml

from preflight_tui.authoring.text_edits import Edit, before_on_line, edited, end_of_line
from preflight_tui.common.errors import UnusableError
from preflight_tui.manifest.parsing import parse_settings
from preflight_tui.manifest.settings import Settings
from preflight_tui.manifest.yaml_syntax import Loader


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
        self._root = yaml.compose(text, Loader)
        self._is_json = isinstance(self._root, yaml.MappingNode) and bool(self._root.flow_style)

    def document(self, old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[Edit]:
        if isinstance(self._root, yaml.MappingNode):
            yield from self._mapping(self._root, old, new)
        else:  # the file is empty, or has only comments
            lines = "".join(f"{key}: {self._inline(value)}\n" for key, value in new.items() if value != old[key])
            is_open = self._text and not self._text.endswith("\n")
            yield len(self._text), len(self._text), f"\n{lines}" if is_open else lines

    def _value(self, node: yaml.Node, old: Any, new: Any) -> Iterator[Edit]:
        if isinstance(node, yaml.MappingNode) and node.value:
            yield from self._mapping(node, old, new)
        elif isinstance(node, yaml.SequenceNode) and node.value:
            yield from self._sequence(node, old, new)
        else:
            yield node.start_mark.index, node.end_mark.index, self._inline(new)

    def _mapping(self, node: yaml.MappingNode, old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[Edit]:
        written = {key.value: value for key, value in node.value}
        changed = {key: value for key, value in new.items() if value != old.get(key)}
        for key in changed.keys() & written.keys():
            yield from self._value(written[key], old[key], new[key])
        added = [f"{self._inline(key)}: {self._inline(value)}" for key, value in changed.items() if key not in written]
        if not added:
            return
        if not node.value:
            yield node.start_mark.index + 1, node.start_mark.index + 1, ", ".join(added)
        elif node.flow_style:
            yield self._after_in_flow(node.value[-1][0], node.value[-1][1], added)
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
                yield self._after_in_flow(before, before, extra) if node.flow_style else self._after(before, extra)

    def _after_in_flow(self, first: yaml.Node, last: yaml.Node, entries: Sequence[str]) -> Edit:
        """Add entries after the one that runs from `first` to `last`, on lines of their own if it has one."""
        lead = before_on_line(self._text, first)
        gap = f"\n{lead}" if not lead.strip() else " "
        return last.end_mark.index, last.end_mark.index, "".join(f",{gap}{entry}" for entry in entries)

    def _after(self, item: yaml.Node, words: Sequence[str]) -> Edit:
        end = end_of_line(self._text, item)
        return end, end, "".join(f"\n{before_on_line(self._text, item)}{word}" for word in words)

    def _inline(self, value: object) -> str:
        if self._is_json:
            return json.dumps(value, ensure_ascii=False)
        listed = yaml.safe_dump(
            [value], default_flow_style=True, sort_keys=False, allow_unicode=True, width=sys.maxsize
        )
        return listed.strip()[1:-1]
