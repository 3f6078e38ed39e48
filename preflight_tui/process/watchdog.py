"""Ends an executor's probes if the executor is killed outright."""

import os
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

# A shell waits for its input to end, which costs next to nothing. Python starts only if there is work.
_SCRIPT = """
while read -r line; do sessions=$line; done
[ "$sessions" = done ] || exec "$@" $sessions
"""


class Watchdog:
    """It shares the attempt lock, so the next executor waits until the orphans are gone."""

    def __init__(self, marker: str, lock: int) -> None:
        self._guard = threading.Lock()
        self._sessions: set[int] = set()
        reader, self._writer = os.pipe()
        script = Path(__file__).with_name("tree.py")
        try:
            self._process = subprocess.Popen(
                ["/bin/sh", "-c", _SCRIPT, "preflight-watchdog", sys.executable, "-P", script, marker],
                cwd="/",
                stdin=reader,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[lock],
                start_new_session=True,
            )
        finally:
            os.close(reader)

    def watch(self, session: int) -> None:
        with self._guard:
            self._sessions.add(session)
            self._tell(" ".join(map(str, self._sessions)))

    def forget(self, session: int) -> None:
        with self._guard:
            self._sessions.discard(session)
            self._tell(" ".join(map(str, self._sessions)))

    def dismiss(self) -> None:
        self._tell("done")
        os.close(self._writer)
        self._process.wait()

    def _tell(self, line: str) -> None:
        with suppress(BrokenPipeError):
            os.write(self._writer, f"{line}\n".encode())
