"""Admission for programs that launch coding agents themselves. See docs/python-api.md."""

from preflight_tui.common.release import __version__

TYPE_CHECKING = False  # Importing `typing` would slow the start of `process.keeper`, for which probes wait.
if TYPE_CHECKING:
    from preflight_tui.api import RefusedError, launch

__all__ = ["RefusedError", "__version__", "launch"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from preflight_tui import api

    return getattr(api, name)
