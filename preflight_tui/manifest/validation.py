"""Validates data against a document's annotations, using pydantic.

Loading pydantic takes longer than all the rest of a launch. So documents are plain records, and this module is
imported only for text that is not the approved text.
"""

import json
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
    WrapValidator,
    create_model,
)
from pydantic_core import PydanticUndefined, to_json

from preflight_tui.manifest.bounds import FaultCount, limit_keys, skip_after_many_faults
from preflight_tui.manifest.explain import explain
from preflight_tui.manifest.fields import After, Before, Document, Limits, OneOf
from preflight_tui.manifest.limits import MAX_LIST_ITEMS

D = TypeVar("D", bound=Document)


def validate(document: type[D], data: object) -> tuple[D | None, list[str]]:
    """Returns the document and no faults, or None and the faults in the data."""
    try:
        return _adapter(document).validate_python(data, context=FaultCount()), []
    except ValidationError as error:
        return None, list(explain(error, json_schema(document)))


def as_json(data: object) -> Any:
    """Turns what JSON lacks, such as dates and numeric keys, into text. Raises `ValueError` if it can't."""
    return json.loads(to_json(data))


def json_schema(document: type[Document]) -> dict[str, Any]:
    return _adapter(document).json_schema()


@cache
def _adapter(document: type[Document]) -> TypeAdapter[Any]:
    return TypeAdapter(_model(document))


@cache
def _model(document: type[Document]) -> Any:
    """Builds a pydantic model that validates the document's fields and returns the document."""
    struct = document.__struct_config__
    fields: dict[str, Any] = {struct.tag_field: (Literal[struct.tag], ...)} if struct.tag_field else {}
    for field in msgspec.structs.fields(document):
        default = field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
        written = ... if field.required else msgspec.to_builtins(default)  # as the schema shows it
        rules = Field(written, alias=field.encode_name, validate_default=True)
        fields[f"{field.name}_"] = _translated(field.type), rules  # a bare `copy` would hide pydantic's own method
    # Nothing is coerced, so that YAML's `no` or `5` never passes for the text that was meant.
    config = ConfigDict(strict=True, allow_inf_nan=False, extra="forbid" if struct.forbid_unknown_fields else "ignore")
    model: Any = create_model(document.__name__, __config__=config, __doc__=document.__doc__, **fields)
    if struct.forbid_unknown_fields:
        model = Annotated[model, BeforeValidator(limit_keys)]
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
            return Annotated[origin[_translated(parts[0]), _item(parts[1])], BeforeValidator(limit_keys)]
        case _ if origin:
            return origin[*map(_translated, parts)]
        case type() if issubclass(annotation, Document):
            return _model(annotation)
    return annotation


def _item(annotation: Any) -> Any:
    """Translates the type of a list's items or of a mapping's values."""
    return Annotated[_translated(annotation), WrapValidator(skip_after_many_faults)]
