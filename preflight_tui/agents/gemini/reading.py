"""Reading a file whole with Gemini CLI's own tool."""

import base64
import os
import re
from collections.abc import Iterator
from pathlib import Path

from preflight_tui.agents.rehearsal.stage import Session, quoted
from preflight_tui.agents.rehearsal.wire import Answer, Call

_HEADING = r"\A\nIMPORTANT: .*\nStatus: .*\n.*\n\n--- FILE CONTENT \(truncated\) ---\n"
_ADDED_CONTEXT = "\n\n--- Newly Discovered Project Context ---\n"
_MOST_LINES, _MOST_BYTES = 2000, 48_000
"""For one page. Gemini CLI cuts an answer at 64 KiB."""


def reading_fault(stage: Session, path: Path) -> str | None:
    content = path.read_bytes() if os.path.isfile(path) and os.access(path, os.R_OK) else b""
    pages = []
    for first, last in _pages(content):
        (answer,) = stage.ask(Call("read_file", {"file_path": str(path), "start_line": first, "end_line": last}))
        if answer.is_error or answer.text.startswith("Cannot display content"):
            return _refusal(answer)
        if answer.images:
            is_whole = base64.b64encode(content).decode() in answer.images
            return None if is_whole else "Gemini CLI's reading tool gave other content"
        text, is_one_page = re.subn(_HEADING, "", answer.text)
        pages.append(text.partition(_ADDED_CONTEXT)[0])
        if not is_one_page:  # an SVG file comes whole, whatever lines are asked for
            break
    return _text_fault(content, "\n".join(pages))


def _pages(content: bytes) -> Iterator[tuple[int, int]]:
    """The first and the last line of each."""
    lines = content.split(b"\n")
    first, size = 1, 0
    for number, line in enumerate(lines, 1):
        if size and (size + len(line) > _MOST_BYTES or number - first == _MOST_LINES):
            yield first, number - 1
            first, size = number, 0
        size += len(line) + 1
    yield first, len(lines)


def _refusal(answer: Answer) -> str:
    advice = ""
    if "ignore patterns" in answer.text:
        advice = " Take it out of `.geminiignore`, or turn off `context.fileFiltering.respectGitIgnore`."
    elif "Cannot display content" in answer.text:
        advice = " Export it as PNG."
    return f"Gemini CLI said {quoted(answer.text)}{advice}"


def _text_fault(content: bytes, received: str) -> str | None:
    expected = content.decode("utf-8-sig", "replace").replace("\r\n", "\n")
    if received.replace("\r\n", "\n") == expected:
        return None
    if "... [truncated]" in received:
        return "Gemini CLI cuts lines at 2000 characters. Break the long ones."
    if "[Tool output truncated" in received:
        return "Gemini CLI cuts an answer at 64 KiB, and can't read an SVG file in parts. Export it as PNG."
    return "Gemini CLI's reading tool gave only a part of it, or other content"
