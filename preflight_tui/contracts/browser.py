"""Judges a browser probe's result against its contract."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from preflight_tui.common.status import Row, Table
from preflight_tui.contracts.result import Judgement, contrasted, envelope_faults, mismatch, own_errors, same
from preflight_tui.manifest.contract import BrowserContract
from preflight_tui.manifest.design import DesignCase

Comparison = tuple[str, object, object]


def judge_browser(
    contract: BrowserContract,
    result: dict[str, Any],
    cases: Sequence[DesignCase],
    hashes: Mapping[str, str],
    *,
    has_design: bool,
    cwd: str = ".",
) -> Judgement:
    """Compares a result with the contract.

    `cases` are the design cases that this check covers, and `hashes` has the sha256 of each pinned input.
    Only a manifest with a design needs `font_sources`, but a result that lists any is always checked.
    """
    comparisons = list(_fields(contract, result))
    if has_design or result.get("font_sources"):
        comparisons += _font_sources(contract, result, cases, hashes, cwd)
    rows = tuple(
        Row(cells=(field, *contrasted(expected, observed)), wrong=() if same(expected, observed) else (2,))
        for field, expected, observed in comparisons
    )
    wrong = [
        mismatch(field, expected, observed) for field, expected, observed in comparisons if not same(expected, observed)
    ]
    faults = own_errors(result) or list(dict.fromkeys(envelope_faults(result) + wrong))
    return Judgement(tuple(faults), Table(columns=("field", "expected", "observed"), rows=rows))


def _fields(contract: BrowserContract, result: dict[str, Any]) -> Iterator[Comparison]:
    for flag in ("launched", "setup", "captured", "teardown"):
        yield flag, True, result.get(flag)
    wanted = contract.data()
    del wanted["kind"]
    for field, expected in wanted.items():
        observed = result.get(field)
        if isinstance(expected, dict) and isinstance(observed, dict) and expected.keys() == observed.keys():
            yield from ((f"{field}.{key}", value, observed[key]) for key, value in expected.items())
        else:
            yield field, expected, observed


def _font_sources(
    contract: BrowserContract, result: dict[str, Any], cases: Sequence[DesignCase], hashes: Mapping[str, str], cwd: str
) -> Iterator[Comparison]:
    listed = result.get("font_sources")
    sources = set()
    for index, entry in enumerate(listed if isinstance(listed, list) else []):
        if source := _source(entry, cwd):
            sources.add(source)
        else:
            yield f"font_sources[{index}]", "a family, a path inside the project and a sha256", [entry]
    yield "font_sources", sorted(contract.fonts), sorted({family for family, _, _ in sources})
    for case in cases:
        for family in contract.fonts:
            yield (
                f"case {case.id}: font_sources[{family}]",
                sorted({font.path for font in case.fonts if font.family == family}),
                sorted({path for name, path, _ in sources if name == family}),
            )
    for family, path, sha256 in sorted(sources):
        if path in hashes and sha256 != hashes[path]:
            prefix = f"case {cases[0].id}: " if cases else ""
            yield f"{prefix}font_sources[{family}].sha256", hashes[path], sha256


def _source(entry: object, cwd: str) -> tuple[str, str, str] | None:
    """The probe names a font from where it started, and the manifest from the project's root."""
    match entry:
        case {"family": str(family), "path": str(path), "sha256": str(sha256)}:
            path = posixpath.normpath(posixpath.join(cwd, path))
            if path.split("/")[0] not in ("", ".", "..") and re.fullmatch("[0-9a-fA-F]{64}", sha256):
                return family, path, sha256.lower()
    return None
