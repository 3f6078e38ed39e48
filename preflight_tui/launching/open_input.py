"""Telling the operator that an agent waits for the end of its standard input. Nothing is read from that."""

import os
import select
import stat

from preflight_tui.agents.base import load_agent
from preflight_tui.launching.launch_command import LaunchCommand
from preflight_tui.recording.tee import was_inherited

_WRITER_HAS_GONE = select.POLLHUP | getattr(select, "POLLRDHUP", 0)
"""Only Linux tells a socket that was shut for writing from one that was closed."""


def open_input_notice(command: LaunchCommand) -> str | None:
    """For a command that is about to inherit our standard input. Node gives its children a socket for a pipe."""
    if not was_inherited(0) or stat.S_IFMT(os.fstat(0).st_mode) not in (stat.S_IFIFO, stat.S_IFSOCK):
        return None
    poll = select.poll()
    poll.register(0, select.POLLIN | _WRITER_HAS_GONE)
    events = dict(poll.poll(0)).get(0, 0)
    provider, has_data = load_agent(command.provider), bool(events & select.POLLIN)
    if events & _WRITER_HAS_GONE or not provider.waits_for_end_of_input(command.argv[1:], has_data=has_data):
        return None
    notice = f"{provider.title} is waiting on standard input, and starts work only once that pipe is closed."
    return notice if has_data else f"{notice} If nothing is to come that way, launch it with `</dev/null`."
