"""Advice for Go's errors."""

import os
from collections.abc import Iterator, Mapping

from platformdirs import user_cache_path

from preflight_tui.advice.failure import Cache
from preflight_tui.advice.rule import Rule
from preflight_tui.toolchains.go.modules import go_settings, module_cache


def caches(environment: Mapping[str, str]) -> Iterator[Cache]:
    build_cache = go_settings(environment).get("GOCACHE") or str(user_cache_path("go-build"))
    yield Cache("Go's build cache", "GOCACHE", build_cache, "failed to (?:initialize build|trim) cache")
    signs = "could not create module cache"
    yield Cache("Go's module cache", "GOMODCACHE", str(module_cache(environment)), signs, needs_network=True)


RULES = (
    Rule(
        r"is not in (?:GOROOT|std) \((/.+)\)",
        "That package is there. Go reports it as missing when the sandbox won't let it write to its build cache.",
        'Give the role its own in the settings: `env: {{"GOCACHE": "{{cache}}/gocache"}}`.',
        lambda failure, folder: bool(failure.sandbox) and os.path.isdir(folder),
    ),
    Rule(
        r"no required module provides package ([\w./~-]+)",
        "No module in go.mod provides {0}.",
        "Correct the import, or run `go get {0}`.",
        lambda failure, _: not failure.is_only_in_copy,
    ),
    Rule(
        r"missing go\.sum entry|updates to go\.mod needed",
        "go.mod or go.sum is out of date.",
        "Run `go mod tidy`.",
        lambda failure, _: not failure.is_only_in_copy,
    ),
    Rule(
        r"replacement directory (\S+) does not exist|\(replaced by (\S+)\): reading .*no such file",
        "go.mod replaces a module with {0}, which is not there.",
        "Check it out there (for a submodule, `git submodule update --init`), or correct the path.",
        lambda failure, _: not failure.is_only_in_copy,
    ),
    Rule(r"inconsistent vendoring", "The vendor folder does not match go.mod.", "Run `go mod vendor`."),
    Rule(
        r'module lookup disabled by GOPROXY=off|@v\S+: Get "',
        "A module has not been downloaded, and Go can't get it from here.",
        "Run `go mod download` where the module proxy can be reached.",
    ),
)


ERROR_PATTERNS = (
    r"^(?:vet: )?\S+\.go:\d+:\d+: .+",
    r"^panic: .+",
    r"^ *--- (FAIL: \S+) .*\n +(\S+\.go:\d+: .+)",
    r"^ *--- (FAIL: \S+)",
    r"^go: (?!downloading |finding |found |warning: ).+",
)
