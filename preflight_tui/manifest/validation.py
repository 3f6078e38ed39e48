"""Validates data against a document's annotations, using pydantic.

Loading pydantic takes longer than all the rest of a launch. So documents are plain records, and this module is
imported only for text that is not the approved text.
"""

import json
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from functools import cache, reduce
from operator import or_
from types import UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import msgspec
from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    create_model,
)
from pydantic_core import ErrorDetails, PydanticOmit, PydanticUndefined, to_json

from preflight_tui.common.text import shown
from preflight_tui.manifest.fields import (
    MAX_FAULTS,
    MAX_KEY_LENGTH,
    MAX_KEYS,
    MAX_LIST_ITEMS,
    After,
    Before,
    Document,
    Limits,
    OneOf,
)

D = TypeVar("D", bound=Document)


def validate(document: type[D], data: object) -> tuple[D | None, list[str]]:
    """Returns the document and no faults, or None and the faults in the data."""
    try:
        return _validator(document).validate_python(data, context=_FaultCount()), []
    except ValidationError as error:
        return None, list(_explain(error, json_schema(document)))


def as_json(data: object) -> Any:
    """Turns what JSON lacks, such as dates and numeric keys, into text. Raises `ValueError` if it can't."""
    return json.loads(to_json(data))


def json_schema(document: type[Document]) -> dict[str, Any]:
    return _validator(document).json_schema()


# Building a pydantic model from a document's annotations


@cache
def _validator(document: type[Document]) -> TypeAdapter[Any]:
    return TypeAdapter(_model(document))


@cache
def _model(document: type[Document]) -> Any:
    """Builds a pydantic model that validates the document's fields and returns the document."""
    struct = document.__struct_config__
    fields: dict[str, Any] = {struct.tag_field: (Literal[struct.tag], ...)} if struct.tag_field else {}
    for field in msgspec.structs.fields(document):
        default = field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
        written = ... if field.required else msgspec.to_builtins(default)  # as the schema shows it
        # An empty list needs no converting, and may be the default of a key that can't be written as one.
        rules = Field(written, alias=field.encode_name, validate_default=written != [])
        fields[f"{field.name}_"] = _translated(field.type), rules  # a bare `copy` would hide pydantic's own method
    # Nothing is coerced, so that YAML's `no` or `5` never passes for the text that was meant.
    config = ConfigDict(strict=True, allow_inf_nan=False, extra="forbid" if struct.forbid_unknown_fields else "ignore")
    model: Any = create_model(document.__name__, __config__=config, __doc__=document.__doc__, **fields)
    if struct.forbid_unknown_fields:
        model = Annotated[model, BeforeValidator(_limit_keys)]
    names = document.__struct_fields__
    return Annotated[model, AfterValidator(lambda valid: document(**{n: getattr(valid, f"{n}_") for n in names}))]


def _translated(annotation: Any) -> Any:
    origin, parts = get_origin(annotation), get_args(annotation)
    match annotation:
        case Limits():
            return Field(**annotation.keywords)
        case Before():
            return BeforeValidator(annotation.function, annotation.accepts or PydanticUndefined)
        case After():
            return AfterValidator(annotation.function)
        case _ if origin is Annotated and isinstance(parts[1], OneOf):
            return Literal[*parts[1].values]
        case _ if origin in (Union, UnionType):
            return reduce(or_, map(_translated, parts))
        case _ if origin is list:
            return Annotated[origin[_item(parts[0])], Field(max_length=MAX_LIST_ITEMS)]
        case _ if origin is dict:
            return Annotated[origin[_translated(parts[0]), _item(parts[1])], BeforeValidator(_limit_keys)]
        case _ if origin:
            return origin[*map(_translated, parts)]
        case type() if issubclass(annotation, Document):
            return _model(annotation)
    return annotation


def _item(annotation: Any) -> Any:
    """Translates the type of a list's items or of a mapping's values."""
    return Annotated[_translated(annotation), WrapValidator(_skip_after_many_faults)]


# Pydantic holds every fault in memory, and a file within the size limits can have millions. These keep it from
# collecting more than will be reported.


class _FaultCount:
    """The context of one validation: how many faults its lists and mappings have had so far."""

    total = 0


def _skip_after_many_faults(item: object, validate: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
    """Validates one item of a list or mapping, unless the file already has more faults than are reported."""
    count = info.context
    assert isinstance(count, _FaultCount)
    earlier = count.total
    if earlier > MAX_FAULTS:
        raise PydanticOmit
    try:
        return validate(item)
    except ValidationError as error:
        count.total = earlier + error.error_count()
        raise


def _limit_keys(value: object) -> object:
    """Each key of a mapping can be a fault, and is repeated in the place of every fault below it."""
    if isinstance(value, dict):
        if len(value) > MAX_KEYS:
            raise ValueError(f"has more than the limit of {MAX_KEYS:,} keys.")
        if any(len(str(key)) > MAX_KEY_LENGTH for key in value):
            raise ValueError(f"has a key over the limit of {MAX_KEY_LENGTH:,} characters.")
    return value


# Rewording pydantic's errors, so that each names the place in the file and the fix


_EXPECTED = {
    "list_type": "a list",
    "dict_type": "a mapping of keys to values",
    "model_type": "a mapping of keys to values",
    "model_attributes_type": "a mapping of keys to values",
    "int_type": "a whole number with no quotes",
    "float_type": "a number with no quotes",
    "finite_number": "a finite number",
    "bool_type": "true or false with no quotes",
}


def _explain(error: ValidationError, schema: dict[str, Any]) -> Iterator[str]:
    keys = {key for part in (schema, *schema.get("$defs", {}).values()) for key in part.get("properties", {})}
    for detail in error.errors(include_url=False):
        place = _place(detail["loc"])
        message = _message(detail, keys)
        yield f"{place}: {message}" if place else message


def _place(location: Sequence[int | str]) -> str:
    # A tagged union puts its tag after the field, where the file has no such key.
    steps = [step for index, step in enumerate(location) if location[index - 1 : index] != ("contract",)]
    place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps if step != "[key]")
    return shown(place.removeprefix("."))


def _message(detail: ErrorDetails, keys: set[str]) -> str:
    value, context = detail["input"], detail.get("ctx", {})
    match detail["type"]:
        case "value_error":
            return str(context["error"])
        case "missing":
            return "is required. Add it."
        case "extra_forbidden":
            close = get_close_matches(str(detail["loc"][-1]).strip().lower(), keys, n=1)
            if close and close[0] != detail["loc"][-1]:
                return f"is not a known key here. Did you mean {close[0]!r}?"
            return "is not a known key here. Remove it."
        case "string_type" if isinstance(value, dict) and list(value.values()) == [None]:
            return f'must be text, but YAML reads braces as a mapping. Quote it: "{{{next(iter(value))}}}"'
        case "string_type" if value is None:
            return "has no value. Write the text, in quotes."
        case "string_type":
            return f"must be text, but was read as {_found(value)}. Quote it."
        case "too_long":
            return f"has more than the limit of {context['max_length']:,} entries."
        case "too_short" | "string_too_short":
            return "must not be empty."
        case "union_tag_not_found" | "union_tag_invalid":
            return "needs a kind: 'command', 'browser' or 'proof'."
        case "literal_error":
            return f"must be {context['expected']}, not {_found(value)}."
        case "string_pattern_mismatch":
            return f"{_found(value)} must match {context['pattern'].strip('^$')}"
        case kind if kind in _EXPECTED:
            return f"must be {_EXPECTED[kind]}, not {_found(value)}."
    return detail["msg"].replace("Input should", "must") + "."


def _found(value: object) -> str:
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "a mapping"
    return shown(json.dumps(value, default=str, ensure_ascii=False)[:80])
