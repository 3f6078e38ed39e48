"""Reads YAML as plain data. It reports repeated keys, and refuses a file that would expand past the limits."""

import re
from typing import Any

import yaml

from preflight_tui.common.errors import UnusableError
from preflight_tui.manifest.fields import MAX_FAULTS, MAX_VALUES, MAX_YAML_DEPTH, MAX_YAML_NUMBER_LENGTH, TooLargeError

_NUMBER = re.compile(r"[-+]?[0-9][0-9a-fA-Fx_:.]*")
_TOO_DEEP = f"nests deeper than the limit of {MAX_YAML_DEPTH} levels."

Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def parse_yaml(text: str, name: str) -> tuple[Any, list[str]]:
    try:
        faults = _measure(text, name)
        return yaml.load(text, Loader), faults
    except yaml.MarkedYAMLError as error:
        raise UnusableError(f"{name}: {_explain(error, text)}") from None
    except (KeyError, AttributeError, IndexError):  # how PyYAML's constructors fail on `!!bool maybe`
        raise UnusableError(f"{name}: is not valid YAML: a value does not suit its !! tag. Remove the tag.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise UnusableError(f"{name}: is not valid YAML: {str(error).splitlines()[0]}.") from None


class _OpenCollection:
    """A list or mapping whose end has not been read yet."""

    def __init__(self, anchor: str | None, is_mapping: bool) -> None:
        self.anchor = anchor
        self.is_mapping = is_mapping
        self.keys: set[str] = set()
        self.children = 0
        self.size = 1


def _measure(text: str, name: str) -> list[str]:
    """Applies the limits to the parser's events, before any value is built. Returns a fault for each repeated key."""
    faults: list[str] = []
    sizes: dict[str | None, int] = {}
    stack = [_OpenCollection(None, is_mapping=False)]
    for event in yaml.parse(text, Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            stack.append(_OpenCollection(event.anchor, isinstance(event, yaml.MappingStartEvent)))
            if len(stack) > MAX_YAML_DEPTH:
                raise UnusableError(f"{name}: {_TOO_DEEP}")
            continue
        if isinstance(event, yaml.CollectionEndEvent):
            closed = stack.pop()
            size = sizes[closed.anchor] = closed.size
        elif isinstance(event, yaml.AliasEvent):
            encloses = any(parent.anchor == event.anchor for parent in stack)
            size = MAX_VALUES if encloses else sizes.get(event.anchor, 1)
        elif isinstance(event, yaml.ScalarEvent):
            _refuse_long_number(event, name)
            # Long text counts for more, so that aliases can't multiply it without limit.
            size = sizes[event.anchor] = 1 + len(event.value) // 64
            if stack[-1].is_mapping and stack[-1].children % 2 == 0:
                if event.value in stack[-1].keys and event.start_mark and len(faults) <= MAX_FAULTS:
                    line = event.start_mark.line + 1
                    faults.append(f"{name}: line {line}: the key {event.value!r} is repeated. Keep one.")
                stack[-1].keys.add(event.value)
        else:
            continue
        stack[-1].children += 1
        stack[-1].size += size
        if stack[-1].size > MAX_VALUES:
            raise TooLargeError(name, " once aliases are expanded")
    return faults


def _refuse_long_number(event: yaml.ScalarEvent, name: str) -> None:
    """Converting a very long number takes minutes, and Python refuses to print it."""
    is_quoted_text = event.style and not event.tag
    if len(event.value) > MAX_YAML_NUMBER_LENGTH and not is_quoted_text and _NUMBER.fullmatch(event.value):
        raise UnusableError(f"{name}: has a number over the limit of {MAX_YAML_NUMBER_LENGTH:,} characters. Quote it.")


def _explain(error: yaml.MarkedYAMLError, text: str) -> str:
    if "nesting depth" in str(error.problem):  # libyaml reads ahead, and may meet its own limit first
        return _TOO_DEEP
    number = error.problem_mark.line if error.problem_mark else 0
    line = "".join(text.splitlines()[number : number + 1])
    if "\t" in line[: len(line) - len(line.lstrip())]:
        fix = "Indent with spaces, not tabs."
    elif odd := re.search(r"(?m)(?:^ *|:)([^\S\x00-\x7f])", text):  # YAML reads on, and fails lines later
        number = text.count("\n", 0, odd.start(1))
        fix = f"U+{ord(odd[1]):04X} is not a plain space. Replace it with one."
    elif any(word in line for word in ("{python}", "{runtime}", "{workspace}", "{handoff}")):
        fix = 'Quote text that starts with a brace, as in "{python}".'
    else:
        fix = "Check the indentation and brackets, and quote text that holds a colon."
    return f"line {number + 1}: is not valid YAML: {error.problem}. {fix}"
