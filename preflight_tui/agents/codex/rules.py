"""Codex's `.rules` files. A launch obeys them, but `codex sandbox` does not."""

import ast
import os
import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from preflight_tui.common.blockers import BlockedError, Kind

_EFFECTS = {"forbidden": "is forbidden to run", "prompt": "would need approval to run"}


def require_allowed(folders: Iterable[Path], argv: Sequence[str]) -> None:
    """The strictest matching rule decides, so no `allow` lifts another."""
    spellings = [argv, [os.path.basename(argv[0]), *argv[1:]]] if os.path.isabs(argv[0]) else [argv]
    for path in (path for folder in folders for path in sorted(folder.glob("*.rules"))):
        for line, rule in _literal_rules(path):
            effect, pattern = _EFFECTS.get(str(rule.get("decision"))), rule.get("pattern")
            if effect and isinstance(pattern, list) and any(_matches(pattern, words) for words in spellings):
                raise BlockedError(
                    Kind.COMMAND_REFUSED,
                    f"Codex {effect} `{shlex.join(argv[: len(pattern)])}`, by line {line} of {path}",
                    "Remove or narrow that rule, or launch with `--ignore-rules`.",
                    str(path),
                )


def _matches(pattern: list[Any], argv: Sequence[str]) -> bool:
    choices = (part if isinstance(part, list) else [part] for part in pattern)
    return 0 < len(pattern) <= len(argv) and all(word in choice for choice, word in zip(choices, argv, strict=False))


def _literal_rules(path: Path) -> Iterator[tuple[int, dict[Any, Any]]]:
    """The files are Starlark, which parses as Python. A rule that is computed is beyond this reading."""
    try:
        statements = ast.parse(path.read_bytes()).body
    except (OSError, SyntaxError, ValueError) as error:
        raise BlockedError(
            Kind.BAD_AGENT_CONFIG, f"{path} can't be read: {error}", "Mend Codex's rules.", str(path)
        ) from None
    for call in (each.value for each in statements if isinstance(each, ast.Expr)):
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Name) and call.func.id == "prefix_rule":
            nodes = dict(zip(("pattern", "decision"), call.args, strict=False))
            nodes |= {each.arg: each.value for each in call.keywords if each.arg in ("pattern", "decision")}
            try:
                yield call.lineno, {name: ast.literal_eval(node) for name, node in nodes.items()}
            except (ValueError, TypeError):
                continue
