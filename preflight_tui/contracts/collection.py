"""The line of JSON that the collection helper prints. It is for programs, and can list thousands of tests."""

import re

NOTE = "[JSON result: see the stored log]"
"""What a person sees in its place. It is one line too, so the lines around it keep their numbers."""

_START = r'\{"status": "(?:READY|BLOCKED)", "tests_executed": false, '
_LINE = re.compile(f"(?m)^{_START}.*")
_LINE_START = re.compile(_START.encode())


def starts_with_result(output: bytes) -> bool:
    return bool(_LINE_START.match(output))


def without_result(output: str) -> str:
    return _LINE.sub(NOTE, output) if '"tests_executed"' in output else output
