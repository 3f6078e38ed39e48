"""What the models of an operator's files are made of: their base, the rules for a field, and the shared field types."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from json import dumps
from pathlib import PurePosixPath
from typing import Annotated, Any

from preflight_tui.common.errors import UnusableError
from preflight_tui.common.record import Record
from preflight_tui.common.shell import words_in

# The limits on one file, which bound the time and memory that reading it can take
MAX_BYTES = 8 * 1024 * 1024
MAX_VALUES = 400_000
"""Each key, scalar, list and mapping counts as one. A manifest with 20,000 inputs has about 240,000."""
MAX_YAML_DEPTH = 50
MAX_YAML_NUMBER_LENGTH = 1_000
MAX_LIST_ITEMS = 50_000
MAX_KEYS = 1_000
MAX_KEY_LENGTH = 1_000
MAX_FAULTS = 1_000
"""How many faults of one file are reported."""
MAX_FAULT_LENGTH = 2_000


class TooLargeError(UnusableError):
    """A file has more than `MAX_VALUES` values."""

    def __init__(self, name: str, when: str = "") -> None:
        super().__init__(f"{name}: has more than the limit of {MAX_VALUES:,} values{when}. Make it smaller.")


class Document(Record, forbid_unknown_fields=True):
    """A part of an operator's file. Rules for one field go in its annotation, and others in `__post_init__`."""


class Limits:
    """Keywords for pydantic's `Field`."""

    def __init__(self, **keywords: Any) -> None:
        self.keywords = keywords


class OneOf(Record):
    """Like `Literal`, for values that come from a table."""

    values: tuple[str, ...]


class Before(Record):
    """Takes a value as it was written, and returns it as the annotation wants it or raises `ValueError`."""

    function: Callable[[Any], object]
    accepts: object = None
    """The type that editors should allow, where that is wider than the annotation."""


class After(Record):
    """As `Before`, for a value that already suits the annotation."""

    function: Callable[[Any], object]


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
    """Returns the path normalised. Raises `ValueError` unless it is relative and stays inside its folder."""
    pure = PurePosixPath(path)
    if "\\" in path:
        raise ValueError(f"{path!r} has a backslash. Separate folders with /.")
    if pure.is_absolute() or ".." in pure.parts or not pure.parts:
        raise ValueError(f"{path!r} must be a relative path with no '..'.")
    return str(pure)


def _not_a_shell_line(value: object) -> object:
    if not isinstance(value, str):
        return value
    if len(value) > MAX_FAULT_LENGTH:
        raise ValueError("must be a list, not a shell line. Write each word as an item.")
    words = ["sh", "-c", value] if set(value) & set("|&;<>$*()") else words_in(value.replace("\n", " "))
    raise ValueError(f"must be a list, not a shell line. Write {dumps(words, ensure_ascii=False)}")


def _folder(path: str) -> str:
    pure = PurePosixPath(path)
    if pure.is_absolute() or ".." in pure.parts:
        raise ValueError(
            f"{path!r} must be a folder inside the project. Write it from the project's root, with no '..'."
        )
    return inside(path) if pure.parts else "."


def _pattern(pattern: str) -> str:
    from pathspec import GitIgnoreSpec

    body = pattern.removeprefix("!")
    if {".", ".."}.intersection(body.split("/")):
        raise ValueError(f"{pattern!r} has '.' or '..' as a folder. Write it from the project's root, as in /src.")
    try:
        GitIgnoreSpec.from_lines([pattern])
    except (ValueError, re.error):
        raise ValueError(f"{pattern!r} is not a Git-style pattern. Write it as a line of .gitignore.") from None
    return pattern


Text = Annotated[str, Limits(max_length=1 << 20), After(_without_nul)]
Word = Annotated[str, Limits(min_length=1), After(_without_nul)]
Prose = Annotated[Text, After(_nonblank)]
Name = Annotated[str, Limits(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,79}$")]
Names = Annotated[list[Word], Limits(min_length=1), After(_distinct)]
Argv = Annotated[list[Word], Limits(min_length=1), Before(_not_a_shell_line)]
RelativePath = Annotated[Word, After(inside)]
Folder = Annotated[Word, After(_folder)]
Pattern = Annotated[Word, After(_pattern)]
Sha256 = Annotated[str, Limits(pattern=r"^[0-9a-fA-F]{64}$"), After(str.lower)]
Positive = Annotated[float, Limits(gt=0)]
