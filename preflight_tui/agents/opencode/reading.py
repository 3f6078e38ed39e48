"""What OpenCode's `read` tool makes of a file."""

import re

IS_BINARY = "Cannot read binary file"
BINARY_FAULT = "OpenCode reads no binary file of this kind. Export it as PNG or SVG."


def numbered_lines(answer: str) -> tuple[list[str], int | None] | None:
    """The lines in the tool's answer, and the offset of the next page if there is one. None if it has no text."""
    page = re.search(r"^<content>\n((?:\d+: .*\n)*)\n+\((.*)\)\n</content>", answer, re.MULTILINE)
    if not page:
        return None
    following = re.search(r"offset=(\d+)", page[2])
    return re.findall(r"\d+: (.*)\n", page[1]), int(following[1]) if following else None


def text_fault(content: bytes, received: str | None) -> str | None:
    """How the text that the tool gave falls short of the file."""
    expected = re.sub("\r\n?", "\n", content.decode("utf-8-sig", "replace")).removesuffix("\n")
    if received == expected:
        return None
    too_long = any(len(line.encode("utf-16-le")) // 2 > 2000 for line in expected.split("\n"))
    return "OpenCode cuts lines at 2000 characters. Break the long ones." if too_long else "it got other text"
