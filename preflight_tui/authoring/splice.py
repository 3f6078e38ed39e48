"""Changes a manifest's inputs in its text, so that every other character stays where it was."""

import json
import re
from collections.abc import Iterator, Sequence

import yaml

from preflight_tui.manifest.manifest import Input
from preflight_tui.manifest.yaml_syntax import Loader

Edit = tuple[int, int, str]


def with_inputs(text: str, old: Sequence[Input], new: Sequence[Input], *, as_yaml: bool) -> str:
    """`new` starts with the paths of `old`, in their order."""
    # YAML's parser gives positions in JSON too, once the little that it would refuse is masked.
    document = yaml.compose(text if as_yaml else re.sub(r"\\.|[^\n\r -~]", _mask, text), Loader)
    keys = {key.value: (key, value) for key, value in document.value}
    edits = list(_refreshes(keys["inputs"][1], old, new)) if old else []
    if added := new[len(old) :]:
        start, end, addition = _addition(text, document, keys, added, as_yaml)
        edits.append((start, end, addition.replace("\n", "\r\n") if "\r\n" in text else addition))
    pieces, position = [], 0
    for start, end, replacement in sorted(edits):
        pieces += [text[position:start], replacement]
        position = end
    return "".join([*pieces, text[position:]])


def _mask(match: re.Match[str]) -> str:
    return " " * len(match[0])


def _refreshes(inputs: yaml.Node, old: Sequence[Input], new: Sequence[Input]) -> Iterator[Edit]:
    for node, before, after in zip(inputs.value, old, new, strict=False):
        for key, value in node.value:
            if key.value in Input.model_fields and getattr(before, key.value) != getattr(after, key.value):
                yield value.start_mark.index, value.end_mark.index, json.dumps(getattr(after, key.value))


def _addition(
    text: str,
    document: yaml.MappingNode,
    keys: dict[str, tuple[yaml.Node, yaml.Node]],
    added: Sequence[Input],
    as_yaml: bool,
) -> Edit:
    key, inputs = keys.get("inputs") or (keys["checks"][0], None)
    indent = _indent(text, key)
    if inputs and inputs.value:
        last = inputs.value[-1]
        if isinstance(inputs, yaml.SequenceNode) and inputs.flow_style:
            lead = f"\n{_indent(text, last)}" if last.start_mark.line > inputs.start_mark.line else " "
            step = (
                _indent(text, last.value[0][0]).removeprefix(lead[1:])
                if last.end_mark.line > last.start_mark.line
                else None
            )
            items = "".join(f",{lead}{_flow(pin, as_yaml, step).replace(chr(10), lead)}" for pin in added)
            return last.end_mark.index, last.end_mark.index, items
        end = _end_of_line(text, (last if last.flow_style else last.value[-1][1]).end_mark.index)
        return end, end, _block(added, " " * inputs.start_mark.column, is_flow=bool(last.flow_style))
    if not document.flow_style:
        if inputs:
            end = _end_of_line(text, inputs.end_mark.index)
            return key.end_mark.index, end, f":{text[inputs.end_mark.index : end]}{_block(added, f'{indent}  ')}"
        end = _end_of_line(text, keys["version"][1].end_mark.index)
        return end, end, f"\n{indent}inputs:{_block(added, f'{indent}  ')}"
    lead = f"\n{indent}" if key.start_mark.line > document.start_mark.line else ""
    items = "[" + ",".join(f"{lead}{indent}{_flow(pin, as_yaml)}" for pin in added) + f"{lead}]"
    if inputs:
        return inputs.start_mark.index, inputs.end_mark.index, items
    return key.start_mark.index, key.start_mark.index, f'"inputs": {items},{lead or " "}'


def _indent(text: str, node: yaml.Node) -> str:
    line = text[node.start_mark.index - node.start_mark.column : node.start_mark.index]
    return line[: len(line) - len(line.lstrip())]


def _end_of_line(text: str, index: int) -> int:
    match = re.compile(r"\r?\n").search(text, index)
    return match.start() if match else len(text)


def _fields(pin: Input) -> list[str]:
    return [f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in pin.model_dump().items()]


def _flow(pin: Input, as_yaml: bool, step: str | None = None) -> str:
    return (
        f"{{{', '.join(_fields(pin))}}}" if as_yaml else json.dumps(pin.model_dump(), ensure_ascii=False, indent=step)
    )


def _block(pins: Sequence[Input], indent: str, *, is_flow: bool = True) -> str:
    return "".join(
        f"\n{indent}- " + (_flow(pin, True) if is_flow else f"\n{indent}  ".join(_fields(pin))) for pin in pins
    )
