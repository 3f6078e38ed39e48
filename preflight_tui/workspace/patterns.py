"""Choosing files with Git-style patterns, which read as the lines of a `.gitignore` in the project's root."""

from collections.abc import Iterable, Sequence


def within(prefix: str, paths: Iterable[str]) -> list[str]:
    """Of paths from the top of the repository, those in the project, made relative to it."""
    return [path.removeprefix(prefix) for path in paths if path.startswith(prefix)]


def matching(patterns: Sequence[str], paths: Iterable[str]) -> list[str]:
    """The paths that the patterns select. Paths are relative to the project, and one outside it never matches."""
    if not patterns:
        return []
    from pathspec import GitIgnoreSpec

    selection = GitIgnoreSpec.from_lines(patterns)
    return [path for path in paths if not path.startswith("../") and selection.match_file(path)]


def unmatched(patterns: Sequence[str], paths: Iterable[str]) -> list[str]:
    """The patterns that select none of the paths. One that starts with `!` only takes away, so it need not match."""
    candidates = list(paths)
    return [pattern for pattern in patterns if not pattern.startswith("!") and not matching([pattern], candidates)]
