"""The real command in a real terminal."""

import shlex
import subprocess
from contextlib import contextmanager, suppress

import psutil

from tests.support.projects import PREFLIGHT, wait_for


class Terminal:
    def __init__(self, project, name):
        self._project, self._tmux = project, ["tmux", "-u", "-f", "/dev/null", "-S", str(project.outside / name)]
        self._is_open = True

    def tmux(self, *arguments):
        options = {"env": self._project.env, "cwd": self._project.root, "text": True}
        return subprocess.check_output([*self._tmux, *arguments], **options)

    @property
    def screen(self):
        return self.tmux("capture-pane", "-p")

    def write(self, text):
        """Type it, without pressing Enter."""
        self.tmux("send-keys", "-l", text)

    def type(self, line):
        self.write(line)
        self.press("Enter")

    def open(self, *arguments, program=PREFLIGHT):
        self.type(f"clear; {shlex.join([str(program), *map(str, arguments)])}; echo exit=$?")

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def send(self, data):
        """Bytes, in one burst."""
        self.tmux("send-keys", "-H", *(f"{byte:02x}" for byte in data))

    def processes(self):
        """All that runs under the terminal's shell, parents first."""
        return psutil.Process(int(self.tmux("display", "-p", "#{pane_pid}"))).children(recursive=True)

    def close(self):
        if self._is_open:
            self._is_open = False
            self.tmux("kill-server")

    def sees(self, *texts, seconds=60):
        self._until(lambda screen: all(text in screen for text in texts), seconds)

    def lacks(self, text):
        self._until(lambda screen: text not in screen)

    def fills_in(self, text):
        """Type into a program that may drop keys while it redraws. If it does, the line is cleared and typed again."""
        for _ in range(3):
            self.write(text)
            with suppress(AssertionError):
                return self.sees(text, seconds=20)
            self.press("C-u")
        raise AssertionError(self.screen)

    def dismisses(self, question):
        """Press Escape, and again only if the program has dropped it, since a second one has its own meaning."""
        self.sees(question)
        for _ in range(6):
            self.press("Escape")
            with suppress(AssertionError):
                return self._until(lambda screen: question not in screen, seconds=10)
        raise AssertionError(self.screen)

    def presses_until(self, key, text):
        """For a program that may drop a key while it is busy."""

        def is_shown(screen):
            if text not in screen:
                self.press(key)
            return text in screen

        self._until(is_shown)

    def quit(self):
        """A verdict is shown a moment before its attempt has ended, and until then the console asks first."""
        self.press("q")
        self._until(lambda screen: "exit=" in screen or "Quit?" in screen)
        if "Quit?" in self.screen:
            self.press("y")

    def verdict_is(self, status):
        self._until(lambda screen: screen.partition("\n")[0].rstrip().endswith(status))

    def _until(self, condition, seconds=60):
        try:
            wait_for(lambda: condition(self.screen), seconds)
        except AssertionError:
            raise AssertionError(self.screen) from None


@contextmanager
def terminal(project, name="t1", size=(150, 40)):
    window = Terminal(project, name)
    window.tmux("new-session", "-d", "-x", str(size[0]), "-y", str(size[1]), "exec sh")
    try:
        yield window
    finally:
        window.close()
