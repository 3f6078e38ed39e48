"""The check that `init` writes for a Python project."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from preflight_tui.toolchains.starting import Starter, StarterCheck, text_of

_TEST_FILE = re.compile(r"(?:^|/)(test_[^/]*|[^/]*_test|tests?)\.py$")
_PYTEST_CONFIG = ("pyproject.toml", "setup.cfg", "tox.ini")


def starters(root: Path, files: Sequence[str]) -> Iterator[Starter]:
    tests = [path for path in files if _TEST_FILE.search(path) and (root / path).is_file()]
    if not tests:
        return
    texts = [text_of(root / path) for path in tests[:200]]
    uses_pytest = (
        any(posixpath.basename(path) in ("conftest.py", "pytest.ini") for path in files)
        or any(re.search(r"(?m)^\[(tool[.:])?pytest", text_of(root / name)) for name in _PYTEST_CONFIG)
        or any(re.search(r"(?m)^(import|from) pytest\b", text) for text in texts)
        or not any("TestCase" in text for text in texts)
    )
    if uses_pytest:
        argv = ["{python}", "-m", "pytest", "--collect-only", "-q", "-p", "no:cacheprovider"]
    else:
        argv = ["{python}", "{runtime}/autocode_preflight_unittest.py", *_discovery(root, tests)]
    recovery = "Fix the error in the output, or install the test dependencies in the project's .venv."
    yield Starter("Python", "", [StarterCheck("tests-collect", argv, recovery)])


def _discovery(root: Path, tests: list[str]) -> list[str]:
    def home(path: str) -> str:
        match = re.match(r"(?:.*?/)??tests?(?=/)", path)
        return match[0] if match else posixpath.dirname(path) or "."

    folder = Counter(map(home, tests)).most_common(1)[0][0]
    names = [posixpath.basename(path) for path in tests if home(path) == folder]
    pattern = "test*.py" if any(name.startswith("test") for name in names) else "*_test.py"
    top = folder
    while top != "." and (root / top / "__init__.py").is_file():
        top = posixpath.dirname(top) or "."
    return ["--discover", folder, "--pattern", pattern, *(["--top-level", top] if top != folder else [])]
