"""Editing a YAML or JSON text in place, by the positions that the YAML parser reports."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import yaml

from preflight_tui.manifest.yaml_syntax import Loader

Edit = tuple[int, int, str]
"""The start and end of a span of the text, and what replaces it."""

ALIAS = "alias"
"""The tag of a node that stands for an alias."""


def outline(text: str) -> yaml.Node | None:
    """Like `yaml.compose`, but an alias is a scalar in its own place, and not the node that it refers to."""
    events = yaml.parse(text, Loader)
    starts = (event for event in events if isinstance(event, yaml.NodeEvent))
    return next((_node(event, events) for event in starts), None)


def _node(event: Any, rest: Iterator[Any]) -> yaml.Node:
    if isinstance(event, yaml.AliasEvent):
        return yaml.ScalarNode(ALIAS, f"*{event.anchor}", *_marks(event, event))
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


def edited(text: str, edits: Iterable[Edit]) -> str:
    """New lines end as those of the text do."""
    pieces, position = [], 0
    for start, end, replacement in sorted(edits, key=lambda edit: edit[0]):
        pieces += [text[position:start], replacement.replace("\n", "\r\n") if "\r\n" in text else replacement]
        position = end
    return "".join([*pieces, text[position:]])


def end_of_line(text: str, node: yaml.Node) -> int:
    """The end of the node's last line. The parser's own end mark would include the comments after it."""
    while isinstance(node, yaml.CollectionNode) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    match = re.compile(r"[\r\n]").search(text, len(text[: node.end_mark.index].rstrip()))
    return match.start() if match else len(text)


def after_in_flow(text: str, first: yaml.Node, last: yaml.Node, entries: Sequence[str], gap: str = " ") -> list[Edit]:
    """Add entries after the one that runs from `first` to `last`, on lines of their own if it starts its line.

    A comment after that entry is about it, and stays with it.
    """
    end, lead = last.end_mark.index, before_on_line(text, first)
    comment = re.compile(r"[ \t]*(,?)[ \t]*#[^\r\n]*").match(text, end)
    if comment or not lead.strip():
        gap = "\n" + re.sub(r"\S", " ", lead)
    if not comment:
        return [(end, end, "".join(f",{gap}{entry}" for entry in entries))]
    added = ",".join(gap + entry for entry in entries)
    return [(end, end, "" if comment[1] else ","), (comment.end(), comment.end(), added + comment[1])]


def before_on_line(text: str, node: yaml.Node) -> str:
    return text[node.start_mark.index - node.start_mark.column : node.start_mark.index]
