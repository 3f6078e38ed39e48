"""Reading a file whole with Copilot CLI's `view` tool."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from preflight_tui.agents.rehearsal.wire import Answer

_PAGE = 60_000
"""In characters. Copilot CLI drops an answer that does not fit in its model's window."""
_IMAGE_WAS_READ = "Viewed image file successfully"
_IMAGE_FAULT = (
    "Copilot CLI passes an image on only if the model's provider says that the model can see, which a rehearsal can't "
    "ask. Give this role to an agent that proves images, or take `design` out of the manifest."
)


def reading_fault(path: Path, view: Callable[..., Answer], explain: Callable[[Answer], str]) -> str | None:
    """`view` takes the tool's arguments, and `explain` words an answer that is not the file's text."""
    try:
        text = path.read_bytes().decode("utf-8-sig")
    except OSError:
        return explain(view(path=str(path)))
    except UnicodeDecodeError:
        is_image = view(path=str(path)).text.startswith(_IMAGE_WAS_READ)
        return _IMAGE_FAULT if is_image else "Copilot CLI does not read this binary file. Export it as SVG."
    lines = text.removesuffix("\n").split("\n")
    if max(map(len, lines)) > _PAGE:
        return f"a line of over {_PAGE} characters may not fit in the window of Copilot CLI's model. Break it."
    for start, end in _pages(lines):
        part = {} if end - start == len(lines) else {"view_range": [start + 1, end]}
        answer = view(path=str(path), forceReadLargeFiles=True, **part)
        if _plain(answer.text) != _plain("\n".join(lines[start:end])):
            return explain(answer)
    return None


def _pages(lines: Sequence[str]) -> Iterator[tuple[int, int]]:
    start = size = 0
    for index, line in enumerate(lines):
        if index > start and size + len(line) > _PAGE:
            yield start, index
            start, size = index, 0
        size += len(line) + 1
    yield start, len(lines)


def _plain(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r", "").rstrip("\n")
