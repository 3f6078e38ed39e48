"""The two ways in which work stops short."""

from preflight_tui.common.status import Blocker


class UnusableError(Exception):
    """The request, or a file that it names, can't be used. Each problem says how to fix it."""

    def __init__(self, *problems: str) -> None:
        super().__init__("\n".join(problems))
        self.problems = problems


class BlockedError(Exception):
    """Something that a verdict needs can't be established."""

    def __init__(self, reason: str, recovery: str = "", file: str | None = None, accept: tuple[str, ...] = ()) -> None:
        super().__init__(reason)
        self.blocker = Blocker(reason=reason, recovery=recovery, file=file, accept=accept)


class CannotRehearseError(BlockedError):
    """The launch may well work, but no rehearsal can show it, as with an interactive start."""


def problems_of(error: UnusableError | OSError) -> tuple[str, ...]:
    """What to tell the operator about an error that ended a command."""
    if isinstance(error, UnusableError):
        return error.problems
    place = f"{error.filename}: " if error.filename else ""
    return (f"{place}{error.strerror or error}. Check the path, its permissions and the free disk space.",)
