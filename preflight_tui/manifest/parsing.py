"""From a file's text to its document. Each function raises with every fault that the text has."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from preflight_tui.common.errors import UnusableError
from preflight_tui.manifest.design import Export
from preflight_tui.manifest.fields import Document
from preflight_tui.manifest.manifest import Manifest, faults_across_fields
from preflight_tui.manifest.settings import Plan, Settings
from preflight_tui.manifest.syntax import parse_data

D = TypeVar("D", bound=Document)


def parse_manifest(text: str, name: str) -> Manifest:
    return _valid(Manifest, name, *parse_data(text, name), faults_across_fields)


def parse_settings(text: str, name: str) -> Settings:
    return _valid(Settings, name, *parse_data(text, name))


def parse_export(text: str, name: str) -> Export:
    return _valid(Export, name, *parse_data(text, name))


def parse_plan(text: str, name: str) -> dict[str, Any]:
    """Whole, since the author's own keys are approved too."""
    from preflight_tui.manifest.validation import as_json

    data, problems = parse_data(text, name)
    try:
        plan: dict[str, Any] = as_json(data)
    except ValueError:
        fault = "nests too deeply, or holds data that is not Unicode text. Remove that part."
        raise UnusableError(*problems, f"{name}: {fault}") from None
    _valid(Plan, name, plan, problems)
    return plan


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
    faults += more_faults(data) if isinstance(data, dict) else ()
    if problems or faults or valid is None:
        raise UnusableError(*problems, *(f"{name}: {fault}" for fault in faults))
    return valid
