"""Go, with modules."""

import os
import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from preflight_tui.advice.failure import Cache
from preflight_tui.advice.hints import HintRule, fails_in_workspace
from preflight_tui.common.files import text_of
from preflight_tui.toolchains.base import (
    BUILD_SECONDS,
    Binding,
    Call,
    DetectedProject,
    Layout,
    StarterCheck,
    StarterStep,
    Toolchain,
    UsualCommand,
)
from preflight_tui.toolchains.project_files import files_in, project_folders, reached_from
from preflight_tui.workspace.copy import Copy
from preflight_tui.workspace.environment import Variables, home_of, resolve
from preflight_tui.workspace.source import Source

_RULES = (
    HintRule(
        r"is not in (?:GOROOT|std) \((/.+)\)",
        "That package is there. Go reports it as missing when the sandbox won't let it write to its build cache.",
        'Give the role its own in the settings: `env: {{"GOCACHE": "{{cache}}/gocache"}}`.',
        lambda failure, folder: bool(failure.sandbox) and os.path.isdir(folder),
    ),
    HintRule(
        r"no required module provides package ([\w./~-]+)",
        "No module in go.mod provides {0}.",
        "Correct the import, or run `go get {0}`.",
        fails_in_workspace,
    ),
    HintRule(
        r"missing go\.sum entry|updates to go\.mod needed",
        "go.mod or go.sum is out of date.",
        "Run `go mod tidy`.",
        fails_in_workspace,
    ),
    HintRule(
        r"replacement directory (\S+) does not exist|\(replaced by (\S+)\): reading .*no such file",
        "go.mod replaces a module with {0}, which is not there.",
        "Check it out there (for a submodule, `git submodule update --init`), or correct the path.",
        fails_in_workspace,
    ),
    HintRule(r"inconsistent vendoring", "The vendor folder does not match go.mod.", "Run `go mod vendor`."),
    HintRule(
        r'module lookup disabled by GOPROXY=off|@v\S+: Get "',
        "A module has not been downloaded, and Go can't get it from here.",
        "Run `go mod download` where the module proxy can be reached.",
    ),
)
_ERROR_PATTERNS = (
    r"^(?:vet: )?\S+\.go:\d+:\d+: .+",
    r"^panic: .+",
    r"^ *--- (FAIL: \S+) .*\n +(\S+\.go:\d+: .+)",
    r"^ *--- (FAIL: \S+)",
    r"^go: (?!downloading |finding |found |warning: ).+",
)


class Go(Toolchain):
    @classmethod
    def neighbours(cls, source: Source) -> Iterable[Path]:
        if not source.named("go.mod"):
            return ()
        files = [source.top / path for name in ("go.mod", "go.work") for path in source.named(name)]
        return reached_from(source.top, files, _local_paths, "go.mod")

    def detect(self, files: Sequence[str]) -> Iterable[DetectedProject]:
        projects = list(_projects(self.project.root, files))
        if projects:  # they all share one cache
            projects[0] = projects[0].but(checks=[*projects[0].checks, _CACHE_CHECK])
        return projects

    def probe_variables(self, call: Call, folder: Path, copy: Copy | None) -> Variables:
        """Go looks for go.work in every folder above it, so from the copy it could find the workspace's."""
        if not copy:
            return Variables()
        used = next((file for file in _work_files(call) if file.is_file()), None)
        if not used:
            return Variables()
        top = self.project.repository.top
        twin = copy.top / used.relative_to(top) if used.is_relative_to(top) else None
        if twin and twin.is_file():
            return Variables({"GOWORK": str(twin)} if call.environment.get("GOWORK") else {})
        return Variables({"GOWORK": "off"})

    def bindings(self, call: Call, layout: Layout) -> Iterable[Binding]:
        source, environment = layout.source, call.environment
        if not source.named("go.mod"):
            return
        program = resolve("go", call.folder, environment)
        work_files = [file for file in _work_files(call) if os.path.relpath(file, source.top) not in source.files]
        tools = [*filter(None, [program]), _settings_file(environment), *work_files]
        yield Binding("Go toolchain", tuple(map(str, tools)))
        yield Binding("Go modules", _downloaded_modules(source, environment))

    def caches(self, environment: Mapping[str, str], layout: Layout) -> Iterable[Cache]:
        if not layout.source.named("go.mod"):
            return
        from platformdirs import user_cache_path

        build_cache = _go_settings(environment).get("GOCACHE") or str(user_cache_path("go-build"))
        yield Cache("Go's build cache", "GOCACHE", build_cache, "failed to (?:initialize build|trim) cache")
        signs = "could not create module cache"
        yield Cache("Go's module cache", "GOMODCACHE", str(_module_cache(environment)), signs, needs_network=True)

    def hint_rules(self, layout: Layout) -> Sequence[HintRule]:
        return _RULES

    def error_patterns(self) -> Sequence[str]:
        return _ERROR_PATTERNS


TOOLCHAIN = Go

# What Go reads outside the project's source


_GO_MOD_WORD = r'"([^"\n]*)"|`([^`\n]*)`|//.*|([^\s()"`]+?)(?=//|[\s()"`]|\Z)'
_SUMMED_MODULE = r"(?m)^(\S+) (v[^\s/]+) h1:"


def _local_paths(file: Path) -> list[str]:
    """The folders that a go.mod or go.work names."""
    words = map("".join, re.findall(_GO_MOD_WORD, text_of(file)))
    return [word for word in words if re.match(r"\.\.?$|\.{0,2}/", word)]


def _work_files(call: Call) -> list[Path]:
    """Where Go looks for the file, in order."""
    chosen = call.environment.get("GOWORK", "")
    if chosen in ("", "auto"):
        return [folder / "go.work" for folder in (call.folder, *call.folder.parents)]
    return [] if chosen == "off" else [Path(chosen)]


def _settings_file(environment: Mapping[str, str]) -> Path:
    from platformdirs import user_config_path

    return Path(environment.get("GOENV") or user_config_path("go") / "env")


def _go_settings(environment: Mapping[str, str]) -> dict[str, str]:
    """The environment, over what `go env -w` has stored."""
    stored = dict(re.findall(r"(?m)^(\w+)=(.*)", text_of(_settings_file(environment))))
    return stored | {name: value for name, value in environment.items() if value}


def _module_cache(environment: Mapping[str, str]) -> Path:
    settings = _go_settings(environment)
    first_path = settings.get("GOPATH", "").partition(os.pathsep)[0] or home_of(environment) / "go"
    return Path(settings.get("GOMODCACHE") or Path(first_path, "pkg/mod"))


def _downloaded_modules(source: Source, environment: Mapping[str, str]) -> tuple[str, ...]:
    """Only what is already there is bound, since a check may rightly download the rest."""
    downloads = _module_cache(environment) / "cache/download"
    hashes = set()
    for path in source.named("go.sum"):
        for module, version in re.findall(_SUMMED_MODULE, text_of(source.top / path)):
            hashes.add(f"{downloads}/{_escaped(module)}/@v/{_escaped(version)}.ziphash")
    return tuple(sorted(filter(os.path.exists, hashes)))


def _escaped(name: str) -> str:
    """As the module cache spells it, for file systems that ignore case."""
    return re.sub("[A-Z]", lambda letter: f"!{letter[0].lower()}", name)


# What `init` writes


_CACHE_CHECK = StarterCheck(
    "go-cache",
    ["sh", "-c", 'cache=$(go env GOCACHE) && mkdir -p "$cache" && rm "$(mktemp "$cache/preflight.XXXXXX")"'],
    "Let the builder write to Go's build cache. A build passes without that only until a file is edited.",
    is_only_for_worker=True,
    is_about_the_sandbox=True,
)


def _projects(root: Path, files: Sequence[str]) -> Iterator[DetectedProject]:
    """`./...` stops at a nested module, so each one is a project, unless a go.work joins them."""
    modules = [folder for path in files for folder in project_folders([path], ["go.mod"])]
    for folder in project_folders(files, ["go.work"]):
        own = files_in(folder, files)
        paths = map(posixpath.normpath, _local_paths(root / folder / "go.work"))
        if members := [path for path in paths if posixpath.normpath(f"{path}/go.mod") in own]:
            yield _project("a Go workspace", folder, members, own)
            modules = [module for module in modules if not Path(module).is_relative_to(folder)]
    for folder in sorted(modules):
        own = files_in(folder, files)
        if any(path.endswith(".go") for path in own):
            yield _project("a Go module", folder, ["."], own)


def _project(title: str, folder: str, modules: Sequence[str], files: Sequence[str]) -> DetectedProject:
    packages = ["./..." if module == "." else f"./{module}/..." for module in modules]
    recovery = "Fix the first error that Go reports."
    check = StarterCheck("go-tests-build", ["go", "test", "-run", "^$", *packages], recovery, BUILD_SECONDS)
    sums = [f"/{path}" for module in modules if (path := posixpath.normpath(f"{module}/go.sum")) in files]
    needs_downloads = sums and "vendor/modules.txt" not in files
    setup = [StarterStep("go-modules", ["go", "mod", "download"], "", sums)] if needs_downloads else []
    commands = [
        UsualCommand("test", shlex.join(["go", "test", *packages]), ["go test"]),
        UsualCommand("lint", shlex.join(["go", "vet", *packages]), ["go vet"]),
        UsualCommand("build", shlex.join(["go", "build", *packages]), ["go build"]),
    ]
    return DetectedProject(title, folder, [check], setup, caches=["GOCACHE"], commands=commands)
