"""Codex's `.rules` files. A launch obeys them and `codex sandbox` does not, so the helper asks Codex about them."""

import json
import shlex
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from preflight_tui.common.blockers import BlockedError, Kind
from preflight_tui.common.nested import dig
from preflight_tui.common.text import excerpt
from preflight_tui.process.command import Command
from preflight_tui.process.supervisor import Supervisor

_EFFECTS = {"forbidden": "is forbidden to run", "prompt": "would need approval to run"}
_SECONDS = 60


def require_allowed(folders: Iterable[Path], argv: Sequence[str], codex: Command, supervisor: Supervisor) -> None:
    """`codex` starts Codex with no arguments. The strictest rule decides, so no file's `allow` lifts another's rule."""
    for path in (path for folder in folders for path in sorted(folder.glob("*.rules"))):
        for rule in _matching_rules(path, argv, codex, supervisor):
            if effect := _EFFECTS.get(dig(rule, str, "decision") or ""):
                words = dig(rule, list, "matchedPrefix") or list(argv)
                raise BlockedError(
                    Kind.COMMAND_REFUSED,
                    f"Codex {effect} `{shlex.join(argv[: len(words)])}`, by {_place(path, words)}",
                    "Remove or narrow that rule, or launch with `--ignore-rules`.",
                    str(path),
                )


def _matching_rules(path: Path, argv: Sequence[str], codex: Command, supervisor: Supervisor) -> list[object]:
    asking = [*codex.argv, "execpolicy", "check", "--resolve-host-executables", "--rules", str(path), "--", *argv]
    answer = bytearray()
    with tempfile.TemporaryFile() as errors:
        supervisor.run(codex.but(argv=asking, timeout=_SECONDS, stderr=errors), answer.extend)
        try:
            return [dig(each, dict, "prefixRuleMatch") for each in json.loads(answer)["matchedRules"]]
        except (ValueError, LookupError, TypeError):
            errors.seek(0)
            words = excerpt(errors.read().decode(errors="replace"))
            reason = f"{path} can't be read: {words}"
            raise BlockedError(Kind.BAD_AGENT_CONFIG, reason, "Mend Codex's rules.", str(path), quoted=words) from None


def _place(path: Path, words: Sequence[str]) -> str:
    """Codex does not say where a rule is, so a line is named only if it alone has all of the rule's words."""
    lines = enumerate(path.read_text(errors="replace").splitlines(), 1)
    found = [number for number, line in lines if all(json.dumps(word) in line for word in words)]
    return f"line {found[0]} of {path}" if len(found) == 1 else f"a rule in {path}"
