"""What the collection and proof helpers share: strict JSON, fresh interpreters and unittest's loader."""

from __future__ import annotations

import codecs
import json
import os
import re
import select
import subprocess
import sys
import traceback
import unittest
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

HERE = os.path.dirname(os.path.realpath(__file__))
CHILD_FLAG = "--in-fresh-interpreter"

Message = dict[str, Any]
Send = Callable[[Message], None]

_FRAME = re.compile(r'^  File "(.*)", line \d+.*\n(?:    .*\n)*', re.MULTILINE)
_MACHINERY = (
    "<frozen importlib",
    os.path.join(os.path.dirname(os.path.dirname(unittest.__file__)), "importlib", ""),
    os.path.join(os.path.dirname(unittest.__file__), ""),
)


class InputError(Exception):
    """A file that the operator wrote is wrong; each argument is one message about it."""


def read_object(path: str) -> dict[str, Any]:
    """Read a file that holds one JSON object, refusing repeated keys."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            document = _unique(json.load(file, object_pairs_hook=tuple), f"{path}: ")
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: byte {error.start} is not UTF-8; save the file as UTF-8") from None
    except json.JSONDecodeError as error:
        raise InputError(f"{path}: {_syntax_error(error)}") from None
    except (RecursionError, ValueError):
        raise InputError(f"{path}: holds a value that is too large or too deeply nested") from None
    if not isinstance(document, dict):
        raise InputError(f"{path}: must hold one JSON object, {{...}}")
    return document


def _unique(value: Any, place: str) -> Any:
    """Turn objects, parsed as tuples of pairs so that no key is lost, into dicts."""
    if not isinstance(value, tuple):
        return value
    result = {}
    for key, item in value:
        if key in result:
            raise InputError(f"{place}{key}: this key is repeated; keep one")
        result[key] = _unique(item, f"{place}{key}.")
    return result


def _syntax_error(error: json.JSONDecodeError) -> str:
    # Python 3.13 points at a trailing comma, and older versions at the bracket after it.
    comma = error.doc.rfind(",", 0, error.pos + 1)
    trailing = re.compile(r",\s*[\]}]").match(error.doc, max(comma, 0))
    if trailing and trailing.end() > error.pos:
        error = json.JSONDecodeError("remove the trailing comma", error.doc, comma)
    return f"line {error.lineno}, column {error.colno}: {error.msg}"


def string_list_problems(value: object, place: str) -> Iterator[str]:
    """Say what keeps `value` from being a list of distinct, nonblank strings."""
    if not isinstance(value, list):
        yield f"{place}: must be a list of strings"
        return
    seen = set()
    for index, item in enumerate(value):
        if not isinstance(item, str) or not item.strip():
            yield f"{place}[{index}]: must be a nonempty string"
        elif item in seen:
            yield f"{place}[{index}]: {item} is repeated; keep one"
        else:
            seen.add(item)


class Reply(NamedTuple):
    """What a fresh interpreter sent, and how it ended if that was not in good order."""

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
    """Be the other end of `ask_fresh_interpreter`, with none of the helper left for tests to see."""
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


def load_named(loader: unittest.TestLoader, name: str) -> unittest.TestSuite:
    """Load a dotted name or, as unittest's command line also allows, the path of a module."""
    if name.lower().endswith(".py") and os.path.isfile(name):
        name = os.path.relpath(name)[:-3].replace(os.sep, ".")
    return loader.loadTestsFromName(name)


def flatten(suite: Iterable[Any]) -> Iterator[unittest.TestCase]:
    for item in suite:
        if isinstance(item, unittest.BaseTestSuite):
            yield from flatten(item)
        else:
            yield item


def load_failure(test: unittest.TestCase) -> BaseException | None:
    """The error behind the stand-in that a loader returns in place of what it could not load."""
    is_stand_in = (type(test).__module__, type(test).__name__) == ("unittest.loader", "_FailedTest")
    return vars(test)["_exception"] if is_stand_in else None


def describe(error: BaseException) -> str:
    """The traceback of `error`, with only the frames that the operator can act on."""
    return trim("".join(traceback.format_exception(type(error), error, error.__traceback__)))


def trim(text: str) -> str:
    def keep(frame: re.Match[str]) -> str:
        ours = frame[1].startswith(_MACHINERY) or os.path.dirname(frame[1]) == HERE
        return "" if ours else frame[0]

    trimmed = _FRAME.sub(keep, text)
    return re.sub(r"Traceback \(most recent call last\):\n(?! )", "", trimmed).rstrip()
