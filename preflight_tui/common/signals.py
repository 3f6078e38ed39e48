"""The signals that ask a process to end."""

import signal

ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Signals:
    """Turns the signals that would end the process into a request to clean up first."""

    def __init__(self) -> None:
        self.received = 0
        self._caught = [n for n in ENDING_SIGNALS if signal.getsignal(n) != signal.SIG_IGN]  # nohup ignores one
        for number in self._caught:
            signal.signal(number, lambda number, _: setattr(self, "received", number))

    def __call__(self) -> bool:
        return bool(self.received)

    def stop_catching(self) -> None:
        """Before an `exec`, which would forget one that was caught and start the command in spite of it."""
        for number in self._caught:
            signal.signal(number, signal.SIG_DFL)

    def or_else(self, code: int) -> int:
        return 128 + self.received if self.received else code
