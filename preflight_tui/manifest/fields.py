"""The base of every model of an operator's file, and the field types that they share."""

import shlex
from collections import Counter
from collections.abc import Hashable, Iterable
from json import dumps
from pathlib import PurePosixPath
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field


class Document(BaseModel):
    """Nothing is coerced, so that YAML's `no` or `5` never passes for the text that was meant."""

    model_config = ConfigDict(frozen=True, strict=True, extra="forbid", allow_inf_nan=False, defer_build=True)


def repeated(values: Iterable[Hashable]) -> list[Hashable]:
    return [value for value, count in Counter(values).items() if count > 1]


def refuse_repeats(what: str, values: Iterable[Hashable]) -> None:
    if twice := repeated(values):
        raise ValueError(f"{what} {twice[0]!r} is repeated. Keep one.")


def _distinct(values: list[str]) -> list[str]:
    refuse_repeats("the name", values)
    return values


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("holds a NUL character. Remove it.")
    return text


def _nonblank(text: str) -> str:
    if not text.strip():
        raise ValueError("is blank. Write some text.")
    return text


def inside(path: str) -> str:
    """A path that stays below its folder, in its plainest spelling."""
    pure = PurePosixPath(path)
    if "\\" in path:
        raise ValueError(f"{path!r} has a backslash. Separate folders with /.")
    if pure.is_absolute() or ".." in pure.parts or not pure.parts:
        raise ValueError(f"{path!r} must be a relative path with no '..'.")
    return str(pure)


def _not_a_shell_line(value: object) -> object:
    if not isinstance(value, str):
        return value
    try:
        words = shlex.split(value)
    except ValueError:
        words = value.split()
    if set(value) & set("|&;<>$*"):
        words = ["sh", "-c", value]
    raise ValueError(f"must be a list, not a shell line. Write {dumps(words, ensure_ascii=False)}")


Text = Annotated[str, Field(max_length=1 << 20), AfterValidator(_without_nul)]
Word = Annotated[str, Field(min_length=1), AfterValidator(_without_nul)]
Prose = Annotated[Text, AfterValidator(_nonblank)]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,79}$")]
Names = Annotated[list[Word], Field(min_length=1), AfterValidator(_distinct)]
Argv = Annotated[list[Word], Field(min_length=1), BeforeValidator(_not_a_shell_line)]
RelativePath = Annotated[Word, AfterValidator(inside)]
Sha256 = Annotated[str, Field(pattern=r"^[0-9a-fA-F]{64}$"), AfterValidator(str.lower)]
Positive = Annotated[float, Field(gt=0)]
