"""Turns a file's text into its document. Each function raises `UnusableError` with the faults in the text."""

from collections.abc import Callable, Iterable
from itertools import chain, islice
from typing import Any, TypeVar

from preflight_tui.common.errors import UnusableError
from preflight_tui.manifest.design import ExportV1
from preflight_tui.manifest.design_v2 import Export, ExportV2
from preflight_tui.manifest.fields import Document
from preflight_tui.manifest.limits import MAX_FAULT_LENGTH, MAX_FAULTS
from preflight_tui.manifest.manifest import Manifest, faults_across_fields
from preflight_tui.manifest.settings import Plan, Settings
from preflight_tui.manifest.syntax import parse_data

D = TypeVar("D", bound=Document)


def parse_manifest(text: str, name: str) -> Manifest:
    data, problems = parse_data(text, name)
    _refuse_unknown_version(Manifest, name, data, known=("1", "2"))
    return _valid(Manifest, name, data, problems, faults_across_fields)


def parse_settings(text: str, name: str) -> Settings:
    return _valid(Settings, name, *parse_data(text, name))


def parse_export(text: str, name: str) -> Export:
    data, problems = parse_data(text, name)
    version = data.get("version", 1) if isinstance(data, dict) else 1
    if str(version) not in ("1", "2"):
        raise _refusal(
            name, [], [f"version: export manifest version {version} is not supported. Export version 1 or 2."]
        )
    return _valid(ExportV2, name, data, problems) if str(version) == "2" else _valid(ExportV1, name, data, problems)


def parse_plan(text: str, name: str) -> dict[str, Any]:
    """Returns all of the plan's data, because the keys that Preflight does not read need approval too."""
    from preflight_tui.manifest.validation import as_json

    data, problems = parse_data(text, name)
    try:
        plan: dict[str, Any] = as_json(data)
    except ValueError:
        fault = "nests too deeply, or holds data that is not Unicode text. Remove that part."
        raise _refusal(name, problems, [fault]) from None
    _valid(Plan, name, plan, problems)
    return plan


def _refuse_unknown_version(document: type[Document], name: str, data: object, known: tuple[str, ...]) -> None:
    """Reports only the version, because the rest of such a file follows rules that this release does not know."""
    from preflight_tui.manifest.validation import validate

    version = data.get("version") if isinstance(data, dict) else None
    if isinstance(version, int | float | str) and str(version) not in known:
        _, faults = validate(document, {"version": version})
        raise _refusal(name, [], [fault for fault in faults if fault.startswith("version: ")])


def _valid(
    document: type[D],
    name: str,
    data: object,
    problems: list[str],
    more_faults: Callable[[dict[str, Any]], Iterable[str]] = lambda _: (),
) -> D:
    from preflight_tui.manifest.validation import validate

    data = {} if data is None else data
    valid, faults = validate(document, data)
    if isinstance(data, dict):
        faults += islice(more_faults(data), MAX_FAULTS + 1)
    if problems or faults or valid is None:
        raise _refusal(name, problems, faults)
    return valid


def _refusal(name: str, problems: list[str], faults: list[str]) -> UnusableError:
    """Builds an error of bounded size. `problems` already start with the file's name, and `faults` do not."""
    lines = chain(problems, (f"{name}: {fault}" for fault in faults))
    reported = [_shortened(line) for line in islice(lines, MAX_FAULTS)]
    if len(problems) + len(faults) > MAX_FAULTS:
        reported.append(
            f"{name}: has more faults than the limit of {MAX_FAULTS:,} that are shown. Is it the right file?"
        )
    return UnusableError(*reported)


def _shortened(line: str) -> str:
    """Cuts the middle out of a long line, since its start names the place and its end gives the fix."""
    half = MAX_FAULT_LENGTH // 2
    return line if len(line) <= MAX_FAULT_LENGTH else f"{line[:half]}…{line[-half:]}"
