"""Editing a YAML or JSON text in place, by the positions that the YAML parser reports."""

import re
from collections.abc import Iterable

import yaml

Edit = tuple[int, int, str]
"""The start and end of a span of the text, and what replaces it."""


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


def before_on_line(text: str, node: yaml.Node) -> str:
    return text[node.start_mark.index - node.start_mark.column : node.start_mark.index]
