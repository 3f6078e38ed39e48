"""A request that can't be carried out."""


class UnusableError(Exception):
    """The request, or a file that it names, can't be used. Each problem says how to fix it."""

    def __init__(self, *problems: str, file: str | None = None) -> None:
        """`file` is the one to open for the first problem."""
        super().__init__("\n".join(problems))
        self.problems, self.file = problems, file


def problems_of(error: UnusableError | OSError) -> tuple[str, ...]:
    """What to tell the operator about an error that ended a command."""
    if isinstance(error, UnusableError):
        return error.problems
    place = f"{error.filename}: " if error.filename else ""
    return (f"{place}{error.strerror or error}. Check the path, its permissions and the free disk space.",)
