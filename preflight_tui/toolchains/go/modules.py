"""What Go reads outside the project's source."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from platformdirs import user_config_path

from preflight_tui.toolchains.base import Binding, Call
from preflight_tui.toolchains.outside import home_of, reached_from
from preflight_tui.toolchains.starting import text_of
from preflight_tui.workspace.environment import resolve
from preflight_tui.workspace.source import Source

_WORD = re.compile(r'"([^"\n]*)"|`([^`\n]*)`|//.*|([^\s()"`]+?)(?=//|[\s()"`]|\Z)')
_SUMMED_MODULE = re.compile(r"(?m)^(\S+) (v[^\s/]+) h1:")


def local_paths(file: Path) -> list[str]:
    """The folders that a go.mod or go.work names."""
    words = map("".join, _WORD.findall(text_of(file)))
    return [word for word in words if re.match(r"\.\.?$|\.{0,2}/", word)]


def local_modules(source: Source) -> Iterator[Path]:
    files = [source.top / path for name in ("go.mod", "go.work") for path in source.named(name)]
    return reached_from(source.top, files, local_paths, "go.mod")


def go_settings(environment: Mapping[str, str]) -> dict[str, str]:
    """The environment, over what `go env -w` has stored."""
    stored = dict(re.findall(r"(?m)^(\w+)=(.*)", text_of(_settings_file(environment))))
    return stored | {name: value for name, value in environment.items() if value}


def module_cache(environment: Mapping[str, str]) -> Path:
    settings = go_settings(environment)
    first_path = settings.get("GOPATH", "").partition(os.pathsep)[0] or home_of(environment) / "go"
    return Path(settings.get("GOMODCACHE") or Path(first_path, "pkg/mod"))


def own_work_file(call: Call, origin: Path, top: Path) -> dict[str, str]:
    """Go looks for go.work in every folder above it, so from the copy at `top` it could find the workspace's."""
    used = next((file for file in _work_files(call) if file.is_file()), None)
    if not used:
        return {}
    twin = top / used.relative_to(origin) if used.is_relative_to(origin) else None
    if twin and twin.is_file():
        return {"GOWORK": str(twin)} if call.environment.get("GOWORK") else {}
    return {"GOWORK": "off"}


def bindings(call: Call, source: Source) -> Iterator[Binding]:
    environment = call.environment
    program = resolve("go", call.folder, environment)
    work_files = (file for file in _work_files(call) if os.path.relpath(file, source.top) not in source.files)
    yield Binding("Go toolchain", tuple(map(str, [*filter(None, [program]), _settings_file(environment), *work_files])))

    # Only what is already there is bound, since a check may rightly download the rest.
    downloads = module_cache(environment) / "cache/download"
    modules = {each for path in source.named("go.sum") for each in _SUMMED_MODULE.findall(text_of(source.top / path))}
    hashes = (f"{downloads}/{_escaped(module)}/@v/{_escaped(version)}.ziphash" for module, version in modules)
    yield Binding("Go modules", tuple(sorted(filter(os.path.exists, hashes))))


def _work_files(call: Call) -> list[Path]:
    """Where Go looks for the file, in order."""
    chosen = call.environment.get("GOWORK", "")
    if chosen in ("", "auto"):
        return [folder / "go.work" for folder in (call.folder, *call.folder.parents)]
    return [] if chosen == "off" else [Path(chosen)]


def _settings_file(environment: Mapping[str, str]) -> Path:
    return Path(environment.get("GOENV") or user_config_path("go") / "env")


def _escaped(name: str) -> str:
    """As the module cache spells it, for file systems that ignore case."""
    return re.sub("[A-Z]", lambda letter: f"!{letter[0].lower()}", name)
