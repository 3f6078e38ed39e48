"""Split an exported design context into parts that a worker's read tool returns whole."""

# Preflight loads this file by its path, so it must import none of its neighbours.

from __future__ import annotations

import argparse
import hashlib
import json
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

PART_BYTES = 1600
ENCODINGS = ("text", "json-string", "mcp-text")


def decode(raw: bytes, encoding: str) -> str:
    """Return the context that `raw` holds, or raise ValueError saying what to change."""
    if encoding not in ENCODINGS:
        raise ValueError(f"unknown encoding {encoding!r}; use one of {', '.join(ENCODINGS)}")
    try:
        text = raw.decode("utf-8")
    except UnicodeDecodeError as error:
        raise ValueError(f"byte {error.start} is not UTF-8; export the context as UTF-8") from None
    if encoding == "text":
        return text
    document = _parse(text.removeprefix("\ufeff"))
    context = _json_string(document) if encoding == "json-string" else _mcp_text(document)
    try:
        context.encode("utf-8")
    except UnicodeEncodeError as error:
        raise ValueError(f"character {error.start} is half a surrogate pair; export it again") from None
    return context


def is_blank(context: str) -> bool:
    """Return whether `context` has only white space, counting a byte order mark and other zero-width characters."""
    return re.fullmatch(r"[\s\ufeff\u200b-\u200d\u2060]*", context) is not None


def _parse(text: str) -> object:
    try:
        return json.loads(text, object_pairs_hook=_unique_keys)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise ValueError(f"{place}: not JSON ({error.msg}); mend it, or use the encoding text") from None
    except RecursionError:
        raise ValueError("the JSON is nested too deeply; export the context again") from None


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = {}
    for key, value in pairs:
        if key in result:
            raise ValueError(f"the key {json.dumps(key)} is repeated in one object; keep one")
        result[key] = value
    return result


def _json_string(document: object) -> str:
    if not isinstance(document, str):
        raise ValueError('json-string needs one JSON string; use mcp-text for {"content": [...]}, or text')
    return document


def _mcp_text(document: object) -> str:
    blocks = document.get("content") if isinstance(document, dict) else None
    if not isinstance(blocks, list):
        raise ValueError('mcp-text needs {"content": [...]}; use json-string for one JSON string, or text')
    texts = []
    for index, block in enumerate(blocks):
        if not isinstance(block, dict):
            raise ValueError(f'content[{index}]: must be an object with a "type"')
        if block.get("type") == "text":
            if not isinstance(block.get("text"), str):
                raise ValueError(f"content[{index}].text: must be a string")
            texts.append(block["text"])
    if not texts:
        raise ValueError('content: has no block of "type": "text"; export the design context again')
    return "\n".join(texts)


def split(text: str) -> list[bytes]:
    """Cut `text` into nonempty UTF-8 parts of at most PART_BYTES, which rejoin exactly."""
    data = text.encode("utf-8")
    parts = []
    start = 0
    while start < len(data):
        end = _part_end(data, start)
        parts.append(data[start:end])
        start = end
    return parts


def _part_end(data: bytes, start: int) -> int:
    end = start + PART_BYTES
    if end >= len(data):
        return len(data)
    newline = data.rfind(b"\n", start, end)
    if newline != -1:
        return newline + 1
    if data[end - 1 : end + 1] == b"\r\n":
        return end - 1  # Read tools that normalise line ends would see two of them.
    while data[end] & 0b1100_0000 == 0b1000_0000:  # A continuation byte.
        end -= 1
    return end


def _write(parts: list[bytes], folder: Path) -> list[Path]:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ValueError(f"{folder}: is not an empty folder; give --output a new or empty one")
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"part-{index:04d}.txt" for index in range(len(parts))]
    try:
        for path, part in zip(paths, parts):
            path.write_bytes(part)
    except OSError:
        for path in folder.glob("part-*.txt"):  # Half a set would make the next try refuse the folder.
            path.unlink()
        raise
    return paths


def _split_file(source: Path, encoding: str, folder: Path) -> dict[str, object]:
    raw = source.read_bytes()
    try:
        context = decode(raw, encoding)
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from None
    if is_blank(context):
        raise ValueError(f"{source}: the context is empty or only white space; export it again")
    paths = _write(split(context), folder)
    return {"source_sha256": hashlib.sha256(raw).hexdigest(), "parts": [str(path) for path in paths]}


def main(argv: Sequence[str], prog: str | None = None) -> int:
    """Run the command line and return its exit code; `prog` is the name that messages give it."""
    parser = argparse.ArgumentParser(prog=prog, description=__doc__, allow_abbrev=False)
    parser.add_argument("source", type=Path, metavar="SOURCE", help="the exported design context")
    parser.add_argument("--encoding", required=True, choices=ENCODINGS, help="how SOURCE holds its text")
    parser.add_argument("--output", required=True, type=Path, metavar="DIR", help="a new or empty folder")
    try:
        options = parser.parse_args(argv)
    except SystemExit as stop:
        return int(stop.code or 0)
    try:
        result = _split_file(options.source, options.encoding, options.output)
    except OSError as error:
        problem = f"{error.filename or options.output}: {error.strerror}"
    except ValueError as error:
        problem = str(error)
    else:
        print(json.dumps(result))
        return 0
    print(f"{parser.prog}: error: {problem}", file=sys.stderr)
    return 2


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
