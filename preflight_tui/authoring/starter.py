"""`init`: a first manifest and settings, from what the project visibly uses."""

import json
import os
import posixpath
import re
import shutil
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from preflight_tui.common.errors import UnusableError
from preflight_tui.common.files import write_atomically
from preflight_tui.common.record import Record
from preflight_tui.manifest.definition import settings_beside
from preflight_tui.manifest.syntax import is_yaml
from preflight_tui.observe.run import Run
from preflight_tui.workspace.repository import kept_files

_AGENTS = {"codex": "[codex, exec, --sandbox, workspace-write]", "opencode": "[opencode, run, --agent, build]"}
_TEST_FILE = re.compile(r"(?:^|/)(test_[^/]*|[^/]*_test|tests?)\.py$")
_PYTEST_CONFIG = ("pyproject.toml", "setup.cfg", "tox.ini")


class Draft(Record):
    id: str
    phase: str
    execution: str
    argv: list[str]
    recovery: str


def write_starter(run: Run) -> list[str]:
    """Returns what it did, in lines for the operator."""
    root, name = run.root, run.named_manifest or run.default_manifest() or "qualification/preflight.yaml"
    for existing in (name, run.manifest_path()):
        if existing and os.path.lexists(root / existing):
            raise UnusableError(f"{existing} already exists, and init never overwrites. Edit it, or remove it.")
    agents = [agent for agent in _AGENTS if shutil.which(agent)]
    drafts = list(_drafts(root, has_worker=bool(agents)))
    write_atomically(root / name, _manifest(drafts, name).encode(), mode=0o644)
    done = [f"Wrote {name}: {', '.join(draft.id for draft in drafts)}."]
    settings = settings_beside(name)
    if os.path.lexists(root / settings):
        return [*done, f"Kept {settings}."]
    write_atomically(root / settings, _settings(agents).encode(), mode=0o644)
    found = f"the builder is {agents[0]}" if agents else "no workers, as neither codex nor opencode is on PATH"
    return [*done, f"Wrote {settings}: {found}."]


def _drafts(root: Path, *, has_worker: bool) -> Iterator[Draft]:
    for draft in (*_python(root), *_node(root)):
        yield draft.but(phase="planning" if has_worker else "build")
        if has_worker:
            recovery = f"If {draft.id} is blocked too, fix that first. Otherwise the worker's set-up is the cause."
            yield draft.but(id=f"worker-{draft.id}", execution="worker", recovery=recovery)
    # An empty folder is not source, so this disturbs no other check.
    script = 'mkdir .preflight-$$ && rmdir .preflight-$$ && rm "$(mktemp)"'
    recovery = "Let the builder write to the project and to the temporary folder."
    yield Draft("can-write", "build", "worker" if has_worker else "runner", ["sh", "-c", script], recovery)


def _python(root: Path) -> Iterator[Draft]:
    files = kept_files(root)
    tests = [path for path in files if _TEST_FILE.search(path) and (root / path).is_file()]
    if not tests:
        return
    texts = [_text(root / path) for path in tests[:200]]
    uses_pytest = (
        any(posixpath.basename(path) in ("conftest.py", "pytest.ini") for path in files)
        or any(re.search(r"(?m)^\[(tool[.:])?pytest", _text(root / name)) for name in _PYTEST_CONFIG)
        or any(re.search(r"(?m)^(import|from) pytest\b", text) for text in texts)
        or not any("TestCase" in text for text in texts)
    )
    if uses_pytest:
        argv = ["{python}", "-m", "pytest", "--collect-only", "-q", "-p", "no:cacheprovider"]
    else:
        argv = ["{python}", "{runtime}/autocode_preflight_unittest.py", *_discovery(root, tests)]
    recovery = "Fix the error in the output, or install the test dependencies in the project's .venv."
    yield Draft("tests-collect", "build", "runner", argv, recovery)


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


def _node(root: Path) -> Iterator[Draft]:
    if (root / "package.json").is_file():
        script = (
            "const p = require('./package.json'); for (const name in {...p.dependencies, ...p.devDependencies}) "
            "if (!module.paths.some(dir => fs.existsSync(`${dir}/${name}`))) require.resolve(name)"
        )
        recovery = "Install the project's packages, for example with npm install."
        yield Draft("node-packages", "build", "runner", ["node", "-e", script], recovery)


def _text(path: Path) -> str:
    return path.read_text("utf-8-sig", "replace") if path.is_file() else ""


def _manifest(drafts: list[Draft], name: str) -> str:
    if not is_yaml(name):
        return json.dumps({"version": 2, "checks": [draft.data() for draft in drafts]}, indent=2) + "\n"
    checks = (
        f"  - id: {draft.id}\n    phase: {draft.phase}\n    execution: {draft.execution}\n"
        f"    argv: {json.dumps(draft.argv)}\n    recovery: {draft.recovery}\n"
        for draft in drafts
    )
    return (
        "# A runner check runs outside any sandbox. A worker check runs where the agent will.\n"
        "version: 2\nchecks:\n" + "\n".join(checks)
    )


def _settings(agents: list[str]) -> str:
    lines = ["# A worker is the command line that launches it. `preflight exec --phase build` starts this one."]
    lines.append("workers:" if agents else "# workers:")
    for index, agent in enumerate(agents or ["codex"]):
        role = ["builder:", "  phase: build", f"  command: {_AGENTS[agent]}"]
        lines += [f"  {line}" if agents and not index else f"#  {line}" for line in role]
    return "\n".join([*lines, "# pass_env: [GH_TOKEN]  # secrets that probes and workers may see", ""])
