"""The stand-in for bash by which Copilot CLI hands a probe to the relay. Its rules never see it.

For a command it gets `--norc --noprofile -c LINE`, and in the sandbox an `stty` comes before the line. Any other
call, such as the one that reads the login shell's variables, goes straight on to the real bash.
"""

import os
import shlex
from pathlib import Path

from preflight_tui.common.files import write_atomically
from preflight_tui.providers.rehearsal.relay import Relay

_SHELL = """\
#!/bin/sh
. {current}
if [ "$#" = 4 ] && [ "${{4#"stty raw -echo 2>/dev/null; "}}" = "$preflight_line" ]; then
    exec /bin/sh {relay} {bash} "$1" "$2" "$3" {enter}"$preflight_line"
fi
exec {bash} "$@"
"""


def write_shell(path: Path, relay: Relay, bash: str) -> None:
    script = _SHELL.format(
        current=shlex.quote(str(relay.current)),
        relay=shlex.quote(str(relay.program)),
        bash=shlex.quote(bash),
        enter=shlex.quote(f". {shlex.quote(str(relay.enter))}; "),
    )
    write_atomically(path, os.fsencode(script), mode=0o700)
