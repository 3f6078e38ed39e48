"""The source copy's Git repository, which is its own and only reads the original's objects.

`git worktree` would change the operator's repository, and `git clone` would add a remote that leads there.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from preflight_tui.common.files import FileCopier
from preflight_tui.workspace.git import GitCall
from preflight_tui.workspace.project import Repository
from preflight_tui.workspace.source import Head

# These describe the original's own folders and format. What an include holds is listed in its place.
_NOT_COPIED = re.compile(
    r"(?:include|includeif|extensions)\..*|core\.(?:repositoryformatversion|bare|worktree|fsmonitor|untrackedcache)"
)
_STATE_NOT_COPIED = re.compile(
    r"HEAD|config|config\.worktree|packed-refs|refs|reftable|info/exclude"  # these are written anew
    r"|objects|lfs|annex|modules|logs/refs/remotes|lost-found"  # these are large, and borrowed or not needed
    r"|worktrees|commondir|gitdir|locked|gc\.pid|.*\.lock|hooks/.*\.sample"
)
_NAMES_A_PATH = re.compile(r"remote\..*\.(?:url|pushurl)|core\.(?:hookspath|attributesfile|excludesfile)")
_LIST_CONFIG = ("config", "--list", "--show-scope", "-z")
_SHARED_BY_WORKTREES = ("hooks", "info/attributes", "info/grafts", "logs/refs", "rr-cache", "shallow")


def borrow_history(head: Head, top: Path, ignored: Sequence[str]) -> None:
    """Make `top` a repository at the same HEAD, with the same refs, configuration and other state."""
    origin, git_dir = head.repository, top / ".git"
    refs = GitCall(origin.top, "for-each-ref", "--format=%(objectname) %(refname) %(symref)")
    settings = GitCall(origin.top, *_LIST_CONFIG)
    for folder in ("objects", "refs"):
        (git_dir / folder).mkdir(parents=True)
    _copy_state(origin, git_dir)
    exclude = origin.common_dir / "info/exclude"
    patterns = [os.fsdecode(exclude.read_bytes())] if exclude.is_file() else []
    patterns += ["/" + re.sub(r"([\\*?\[ ])", r"\\\1", path) for path in ignored]
    entries = _entries(settings.output())
    local = [entry for scope, entry in entries if scope in ("local", "worktree")]
    files = {
        "HEAD": head.commit if head.ref == "HEAD" else f"ref: {head.ref or 'refs/heads/unborn'}",
        "config": "\n".join([*_config_lines(local, origin, top), _own_config(head)]),
        "objects/info/alternates": str(origin.common_dir / "objects"),
        "info/exclude": "\n".join(patterns),
        **_ref_files(refs.output()),
    }
    for name, content in files.items():
        if content:
            (git_dir / name).parent.mkdir(parents=True, exist_ok=True)
            (git_dir / name).write_bytes(os.fsencode(content + "\n"))
    if any(entry.startswith("includeif.gitdir") for _, entry in entries):
        _add_included_config(entries, origin, top)


def _copy_state(origin: Repository, git_dir: Path) -> None:
    """Copy the index, attributes, hooks, a merge in progress, and whatever else Git or a filter keeps there."""
    names = dict.fromkeys(_SHARED_BY_WORKTREES, origin.common_dir)
    names |= dict.fromkeys(os.listdir(origin.git_dir), origin.git_dir)
    files = {path: folder for name, folder in names.items() for path in _state_files(folder, name)}
    copier = FileCopier()
    for path, folder in files.items():
        (git_dir / path).parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError, PermissionError):  # Git has just removed it, or could not read it either
            copier.copy(f"{folder}/{path}", f"{git_dir}/{path}")


def _state_files(git_dir: Path, name: str) -> Iterator[str]:
    """A symlink stands for what it leads to, so that no write follows it. Only `hooks` may lead to a folder."""
    path = git_dir / name
    if _STATE_NOT_COPIED.fullmatch(name):
        return
    if os.path.isfile(path):
        yield name
    elif name == "hooks" or not os.path.islink(path):
        with suppress(OSError):
            for entry in os.listdir(path):
                yield from _state_files(git_dir, f"{name}/{entry}")


def _add_included_config(entries: Sequence[tuple[str, str]], origin: Repository, top: Path) -> None:
    """The user's configuration may include a file only for repositories in certain places, where the copy is not."""
    present = set(_entries(GitCall(top, *_LIST_CONFIG).output()))
    missing = [entry for scope, entry in entries if scope in ("system", "global") and (scope, entry) not in present]
    config = top / ".git/config"
    config.write_bytes(os.fsencode("\n".join([*_config_lines(missing, origin, top), ""])) + config.read_bytes())


def _ref_files(listing: str) -> dict[str, str]:
    """A symbolic ref, such as `origin/HEAD`, can't be packed."""
    refs = [line.split(" ") for line in listing.split("\n")[:-1]]
    packed = "\n".join(f"{commit} {name}" for commit, name, target in refs if not target)
    return {"packed-refs": packed} | {name: f"ref: {target}" for _, name, target in refs if target}


def _entries(listing: str) -> list[tuple[str, str]]:
    """Each setting's scope, and its key and value with a line break between them."""
    fields = listing.split("\0")[:-1]
    return list(zip(fields[::2], fields[1::2], strict=True))


def _config_lines(entries: Sequence[str], origin: Repository, top: Path) -> Iterator[str]:
    """The values are written out, because `git config --local` follows no include."""
    for entry in entries:
        key, has_value, value = entry.partition("\n")
        if not _NOT_COPIED.fullmatch(key):
            section, _, rest = key.partition(".")
            subsection, has_subsection, name = rest.rpartition(".")
            yield f"[{section} {_quoted(subsection)}]" if has_subsection else f"[{section}]"
            if _NAMES_A_PATH.fullmatch(key) and value.startswith("../"):
                value = os.path.normpath(origin.top / value)
            if key == "core.hookspath":  # tools that install hooks write there
                value = _moved(value, origin, top)
            yield f"{name} = {_quoted(value)}" if has_value else name


def _moved(path: str, origin: Repository, top: Path) -> str:
    for folder, twin in ((origin.common_dir, top / ".git"), (origin.top, top)):
        if Path(path).is_relative_to(folder):
            return str(twin / Path(path).relative_to(folder))
    return path


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def _own_config(head: Head) -> str:
    algorithm = "sha256" if len(head.commit) == 64 else "sha1"
    return (
        "[core]\nrepositoryformatversion = 1\nbare = false\nfsmonitor = false\nuntrackedCache = false\n"
        f"[extensions]\nobjectFormat = {algorithm}"
    )
