"""The commands that run nothing and write nothing."""

from argparse import Namespace
from collections.abc import Callable

from preflight_tui.cli.outcome import conclude, run_of
from preflight_tui.cli.streams import as_json, emit, say
from preflight_tui.common.errors import UnusableError
from preflight_tui.common.text import counted
from preflight_tui.manifest.manifest import Manifest
from preflight_tui.manifest.settings import Settings
from preflight_tui.observe.observer import Observer
from preflight_tui.observe.review import review
from preflight_tui.observe.view import RunView
from preflight_tui.reporting.report import report as json_report


def status(options: Namespace) -> int:
    return conclude(Observer(run_of(options)).view(), options)


def report(options: Namespace) -> int:
    from preflight_tui.reporting.documents import junit, markdown

    view = Observer(run_of(options)).view()
    formats: dict[str, Callable[[RunView], str]] = {
        "markdown": markdown,
        "junit": junit,
        "json": lambda v: as_json(json_report(v)),
    }
    emit(formats[options.format](view))
    return 2 if view.errors else 0


def validate(options: Namespace) -> int:
    run = run_of(options)
    disk = review(run).disk
    definition, plan = disk.definition, disk.definition.settings.plan
    is_plan_unwritten = plan and not (run.root / plan).exists()
    if problems := (*(() if is_plan_unwritten else disk.plan_problems), *disk.export_problems):
        raise UnusableError(*problems)
    manifest = definition.manifest
    contents = f"{counted(len(manifest.checks), 'check')}, {counted(len(manifest.inputs), 'input')}"
    say(f"{definition.manifest_path} is valid: {contents}.")
    if definition.has_settings:
        say(f"{definition.settings_path} is valid: {counted(len(definition.settings.workers), 'worker')}.")
    if is_plan_unwritten:
        say(f"{plan} is not written yet, which blocks build and validate.")
    return 0


def schema(options: Namespace) -> int:
    from preflight_tui.manifest.validation import json_schema

    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    emit(as_json(dialect | json_schema(Manifest if options.document == "manifest" else Settings)))
    return 0
