"""Prove that unittest can collect a project's tests, without running any of them."""

from __future__ import annotations

import argparse
import importlib
import inspect
import json
import os
import sys
import unittest
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

sys.dont_write_bytecode = True
sys.path.insert(0, os.path.dirname(os.path.realpath(__file__)))  # PYTHONSAFEPATH leaves it out.

import _preflight_fresh as fresh  # noqa: E402
import _preflight_json as files  # noqa: E402
import _preflight_loader as loading  # noqa: E402

MODES = ("named", "discovery")
SKIPPED_MODULE = "unittest.loader.ModuleSkipped."


class Collection(NamedTuple):
    mode: str
    identities: list[str]
    errors: list[str]


# In each collecting interpreter.


def answer(request: fresh.Message, send: fresh.Send) -> None:
    if not (sys.flags.isolated or getattr(sys.flags, "safe_path", False)):
        sys.path.insert(0, os.getcwd())  # As `python -m` does.
    identities: list[str] = []
    errors = call_hook("--setup", request["setup"])
    if not errors:
        identities, errors = load(request)
    send({"identities": identities, "errors": errors})
    send({"identities": [], "errors": call_hook("--teardown", request["teardown"])})


def call_hook(flag: str, hook: str | None) -> list[str]:
    if hook is None:
        return []
    module, _, function = hook.partition(":")
    try:
        returned = getattr(importlib.import_module(module), function)()
    except BaseException as error:
        return [f"{flag} {hook} failed\n{loading.describe(error)}"]
    if inspect.iscoroutine(returned) or inspect.isgenerator(returned) or inspect.isasyncgen(returned):
        return [f"{flag} {hook} never ran, as it is async or a generator; make it a plain function"]
    return []


def load(request: fresh.Message) -> tuple[list[str], list[str]]:
    loader = unittest.TestLoader()
    try:
        if "name" in request:
            suite = loading.load_named(loader, request["name"])
        else:
            suite = loader.discover(request["start"], request["pattern"], request["top_level"])
        tests = list(loading.flatten([suite]))
        identities = [test.id() for test in tests if loading.load_failure(test) is None]
    except unittest.SkipTest as error:
        return [], [f"skipped while loading, so no test was collected\n{loading.describe(error)}"]
    except BaseException as error:
        return [], [f"loading failed\n{loading.describe(error)}"]
    return identities, load_errors(loader, tests)


def load_errors(loader: unittest.TestLoader, tests: list[unittest.TestCase]) -> list[str]:
    errors = [str(error) for error in loader.errors]
    # A load_tests function may use a loader of its own, whose errors show only as stand-in tests.
    for failure in map(loading.load_failure, tests):
        if failure is not None and not any(str(failure) in error for error in errors):
            errors.append(loading.describe(failure) if failure.__traceback__ else str(failure))
    return [loading.trim(error) for error in errors]


# In the helper's own interpreter, which imports nothing of the project.


def collect(mode: str, target: str, request: fresh.Message) -> Collection:
    reply = fresh.ask_fresh_interpreter(__file__, request, label=target)
    identities = [identity for message in reply.messages for identity in message["identities"]]
    errors = [error for message in reply.messages for error in message["errors"]]
    if reply.crash:
        errors.append(f"{reply.crash}; look for os._exit or a crash in what it imports")
    if not errors and all(identity.startswith(SKIPPED_MODULE) for identity in identities):
        errors.append(why_empty(request, identities))
    return Collection(mode, sorted(identities), [f"{target}: {error}" for error in errors])


def why_empty(request: fresh.Message, skipped: list[str]) -> str:
    if skipped:
        return "no tests were collected, because every module skipped itself on import"
    if "name" in request:
        return "no tests were collected; name a module, class or method that has unittest.TestCase tests"
    return (
        f"no tests were collected; discovery looks for unittest.TestCase classes in {request['pattern']}"
        " (--pattern), and enters only folders that have an __init__.py"
    )


def collect_all(options: argparse.Namespace) -> Iterator[Collection]:
    hooks = {"setup": options.setup, "teardown": options.teardown}
    if options.named:
        # Each name gets its own interpreter, so that one module's change to sys.path can't help another to import.
        parts = [collect("named", name, {"name": name, **hooks}) for name in options.named]
        identities = sorted(identity for part in parts for identity in part.identities)
        yield Collection("named", identities, [error for part in parts for error in part.errors])
    if options.discover is not None:
        where = {"start": options.discover, "top_level": options.top_level}
        request = {**where, "pattern": options.pattern or "test_*.py", **hooks}
        yield collect("discovery", f"discover {options.discover}", request)


def read_expected(path: str, modes: list[str]) -> dict[str, list[str]]:
    expected = files.read_object(path)
    problems = [f"{key}: unknown key; use named or discovery" for key in expected if key not in MODES]
    problems += [f"{mode}: missing; list its identities" for mode in modes if mode not in expected]
    for mode in MODES:
        problems += files.string_list_problems(expected.get(mode, []), mode)
    if problems:
        raise files.InputError(*(f"{path}: {problem}" for problem in problems))
    return expected


def read_exclusions(path: str) -> dict[str, str]:
    exclusions = files.read_object(path)
    problems = [
        f"{path}: {identity}: the reason must be a nonempty string"
        for identity, reason in exclusions.items()
        if not isinstance(reason, str) or not reason.strip()
    ]
    if problems:
        raise files.InputError(*problems)
    return exclusions


def audit(found: Collection, expected: list[str] | None, exclusions: dict[str, str]) -> Collection:
    errors = found.errors + [
        f"{identity}: collected {count} times; check for overlapping names or an imported TestCase class"
        for identity, count in Counter(found.identities).items()
        if count > 1
    ]
    if found.errors:
        return found._replace(errors=errors)  # Every absent id would only echo the load error.
    collected = set(found.identities)
    if expected is not None:
        errors += [f"{name}: in --expected-ids but not collected" for name in sorted({*expected} - collected)]
        errors += [f"{name}: collected but not in --expected-ids" for name in sorted(collected - {*expected})]
    if found.mode == "discovery":
        errors += [f"{name}: in --exclusions but not discovered" for name in sorted({*exclusions} - collected)]
    return found._replace(errors=errors)


def report(collections: list[Collection], exclusions: dict[str, str], input_errors: Sequence[str]) -> int:
    errors = [*input_errors, *(error for collection in collections for error in collection.errors)]
    document = {
        "status": "BLOCKED" if errors else "READY",
        "tests_executed": False,
        "collections": [
            {**collection._asdict(), "status": "NOT_READY" if collection.errors else "COLLECTION_READY"}
            for collection in collections
        ],
        "exclusions": exclusions,
        "errors": input_errors,
    }
    print(json.dumps(document), flush=True)
    # Last, so that the tail of the output is the part that a person needs.
    for identity in (identity for collection in collections for identity in collection.identities):
        if identity.startswith(SKIPPED_MODULE):
            print(f"note: {identity.removeprefix(SKIPPED_MODULE)} skipped itself on import", file=sys.stderr)
    for error in errors:
        print(error, file=sys.stderr)
    return 1 if errors else 0


def hook_name(text: str) -> str:
    module, _, function = text.partition(":")
    if not module or not function.isidentifier():
        raise argparse.ArgumentTypeError(f"write MODULE:FUNCTION, not {text!r}")
    return text


def parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--named", action="append", metavar="NAME", help="load like `python -m unittest NAME`; repeatable")
    add("--discover", metavar="DIR", help="load like `python -m unittest discover -s DIR`")
    add("--pattern", help="the files to discover (default: test_*.py)")
    add("--top-level", metavar="DIR", help="the folder that discovered modules are imported from")
    add("--expected-ids", metavar="FILE", help='the exact ids: {"named": [...], "discovery": [...]}')
    add("--exclusions", metavar="FILE", help="discovered ids and their reasons; checked, never removed")
    add("--setup", type=hook_name, metavar="M:F", help="called before loading, in each interpreter")
    add("--teardown", type=hook_name, metavar="M:F", help="called last, also after a failure")
    options = parser.parse_args(argv)
    if not options.named and options.discover is None:
        parser.error("give --named NAME, --discover DIR or both")
    if options.discover is None and (options.pattern or options.top_level or options.exclusions):
        parser.error("--pattern, --top-level and --exclusions need --discover")
    if bool(options.setup) != bool(options.teardown):
        parser.error("--setup and --teardown go together")
    return options


def main(argv: Sequence[str]) -> int:
    options = parse(argv)
    modes = [mode for mode, given in zip(MODES, (options.named, options.discover)) if given is not None]
    try:
        expected = {} if options.expected_ids is None else read_expected(options.expected_ids, modes)
        exclusions = {} if options.exclusions is None else read_exclusions(options.exclusions)
    except files.InputError as error:
        return report([], {}, error.args)
    collections = [audit(found, expected.get(found.mode), exclusions) for found in collect_all(options)]
    return report(collections, exclusions, [])


if __name__ == "__main__":
    sys.exit(fresh.serve(answer) if sys.argv[1:2] == [fresh.CHILD_FLAG] else main(sys.argv[1:]))
