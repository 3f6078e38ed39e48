"""The table of toolchains."""

from functools import cache
from importlib import import_module

from preflight_tui.toolchains.base import Toolchain

TOOLCHAINS = (
    "python",
    "node",
    "rust",
    "go",
    "c",
    "jvm",
)
"""Each is a module or package here."""


@cache
def load_toolchains() -> tuple[type[Toolchain], ...]:
    return tuple(import_module(f"preflight_tui.toolchains.{name}").TOOLCHAIN for name in TOOLCHAINS)
