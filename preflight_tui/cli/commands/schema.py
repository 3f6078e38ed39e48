"""`preflight schema`."""

from argparse import Namespace

from preflight_tui.cli.streams import as_json, emit
from preflight_tui.manifest.manifest import Manifest
from preflight_tui.manifest.settings import Settings


def main(options: Namespace) -> int:
    from preflight_tui.manifest.validation import json_schema

    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    emit(as_json(dialect | json_schema(Manifest if options.document == "manifest" else Settings)))
    return 0
