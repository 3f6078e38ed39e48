"""The signals that ask a process to end."""

import signal

ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Signals:
    """Turns the signals that would end the process into a request to clean up first."""

    def __init__(self) -> None:
        self.received = 0
        self._caught = [n for n in ENDING_SIGNALS if signal.getsignal(n) != signal.SIG_IGN]  # nohup ignores one
        for number in self._caught:
            signal.signal(number, self._receive)

    def __call__(self) -> bool:
        """Whether one of the signals has come."""
        return bool(self.received)

    def stop_catching(self) -> None:
        """Let the signals end the process again. Call it before an `exec`, which would forget a caught signal."""
        for number in self._caught:
            signal.signal(number, signal.SIG_DFL)

    def or_else(self, code: int) -> int:
        """Return the exit code that stands for the signal received, or `code` if there was none."""
        return 128 + self.received if self.received else code

    def _receive(self, number: int, _frame: object) -> None:
        self.received = number
