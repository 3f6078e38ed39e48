"""A probe's verdict under its check's contract."""

from collections.abc import Sequence

from preflight_tui.contracts.browser import judge_browser
from preflight_tui.contracts.frames import cases_served_by
from preflight_tui.contracts.proof import judge_proof
from preflight_tui.contracts.result import Judgement, parse
from preflight_tui.manifest.contract import CommandContract, ProofContract
from preflight_tui.manifest.definition import Definition
from preflight_tui.manifest.manifest import Check


def judge(definition: Definition, check: Check, exit_code: int, result_lines: Sequence[bytes]) -> Judgement:
    """Judges a probe that has ended. A judgement with no faults means READY."""
    failed = (f"exit {exit_code}",) if exit_code else ()
    contract = check.contract
    if isinstance(contract, CommandContract) or (failed and not result_lines):
        return Judgement(failed)
    try:
        result = parse(result_lines)
    except ValueError as error:
        return Judgement((str(error), *failed))
    if isinstance(contract, ProofContract):
        judgement = judge_proof(contract, result)
    else:
        hashes = {pin.path: pin.sha256 for pin in definition.manifest.inputs}
        cases, has_design = cases_served_by(definition, check), definition.manifest.design is not None
        judgement = judge_browser(contract, result, cases, hashes, has_design=has_design, cwd=check.cwd)
    return Judgement(judgement.faults or failed, judgement.table)
