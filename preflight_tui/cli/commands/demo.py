"""`preflight demo`."""

from argparse import Namespace

from preflight_tui.cli.commands import console
from preflight_tui.cli.streams import has_terminal, note


def main(options: Namespace) -> int:
    from preflight_tui.authoring.demo import demo_agent, without_agent_note, write_demo

    agent = demo_agent()
    options.directory, options.manifest = write_demo(options.folder, agent), None
    code = console.main(options)
    note(f"The demo is in {options.directory}. Open it again with `preflight -C {options.directory}`.")
    if not agent:
        note(without_agent_note())
    return 0 if has_terminal() and code < 128 else code
