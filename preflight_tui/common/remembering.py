"""A cache for methods that goes when their object does."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar, TypeVarTuple

Owner = TypeVar("Owner")
Value = TypeVar("Value")
Arguments = TypeVarTuple("Arguments")


def remembered(method: Callable[[Owner, *Arguments], Value]) -> Callable[[Owner, *Arguments], Value]:
    """A cache of a bound method would form a cycle with its object, which only the garbage collector can free."""
    name = f"_answers_of_{method.__name__}"

    @wraps(method)
    def ask(owner: Owner, /, *arguments: *Arguments) -> Value:
        answers: dict[object, Value] = owner.__dict__.setdefault(name, {})
        if arguments not in answers:
            answers[arguments] = method(owner, *arguments)
        return answers[arguments]

    return ask
