"""Send a request to a new interpreter and answer it there, so that project code never runs in the helper."""

from __future__ import annotations

import codecs
import json
import os
import select
import subprocess
import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

HERE = os.path.dirname(os.path.realpath(__file__))
CHILD_FLAG = "--in-fresh-interpreter"

Message = dict[str, Any]
Send = Callable[[Message], None]


class Reply(NamedTuple):
    """The messages that an interpreter sent. `crash` says how it ended, or is None if it ended normally."""

    messages: list[Message]
    crash: str | None


def ask_fresh_interpreter(
    script: str, request: Message, label: str, cwd: str = ".", env: Mapping[str, str] | None = None
) -> Reply:
    """Have `script` answer `request` through `serve`, and relay its output to stderr behind `label`.

    Answers have a pipe of their own, so nothing that project code prints can pass for one.
    """
    flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
    request_out, request_in = os.pipe()
    answers_out, answers_in = os.pipe()
    with subprocess.Popen(
        [sys.executable, *flags, "-B", "-u", os.path.realpath(script), CHILD_FLAG, str(answers_in)],
        cwd=cwd,
        env={**(os.environ if env is None else env), "PYTHONDONTWRITEBYTECODE": "1"},
        stdin=request_out,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        pass_fds=[answers_in],
    ) as process:
        os.close(request_out)
        os.close(answers_in)
        _write_request(request_in, request)
        assert process.stdout is not None
        answers, relay = bytearray(), _Relay(label)
        _drain(process, {answers_out: answers.extend, process.stdout.fileno(): relay.feed})
        relay.close()
        os.close(answers_out)
    messages = [json.loads(line) for line in answers.split(b"\n")[:-1]]
    finished = None in messages
    return Reply([message for message in messages if message], _crash(process.returncode, finished))


def _write_request(descriptor: int, request: Message) -> None:
    try:
        with open(descriptor, "w", encoding="ascii") as pipe:
            json.dump(request, pipe)
    except BrokenPipeError:
        pass  # The interpreter died on start-up; its output and exit code tell why.


def _drain(process: subprocess.Popen[bytes], sinks: dict[int, Callable[[bytes], None]]) -> None:
    """Read until the process ends. End of file is not enough: a server that it left holds the pipes."""
    while sinks:
        ended = process.poll() is not None
        readable = select.select(list(sinks), [], [], 0 if ended else 0.05)[0]
        if ended and not readable:
            return
        for descriptor in readable:
            if chunk := os.read(descriptor, 65536):
                sinks[descriptor](chunk)
            else:
                del sinks[descriptor]


def _crash(code: int, finished: bool) -> str | None:
    if finished and code == 0:
        return None
    how = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
    return f"the interpreter {how} {'while shutting down' if finished else 'before it had finished'}"


class _Relay:
    """Copies a stream to stderr with a label on every line, so that none can pass for a result line."""

    def __init__(self, label: str) -> None:
        self._label = label
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._mid_line = False

    def feed(self, chunk: bytes) -> None:
        for line in self._decoder.decode(chunk).splitlines(keepends=True):
            sys.stderr.write(line if self._mid_line else f"{self._label} | {line}")
            self._mid_line = line.splitlines() == [line]
        sys.stderr.flush()

    def close(self) -> None:
        if self._mid_line:
            print(file=sys.stderr, flush=True)


def serve(answer: Callable[[Message, Send], None]) -> int:
    """Answer a request from `ask_fresh_interpreter`, after removing the helper from sys.argv and sys.path."""
    descriptor = int(sys.argv[2])
    os.set_inheritable(descriptor, False)
    request = json.load(sys.stdin)
    sys.argv[:] = ["python -m unittest"]
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != HERE]
    encode = json.JSONEncoder().encode  # Bound now, because tests patch json.dumps.
    with open(descriptor, "w", encoding="ascii", buffering=1) as pipe:

        def send(message: Message | None) -> None:
            pipe.write(encode(message) + "\n")

        answer(request, send)
        send(None)
    return 0
