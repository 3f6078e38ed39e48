"""A mypy plugin that holds `record.but(...)` to the record's own fields and their types."""

from collections.abc import Callable

from mypy.nodes import ARG_NAMED_OPT
from mypy.plugin import MethodSigContext, Plugin
from mypy.types import CallableType, FunctionLike, Instance


def _signature(context: MethodSigContext) -> FunctionLike:
    """The constructor's parameters, all of them named and optional."""
    constructor = context.type.type.get_method("__init__") if isinstance(context.type, Instance) else None
    if not constructor or not isinstance(constructor.type, CallableType):
        return context.default_signature
    names, types = constructor.type.arg_names[1:], constructor.type.arg_types[1:]
    return context.default_signature.copy_modified(
        arg_names=names, arg_types=types, arg_kinds=[ARG_NAMED_OPT] * len(names)
    )


class RecordPlugin(Plugin):
    def get_method_signature_hook(self, fullname: str) -> Callable[[MethodSigContext], FunctionLike] | None:
        return _signature if fullname.startswith("preflight_tui.") and fullname.endswith(".but") else None


def plugin(version: str) -> type[Plugin]:
    return RecordPlugin
