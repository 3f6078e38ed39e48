"""What is known about a failed probe, and reading what its programs printed."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from preflight_tui.common.blockers import Blocker, Kind
from preflight_tui.common.record import Record
from preflight_tui.common.text import plain
from preflight_tui.contracts.result_lines import NOTE, without_collection
from preflight_tui.workspace.environment import secrets_among
from preflight_tui.workspace.project import Project

_DENIED = r"(?i)read-only file system|EROFS|operation not permitted|permission denied"
_REFUSED_WRITE = (
    r"""(?i)(?:read-only file system|EROFS)[^\n'"]*['"]([^'"\n]+)['"]"""
    r"""|['‘"`]([^'’"`\n]+)['’"`]: read-only file system|([^\s:]*/[^\s:]*): read-only file system"""
)
_ABOUT_A_CREDENTIAL = (
    r"(?i)\b(?:password|passphrase|credentials?|authenticat\w+|unauthori[sz]ed|publickey|private key|agent socket)\b"
)
_MISSING_MODULE = r"(?:No module named|cannot import name|Cannot find module) '(?:[\w./-]*[./])?([\w-]+)'"
_PLACE = r'File "([^"\n]+)", line (\d+)|(?<![\w./-])([\w./-]{1,300}\.\w+):(\d+)'
_ANY_TOOL = (
    r"(?i)^(?:\S+: )?(?:error|fatal): .+",
    r"(?i)^.*\b(?:error|fatal|failed|denied|refused|not found|no such|not permitted|read-only|cannot|can't)\b.*",
)
_LONGEST_LINE = 500


class Sign(Record):
    """What tells a kind of failure: a pattern in other programs' words, a blocker of some kind, or either."""

    pattern: str | None = None
    kind: Kind | None = None


PROGRAM_NOT_FOUND = Sign(
    # As dash, bash and zsh say it. A bare "not found" may be about anything.
    r"(?m)\d: (?:exec: )?([^\s:]+): (?:not found|.*required file not found)$"
    r"|([^\s:]+): command not found$|command not found: (\S+)$|([^\s:]+): \S+: bad interpreter",
    Kind.PROGRAM_NOT_FOUND,
)


DENIED_WRITE = r"[Rr]ead-only file system|EROFS"
DENIED_SOCKET = (
    r"(?is:\b(?:socket|setsockopt|listen|spawnSync|bind|connect)\b.{0,300}(?:Operation not permitted|EPERM))"
)


class Cache(Record):
    """A folder outside the project that a tool writes to, and that a sandbox therefore denies."""

    title: str
    """Such as `Go's build cache`."""
    variable: str
    """The variable that moves it."""
    path: str
    """Where it is now."""
    signs: str = ""
    """A pattern for the tool's own words when it is denied, if those may not name the path."""
    value: str = "{folder}"
    """What to set the variable to, for a private folder."""
    needs_network: bool = False
    """Whether the tool needs sockets as well, if only to fill a private folder."""

    def is_blamed_in(self, output: str) -> bool:
        is_named = self.path in output and re.search(_DENIED, output)
        return bool(is_named or (self.signs and re.search(self.signs, output)))

    @property
    def private_value(self) -> str:
        """A value for a role's `env` that moves the cache into the project, where a sandbox lets it be written."""
        return self.value.replace("{folder}", f"{{cache}}/{self.variable.lower()}")


class Failure(Record):
    project: Project
    blockers: tuple[Blocker, ...] = ()
    output: str = ""
    key_line: str = ""
    """The line of the output that says the most."""
    name: str = ""
    """For a fix, the id of the check or gate."""
    argv: Sequence[str] = ()
    workspace_argv: Sequence[str] = ()
    """For a fix, the command as it runs in the workspace. `argv` may be the copy's, which has other paths."""
    copy_argv: Sequence[str] = ()
    """For a fix, the command as it would run in the source copy's first slot, if the check needs a copy."""
    environment: Mapping[str, str] = {}
    """For a fix, the operator's variables."""
    cwd: str = ""
    """Where the command started, relative to the project."""
    is_only_in_copy: bool = False
    """Whether the same check passed in the workspace."""
    folder: Path | None = None
    """The project's folder where the probe ran, which may be in the source copy."""
    is_in_worker: bool = False
    has_started: bool = True
    """Whether the agent started, if there is one."""
    sandbox: str | None = None
    """The name of the worker's operating-system sandbox, if it has one."""
    has_network: bool = False
    """Whether that sandbox lets sockets be made."""
    network_fix: str = ""
    """If it does not, how to make it."""
    withheld: Sequence[str] = ()
    links: Sequence[str] = ()
    """The ignored paths that the source copy has too."""
    caches: Sequence[Cache] = ()

    @cached_property
    def text(self) -> str:
        """The words of other programs: what the blockers quote, and then the output. None of it is Preflight's."""
        return "\n".join([*(each.quoted for each in self.blockers), _searchable(self.output)])

    @cached_property
    def mentions(self) -> str:
        """Where to look for the name of a file, a program or a variable: the blockers' subjects, and the text."""
        return "\n".join([*(name for each in self.blockers for name in each.subjects), self.text])

    def is_of(self, *kinds: Kind) -> bool:
        return any(blocker.kind in kinds for blocker in self.blockers)

    def subjects_of(self, *kinds: Kind) -> list[str]:
        return list(dict.fromkeys(name for each in self.blockers if each.kind in kinds for name in each.subjects))

    def find(self, sign: Sign | str) -> str | None:
        """What the sign is about, if it is there: the blocker's first subject, or what the pattern's group matched.

        A plain string is a pattern.
        """
        if isinstance(sign, str):
            sign = Sign(sign)
        if sign.kind and self.is_of(sign.kind):
            return next(iter(self.subjects_of(sign.kind)), "")
        if sign.pattern is not None and (match := re.search(sign.pattern, self.text)):
            return next(filter(None, match.groups()), "")
        return None

    def shows(self, sign: Sign | str) -> bool:
        return self.find(sign) is not None

    @cached_property
    def refused_write(self) -> Path | None:
        """The path that the output says could not be written, since it is read-only."""
        path = self.find(_REFUSED_WRITE)
        if not path:
            return None
        start = (self.folder or self.project.root) / self.cwd
        return Path(os.path.normpath(start / path))

    @property
    def program(self) -> str:
        return self.argv[0] if self.argv else ""


# What a failure says about secrets and ignored files


def secrets_named(failure: Failure, text: str) -> list[str]:
    return [name for name in secrets_among(failure.withheld) if re.search(rf"\b{re.escape(name)}\b", text)]


def is_about_a_credential(failure: Failure) -> bool:
    """Only the key line counts, since the source in a traceback may well mention a password."""
    return not failure.is_only_in_copy and bool(re.search(_ABOUT_A_CREDENTIAL, failure.key_line))


def missing_in_copy(failure: Failure) -> list[str]:
    """The ignored paths that the source copy lacks, relative to the project."""
    project, paths = failure.project, []
    for entry in project.repository.ignored() if failure.is_only_in_copy else ():
        is_copied = any(f"{entry.rstrip('/')}/".startswith(f"{link}/") for link in failure.links)
        if is_copied or re.search(r"(?:^|/)(?:\.preflight|__pycache__|\.\w+_cache)(?:/|$)", entry):
            continue
        path = os.path.relpath(entry, project.prefix or ".")
        if not (failure.folder and os.path.exists(failure.folder / path)):  # the check may have built it there too
            paths.append(path)
    return paths


def named_among(paths: list[str], failure: Failure) -> list[str]:
    """Those that the output or the command mentions: by their whole path or, failing that, by name or as a module."""
    # A build's other lines name its outputs, which are ignored too.
    output = "\n".join(re.findall(r"(?m)^.*No such file.*", failure.text)) or failure.mentions
    command = " ".join(failure.argv[1:])
    modules = re.findall(_MISSING_MODULE, failure.text)

    def is_mentioned(name: str, path: str) -> bool:
        ending = "/" if os.path.isdir(failure.project.root / path) else r"(?![\w-]|\.\w)"
        is_a_plain_word = ending != "/" and "." not in name and "/" not in name
        text = output if is_a_plain_word else f"{output}\n{command}"
        return name in text and bool(re.search(rf"(?<![\w.-]){re.escape(name)}{ending}", text))

    def is_meant(path: str) -> bool:
        name = os.path.basename(path)
        return is_mentioned(name, path) or name.partition(".")[0] in modules

    whole = [path for path in paths if is_mentioned(path, path)]
    return sorted(whole, key=len, reverse=True) or list(filter(is_meant, paths))


# Reading a probe's output


def key_line(output: str, folder: Path, toolchain_patterns: Iterable[Sequence[str]]) -> str:
    """The error that a toolchain recognises, else a line that sounds like one, else the last line.

    Where several toolchains recognise one, the earliest is the cause, and the others come from what ran that tool.
    Paths in `folder`, where the probe ran, are made relative to it.
    """
    lines = plain(without_collection(output)).split("\n")
    text = "\n".join(line[:_LONGEST_LINE].rstrip() for line in lines if line != NOTE).rstrip()
    recognised = filter(None, (_first_match(patterns, text) for patterns in toolchain_patterns))
    match = min(recognised, key=re.Match.start, default=None) or _first_match(_ANY_TOOL, text)
    last_line = text.rpartition("\n")[2]
    found = (" ".join(filter(None, match.groups())) or match[0]) if match else last_line
    return " ".join(found.replace(f"file://{folder}/", "").replace(f"{folder}/", "").split())


def _first_match(patterns: Sequence[str], text: str) -> re.Match[str] | None:
    return next(filter(None, (re.search(pattern, text, re.MULTILINE) for pattern in patterns)), None)


def named_file(
    output: str, folder: Path, is_source: Callable[[str], bool], cwd: str = "."
) -> tuple[str | None, int | None]:
    """The last source file and line, relative to `folder`, that the output of a command in its `cwd` points at."""
    for quoted, number, bare, other in reversed(re.findall(_PLACE, _searchable(output))):
        path = os.path.relpath(folder / cwd / (quoted or bare), folder)
        if is_source(path) and "autocode_preflight_" not in path:
            return path, int(number or other)
    return None, None


def _searchable(output: str) -> str:
    """The output without its very long words. No diagnostic has one, and a search would take quadratic time there."""
    return re.sub(r"(?<!\S)\S{400,}", "…", plain(output))
