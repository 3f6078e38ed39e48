"""The task-preflight manifest, versions 1 and 2. Each part is defined before the one that holds it."""

import json
import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal

from msgspec import field

from preflight_tui.common.status import Phase
from preflight_tui.manifest.fields import (
    After,
    Argv,
    Before,
    Document,
    Folder,
    Limits,
    Name,
    Names,
    Pattern,
    Positive,
    Prose,
    RelativePath,
    Sha256,
    Text,
    Word,
    inside,
    refuse_repeats,
    repeated,
)

MAX_CHECKS = 1_000
MAX_INPUTS = 20_000
_VERSION_2_KEYS = ("execution", "timeout_seconds", "contract", "cwd", "env", "copy", "paths", "tool", "learned")
_REUSE = (
    "Whether a pass stands in for another run, while nothing that it depends on has changed. If this is not set, "
    "`check` and every launch run the check, and only a resume or a retry reuses it. With true, all of them reuse it. "
    "With false, none does."
)


# A check's contract: what it must show besides exit 0


class Viewport(Document):
    width: Annotated[int, Limits(gt=0)]
    height: Annotated[int, Limits(gt=0)]
    device_scale_factor: Positive

    def __str__(self) -> str:
        return f"{self.width}×{self.height} at {self.device_scale_factor:g}x"


class Canvas(Document):
    alpha: Literal["composite", "preserve"]
    background: str | None

    def __post_init__(self) -> None:
        if self.alpha == "preserve" and self.background is not None:
            raise ValueError("alpha 'preserve' needs background: null.")
        if self.alpha == "composite" and not re.fullmatch("#[0-9a-fA-F]{6}", self.background or ""):
            raise ValueError("alpha 'composite' needs a six-digit background in quotes, such as \"#ffffff\".")

    def __str__(self) -> str:
        return f"{self.alpha} {self.background or ''}".strip()


class CommandContract(Document, tag_field="kind", tag="command"):
    pass


class BrowserContract(Document, tag_field="kind", tag="browser"):
    viewport: Viewport
    canvas: Canvas
    fonts: Names
    ready: Names


class ProofCase(Document):
    id: Word
    selector: Word
    kind: Literal["fail_to_pass", "preserve"]


def _distinct_cases(cases: list[ProofCase]) -> list[ProofCase]:
    refuse_repeats("the id", (case.id for case in cases))
    refuse_repeats("the selector", (case.selector for case in cases))
    return cases


class ProofContract(Document, tag_field="kind", tag="proof"):
    test_changes_allowed: bool
    cases: Annotated[list[ProofCase], Limits(min_length=1), After(_distinct_cases)]


Contract = Annotated[CommandContract | BrowserContract | ProofContract, Limits(discriminator="kind")]


# Checks


def _variable_name(name: str) -> str:
    if not re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError(f"{name!r} is not a variable's name. Use letters, digits and _, and don't start with a digit.")
    return name


def _addition(description: str) -> Limits:
    return Limits(description=f"{description} It is Preflight's own addition to the format, and needs version 2.")


def _server_and_tool(name: str) -> str:
    if not re.fullmatch(".+/.+", name):
        raise ValueError(f"{name!r} must be SERVER/TOOL, such as playwright/browser_navigate.")
    return name


def _json_object(value: dict[str, Any]) -> dict[str, Any]:
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        raise ValueError("holds a value that JSON does not have. Put it in quotes.") from None
    return value


class ToolUse(Document):
    """A call of an MCP tool."""

    name: Annotated[Word, After(_server_and_tool)]
    input: Annotated[dict[str, Any], After(_json_object)] = {}

    def __str__(self) -> str:
        return f"{self.name} {json.dumps(self.input, ensure_ascii=False)}"


class Check(Document, kw_only=True):
    """A command that must succeed, in the workspace and in a clean copy, before its phase starts. Or a tool's call."""

    id: Name
    phase: Phase
    argv: Argv = []
    tool: Annotated[ToolUse | None, _addition("An MCP tool that the agent calls, in the place of `argv`.")] = None
    recovery: Prose
    execution: Literal["runner", "worker"] = "runner"
    timeout_seconds: Positive = 120.0
    contract: Contract = CommandContract()
    reuse: Annotated[bool | None, Limits(description=_REUSE)] = None
    cwd: Annotated[Folder, _addition("The folder in the project that the command starts in.")] = "."
    env: Annotated[dict[Annotated[str, After(_variable_name)], Text], _addition("Variables for this check.")] = {}
    copy: Annotated[bool, _addition("If this is false, the check is probed in the workspace only.")] = True
    paths: Annotated[list[Pattern] | None, _addition("Git-style patterns for the source that binds the result.")] = None
    learned: Annotated[bool, _addition("If this is true, an agent typed it, so it runs only through an agent.")] = False

    def __post_init__(self) -> None:
        if self.learned and self.execution != "worker":
            raise ValueError("a learned check needs execution: worker. If you trust its command, remove `learned`.")
        if self.tool:
            self._require_plain_tool_check()
        if self.is_browser and self.execution != "worker":
            raise ValueError("a browser contract needs execution: worker.")
        if self.is_browser and self.reuse:
            raise ValueError("a browser contract is never reused. Remove reuse: true.")
        if not self.copy and isinstance(self.contract, BrowserContract | ProofContract):
            raise ValueError("a browser or proof contract must also hold in the source copy. Remove copy: false.")

    @property
    def is_browser(self) -> bool:
        return isinstance(self.contract, BrowserContract)

    def _require_plain_tool_check(self) -> None:
        if self.execution != "worker":
            raise ValueError("a tool check needs execution: worker.")
        has_key = {
            "argv": self.argv,
            "contract": self.contract != CommandContract(),
            "cwd": self.cwd != ".",
            "env": self.env,
            "copy": self.copy,
            "reuse": self.reuse,
        }
        if keys := [key for key, is_set in has_key.items() if is_set]:
            raise ValueError(f"a tool check is one call, made afresh in the workspace. Remove {' and '.join(keys)}.")


def _with_defaults_of_its_kind(check: object) -> object:
    match check:
        case {"tool": dict()} if isinstance(check, dict):
            return {"copy": False} | check
        case {"contract": {"kind": "browser"}} if isinstance(check, dict):
            return {"reuse": False} | check
    return check


# Inputs and the design


def _mode(value: object) -> str:
    if isinstance(value, str) and re.fullmatch("0?[0-7]{3}", value):
        return value.zfill(4)
    if type(value) is int and 0 <= value <= 0o777:
        return f"{value:04o}"
    if type(value) is int and re.fullmatch("[0-7]{3}", str(value)):
        raise ValueError(f'{value} is read as a decimal number. Quote it: "0{value}"')
    raise ValueError('must be a quoted octal mode up to "0777", such as "0644".')


class Input(Document, forbid_unknown_fields=False):
    """A file that must be exactly as approved. `preflight pin` writes these."""

    path: RelativePath
    type: Literal["file"]
    mode: Annotated[str, Before(_mode, accepts=str | int)]
    size: Annotated[int, Limits(ge=0)]
    sha256: Sha256


def _runtime_file(path: str) -> str:
    return path if path.startswith("/") else inside(path)


class Font(Document):
    family: Word
    path: RelativePath


class DesignCase(Document):
    id: Word
    encoding: Literal["text", "json-string", "mcp-text"]
    context_parts: Annotated[list[RelativePath], Limits(min_length=1)]
    assets: list[RelativePath]
    fonts: Annotated[list[Font], Limits(min_length=1)]
    canvas: Canvas


class Design(Document):
    manifest: RelativePath
    cases: list[DesignCase]


# The whole file


def _version(value: object) -> object:
    if type(value) is not int:
        raise ValueError("must be the number 1 or 2, with no quotes.")
    return value


Version = Annotated[Literal[1, 2], Before(_version)]


class Manifest(Document, kw_only=True):
    """What must hold before a coding agent starts each phase."""

    schema_url: Annotated[str | None, After(lambda _: None)] = field(default=None, name="$schema")
    """Only editors use this. It is dropped on reading, so that a change to it needs no approval."""
    version: Version
    inputs: Annotated[list[Input], Limits(max_length=MAX_INPUTS)] = []
    runtime_files: list[Annotated[Word, After(_runtime_file)]] = []
    checks: Annotated[
        list[Annotated[Check, Before(_with_defaults_of_its_kind)]], Limits(min_length=1, max_length=MAX_CHECKS)
    ]
    design: Design | None = None


def faults_across_fields(data: dict[str, Any]) -> Iterator[str]:
    """Applies the rules that span fields. It reads the raw data, so that other faults don't hide these."""
    checks, inputs = _mappings(data.get("checks")), _mappings(data.get("inputs"))
    for name in repeated(str(check["id"]) for check in checks.values() if "id" in check):
        yield f"checks: the id {name!r} is repeated. Give each check its own."
    for path in repeated(str(PurePosixPath(str(pin["path"]))) for pin in inputs.values() if "path" in pin):
        yield f"inputs: the path {path!r} is repeated. Keep one."
    for index, check in checks.items():
        if "argv" not in check and not check.get("tool"):
            yield f"checks[{index}].argv: is required. Add it or, for the call of an MCP tool, `tool`."
    if data.get("version") == 2:
        for index, check in checks.items():
            if "execution" not in check:
                yield f"checks[{index}].execution: is required in version 2. Add 'runner' or 'worker'."
    elif data.get("version") == 1:
        places = [
            f"checks[{index}].{key}" for index, check in checks.items() for key in _VERSION_2_KEYS if key in check
        ]
        if "design" in data:
            places.append("design")
        for place in places:
            yield f"{place}: needs version 2. Remove it, or set version to 2."
        files = data.get("runtime_files")
        for index, path in enumerate(files if isinstance(files, list) else []):
            if isinstance(path, str) and not path.startswith("/"):
                yield f"runtime_files[{index}]: must be absolute in version 1. Or set version to 2."


def _mappings(items: object) -> dict[int, dict[str, Any]]:
    numbered = enumerate(items if isinstance(items, list) else [])
    return {index: item for index, item in numbered if isinstance(item, dict)}
