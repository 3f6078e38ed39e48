"""The commands for writing the project's files: `init`, `pin`, `split` and `schema`."""

import os
from argparse import Namespace
from contextlib import chdir

from preflight_tui.authoring.init import write_starter
from preflight_tui.authoring.pin import pin
from preflight_tui.cli.output import as_json, emit, run_of, say
from preflight_tui.common.bundle import design_helper
from preflight_tui.learning.history import History
from preflight_tui.manifest.manifest import Manifest
from preflight_tui.manifest.settings import Settings
from preflight_tui.manifest.validation import json_schema


def init_command(options: Namespace) -> int:
    run = run_of(options)
    say(*write_starter(run, options.agent))
    if (history := History(run.project, [os.environ])).sessions:
        say(f"This repository has {history}. `preflight learn --history` shows what they used and were denied.")
    say("", "Read them, then run `preflight`.")
    return 0


def pin_command(options: Namespace) -> int:
    run = run_of(options)
    paths = [run.root / path if options.directory else path.absolute() for path in options.paths]
    if changes := pin(run, paths, design=options.design):
        say(*changes, "This change is not approved yet: run `preflight approve`.")
    else:
        say("The inputs are up to date.")
    return 0


def split_command(options: Namespace) -> int:
    arguments = [f"--encoding={options.encoding}", f"--output={options.output}", "--", options.source]
    with chdir(options.directory or "."):  # so that the paths it prints can go straight into the manifest
        return int(design_helper()["main"](arguments, prog="preflight split"))


def schema_command(options: Namespace) -> int:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    emit(as_json(dialect | json_schema(Manifest if options.document == "manifest" else Settings)))
    return 0
