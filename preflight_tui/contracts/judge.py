"""A probe's verdict under its check's contract: its exit status, and what a browser or proof probe reports."""

import json
import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import Any

from preflight_tui.common.blockers import Blocker, Kind
from preflight_tui.common.nested import dig
from preflight_tui.common.record import Record
from preflight_tui.common.status import Row, Table
from preflight_tui.common.text import listed
from preflight_tui.contracts.design import frames
from preflight_tui.contracts.result_lines import parse_result
from preflight_tui.manifest.definition import Definition
from preflight_tui.manifest.manifest import BrowserContract, Check, CommandContract, ProofContract

CONTROLS = ("baseline", "reference", "broken")
OUTCOMES = {"fail_to_pass": ("FAIL", "PASS", "FAIL"), "preserve": ("PASS", "PASS", "FAIL")}
"""For each kind of proof case, what its test must do under each control."""

_ENVELOPE = {"kind": "prerequisite", "status": "READY", "setup": True, "teardown": True}
"""The fields that every result must have."""


class Judgement(Record):
    blockers: tuple[Blocker, ...] = ()
    """There are none if the probe is READY."""
    table: Table | None = None


def judge(definition: Definition, check: Check, exit_code: int, result_lines: Sequence[bytes]) -> Judgement:
    """Judges a probe that has ended. What its result says comes before its exit status, which says less."""
    failed = (Blocker(Kind.COMMAND_FAILED, f"exit {exit_code}"),) if exit_code else ()
    contract = check.contract
    if isinstance(contract, CommandContract) or (failed and not result_lines):
        return Judgement(failed)
    try:
        result = parse_result(result_lines)
    except ValueError as error:
        return Judgement((_broken(str(error)), *failed))
    if isinstance(contract, ProofContract):
        judgement = judge_proof(contract, result)
    else:
        judgement = _judge_browser(definition, check, contract, result)
    return Judgement(judgement.blockers or failed, judgement.table)


# What all results share


class _Comparison(Record):
    """One field of a result, beside what the contract expects there."""

    field: str
    expected: object
    observed: object
    case_id: str | None = None

    @property
    def holds(self) -> bool:
        return _same(self.expected, self.observed)

    @property
    def cells(self) -> tuple[str, str, str]:
        """The field and both values, as text. An unexpected string is quoted, so that "320" can be told from 320."""
        expected, observed = self.expected, self.observed
        if isinstance(observed, str) and not isinstance(expected, str):
            observed = json.dumps(observed, ensure_ascii=False)
        if isinstance(expected, float) and expected.is_integer():
            expected = int(expected)
        field = f"case {self.case_id}: {self.field}" if self.case_id else self.field
        return field, _spelled(expected), _spelled(observed)

    @property
    def blocker(self) -> Blocker:
        field, expected, observed = self.cells
        subjects = (self.case_id,) if self.case_id else ()
        return _broken(f"{field}: expected {expected}, observed {observed}").but(subjects=subjects)


def _broken(reason: str) -> Blocker:
    return Blocker(Kind.CONTRACT_BROKEN, reason)


def _own_errors(result: dict[str, Any]) -> list[Blocker]:
    """The errors that the probe itself listed."""
    errors = result.get("errors") or []
    texts = map(_spelled, errors if isinstance(errors, list) else [errors])
    return [_broken(text).but(quoted=text) for text in texts]


def _envelope_blockers(result: dict[str, Any]) -> list[Blocker]:
    """The probe's own errors or, if it listed none, what is wrong with the fields that every result has."""
    comparisons = [_Comparison(field, expected, result.get(field)) for field, expected in _ENVELOPE.items()]
    return _own_errors(result) or [each.blocker for each in comparisons if not each.holds]


def _same(expected: object, observed: object) -> bool:
    """Compares two values as JSON does: 2 equals 2.0, but 1 does not equal true."""
    if isinstance(expected, dict) and isinstance(observed, dict):
        return expected.keys() == observed.keys() and all(_same(expected[key], observed[key]) for key in expected)
    return expected == observed and isinstance(expected, bool) == isinstance(observed, bool)


def _spelled(value: object) -> str:
    if value is None:
        return "nothing"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


# The browser contract


def _judge_browser(
    definition: Definition, check: Check, contract: BrowserContract, result: dict[str, Any]
) -> Judgement:
    """Only a manifest with a design needs `font_sources`, but a result that lists any is always checked."""
    comparisons = list(_compare_fields(contract, result))
    if definition.manifest.design or result.get("font_sources"):
        comparisons += _compare_fonts(definition, check, contract, result.get("font_sources"))
    wrong = [each.blocker for each in comparisons if not each.holds]
    blockers = _own_errors(result) or dict.fromkeys(_envelope_blockers(result) + wrong)
    rows = tuple(Row(cells=each.cells, wrong=() if each.holds else (2,)) for each in comparisons)
    return Judgement(tuple(blockers), Table(columns=("field", "expected", "observed"), rows=rows))


def _compare_fields(contract: BrowserContract, result: dict[str, Any]) -> Iterator[_Comparison]:
    for flag in ("launched", "setup", "captured", "teardown"):
        yield _Comparison(flag, True, result.get(flag))
    wanted = contract.data()
    del wanted["kind"]
    for field, expected in wanted.items():
        observed = result.get(field)
        if isinstance(expected, dict) and isinstance(observed, dict) and expected.keys() == observed.keys():
            yield from (_Comparison(f"{field}.{key}", expected[key], observed[key]) for key in expected)
        else:
            yield _Comparison(field, expected, observed)


def _compare_fonts(
    definition: Definition, check: Check, contract: BrowserContract, entries: object
) -> Iterator[_Comparison]:
    """The page must load each family from just the files that the check's design cases list, as they are pinned."""
    sources = set()
    for index, entry in enumerate(entries if isinstance(entries, list) else []):
        if source := _font_source(entry, check.cwd):
            sources.add(source)
        else:
            yield _Comparison(f"font_sources[{index}]", "a family, a path inside the project and a sha256", [entry])
    yield _Comparison("font_sources", sorted(contract.fonts), sorted({family for family, _, _ in sources}))

    cases = [frame.case for frame in frames(definition) if frame.fits(check)]
    for case in cases:
        for family in contract.fonts:
            expected = sorted({font.path for font in case.fonts if font.family == family})
            observed = sorted({path for name, path, _ in sources if name == family})
            yield _Comparison(f"font_sources[{family}]", expected, observed, case.id)

    pinned = {pin.path: pin.sha256 for pin in definition.manifest.inputs}
    for family, path, sha256 in sorted(sources):
        if path in pinned and sha256 != pinned[path]:
            yield _Comparison(f"font_sources[{family}].sha256", pinned[path], sha256, cases[0].id if cases else None)


def _font_source(entry: object, cwd: str) -> tuple[str, str, str] | None:
    """The probe names a font from where it started, and the manifest from the project's root."""
    match entry:
        case {"family": str(family), "path": str(path), "sha256": str(sha256)}:
            path = posixpath.normpath(posixpath.join(cwd, path))
            if path.split("/")[0] not in ("", ".", "..") and re.fullmatch("[0-9a-fA-F]{64}", sha256):
                return family, path, sha256.lower()
    return None


# The proof contract


def judge_proof(contract: ProofContract, result: dict[str, Any]) -> Judgement:
    """Each case's test must tell right work from wrong, by its outcome under each control."""
    controls = result.get("controls")
    if not controls and (errors := _own_errors(result)):
        return Judgement(tuple(errors))  # Nothing ran, so a blocker for each cell would only hide the cause.
    if not isinstance(controls, dict):
        ids = tuple(case.id for case in contract.cases)
        reason = f"case {listed(ids)}: controls: no outcome is given by selector, and totals prove nothing"
        return Judgement((_broken(reason).but(subjects=ids), *_envelope_blockers(result)))

    outcomes = {name: dig(controls, dict, name) or {} for name in CONTROLS}
    blockers, rows = [], []
    for case in contract.cases:
        cells, wrong = [case.id, case.kind], []
        for control, expected in zip(CONTROLS, OUTCOMES[case.kind], strict=True):
            observed = outcomes[control].get(case.selector)
            if observed == expected:
                cells.append(expected)
            else:
                blockers.append(_Comparison(f"controls.{control}", expected, observed, case.id).blocker)
                wrong.append(len(cells))
                cells.append(f"{_spelled(observed)}, not {expected}")
        rows.append(Row(cells=tuple(cells), wrong=tuple(wrong)))

    for control in CONTROLS:
        if extra := sorted(outcomes[control].keys() - {case.selector for case in contract.cases}):
            blockers.append(_broken(f"controls.{control}: the contract has no selector {listed(extra)}"))
    if extra := sorted(controls.keys() - set(CONTROLS)):
        blockers.append(_broken(f"controls: there is no control {listed(extra)}"))
    table = Table(columns=("case", "kind", *CONTROLS), rows=tuple(rows))
    return Judgement((*blockers, *_envelope_blockers(result)), table)
