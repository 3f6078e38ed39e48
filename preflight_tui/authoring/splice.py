"""Changes a manifest's inputs in its text, so that every other character stays where it was."""

import json
import re
from collections.abc import Iterator, Sequence

import yaml

from preflight_tui.authoring.text_edits import ALIAS, Edit, after_in_flow, before_on_line, edited, end_of_line, outline
from preflight_tui.manifest.manifest import Input


def with_inputs(text: str, old: Sequence[Input], new: Sequence[Input], *, as_yaml: bool) -> str:
    """Returns the manifest's text with the `new` inputs in place of the `old`.

    `new` must start with the paths of `old`, in order. Raises `ValueError` if the text can't be edited.
    """
    try:
        layout = _Layout(text, as_yaml)
        edits = [*layout.refreshes(old, new), *layout.additions(new[len(old) :])]
    except (yaml.YAMLError, KeyError) as error:
        raise ValueError(error) from None
    return edited(text, edits)


class _Layout:
    """Finds positions in a manifest's text, and writes edits that match its indentation and style."""

    def __init__(self, text: str, as_yaml: bool) -> None:
        self._text, self._as_yaml = text, as_yaml
        # The YAML parser finds positions in JSON too, once escapes and unusual characters are replaced with spaces.
        masked = text if as_yaml else re.sub(r"\\.|[^\n\r -~]", lambda match: " " * len(match[0]), text)
        document = outline(masked)
        assert isinstance(document, yaml.MappingNode)  # it has loaded as a manifest
        self._document = document
        self._keys = {key.value: (key, value) for key, value in self._document.value}
        if "inputs" in self._keys and self._keys["inputs"][1].tag == ALIAS:
            raise ValueError("the inputs are written elsewhere")
        key, value = self._keys["version"]
        is_compact = not as_yaml and value.start_mark.index == key.end_mark.index + 1
        self._space = "" if is_compact else " "

    def refreshes(self, old: Sequence[Input], new: Sequence[Input]) -> Iterator[Edit]:
        for node, before, after in zip(self._keys["inputs"][1].value if old else (), old, new, strict=False):
            for key, value in node.value if node.tag != ALIAS else ():
                if key.value in Input.__struct_fields__ and getattr(before, key.value) != getattr(after, key.value):
                    yield value.start_mark.index, value.end_mark.index, json.dumps(getattr(after, key.value))

    def additions(self, pins: Sequence[Input]) -> Iterator[Edit]:
        if not pins:
            return
        key, inputs = self._keys.get("inputs") or (self._keys["checks"][0], None)
        if inputs and inputs.value:
            yield from self._after_flow(inputs, pins) if inputs.flow_style else self._after_block(inputs, pins)
        elif inputs and "#" in self._text[key.end_mark.index : inputs.end_mark.index]:
            bracket = inputs.end_mark.index - 1  # the comments stay, so the brackets must too
            yield bracket, bracket, ", ".join(map(self._flow, pins))
        elif self._document.flow_style:
            yield self._first_in_flow(key, inputs, pins)
        else:
            yield self._first_in_block(key, inputs, pins)

    def _after_flow(self, inputs: yaml.Node, pins: Sequence[Input]) -> Iterator[Edit]:
        last = inputs.value[-1]
        indent, first_key = self._indent(last), last if last.tag == ALIAS else last.value[0][0]
        is_spread = first_key.start_mark.line > last.start_mark.line
        step = self._indent(first_key).removeprefix(indent) if is_spread else None
        items = [self._flow(pin, step).replace("\n", f"\n{indent}") for pin in pins]
        yield from after_in_flow(self._text, last, last, items, self._space)

    def _after_block(self, inputs: yaml.Node, pins: Sequence[Input]) -> Iterator[Edit]:
        last = inputs.value[-1]
        dashes = re.findall(r"^ *(?=-)", self._text[: last.start_mark.index], re.MULTILINE)
        end = end_of_line(self._text, last)
        yield end, end, self._block(pins, "".join(dashes[-1:]), is_flow=last.tag == ALIAS or bool(last.flow_style))

    def _first_in_flow(self, key: yaml.Node, inputs: yaml.Node | None, pins: Sequence[Input]) -> Edit:
        indent = self._indent(key)
        if key.start_mark.line > self._document.start_mark.line:
            lead = f"\n{indent}"
            lines = ",".join(f"\n{self._flow(pin, indent)}" for pin in pins)
            items = "[" + lines.replace("\n", lead + indent) + f"{lead}]"
        else:
            lead = self._space
            items = "[" + f",{lead}".join(map(self._flow, pins)) + "]"
        if inputs:
            return inputs.start_mark.index, inputs.end_mark.index, items
        return key.start_mark.index, key.start_mark.index, f'"inputs":{self._space}{items},{lead}'

    def _first_in_block(self, key: yaml.Node, inputs: yaml.Node | None, pins: Sequence[Input]) -> Edit:
        indent = self._indent(key)
        items = self._block(pins, f"{indent}  ")
        if inputs:
            end = end_of_line(self._text, inputs)
            return key.end_mark.index, end, f":{self._text[inputs.end_mark.index : end]}{items}"
        end = end_of_line(self._text, self._keys["version"][1])
        return end, end, f"\n{indent}inputs:{items}"

    def _indent(self, node: yaml.Node) -> str:
        line = before_on_line(self._text, node)
        return line[: len(line) - len(line.lstrip())]

    def _flow(self, pin: Input, step: str | None = None) -> str:
        if self._as_yaml:
            return f"{{{', '.join(_yaml_fields(pin))}}}"
        separators = ("," if step is not None else f",{self._space}", f":{self._space}")
        return json.dumps(pin.data(), ensure_ascii=False, indent=step, separators=separators)

    def _block(self, pins: Sequence[Input], indent: str, *, is_flow: bool = True) -> str:
        items = (self._flow(pin) if is_flow else f"\n{indent}  ".join(_yaml_fields(pin)) for pin in pins)
        return "".join(f"\n{indent}- {item}" for item in items)


def _yaml_fields(pin: Input) -> list[str]:
    """Returns each field as `key: value`, escaping the characters that JSON allows but YAML refuses or changes."""
    fields = (f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in pin.data().items())
    return [re.sub("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]", lambda m: f"\\u{ord(m[0]):04x}", f) for f in fields]
