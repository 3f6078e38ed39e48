"""The source copy's Git repository, which is its own and only reads the original's objects.

`git worktree` would change the operator's repository, and `git clone` would add a remote that leads there.
"""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from preflight_tui.workspace.git import GitCall
from preflight_tui.workspace.repository import Repository
from preflight_tui.workspace.source import Head

# These describe the original's own folders and format. What an include holds is listed in its place.
_NOT_COPIED = re.compile(
    r"(?:include|includeif|extensions)\..*|core\.(?:repositoryformatversion|bare|worktree|fsmonitor|untrackedcache)"
)


def borrow_history(head: Head, top: Path, ignored: Sequence[str]) -> None:
    """Make `top` a repository at the same HEAD, with the same refs, index and configuration."""
    origin, git_dir = head.repository, top / ".git"
    refs = GitCall(origin.top, "for-each-ref", "--format=%(objectname) %(refname) %(symref)")
    settings = GitCall(origin.top, "config", "--list", "--show-scope", "-z")
    for folder in ("objects", "refs"):
        (git_dir / folder).mkdir(parents=True)
    exclude = origin.common_dir / "info/exclude"
    patterns = [os.fsdecode(exclude.read_bytes())] if exclude.is_file() else []
    patterns += ["/" + re.sub(r"([\\*?\[ ])", r"\\\1", path) for path in ignored]
    files = {
        "HEAD": head.commit if head.ref == "HEAD" else f"ref: {head.ref or 'refs/heads/unborn'}",
        "config": "\n".join([*_local_config(settings.output(), origin, top), _own_config(head)]),
        "objects/info/alternates": str(origin.common_dir / "objects"),
        "info/exclude": "\n".join(patterns),
        **_ref_files(refs.output()),
    }
    for name, content in files.items():
        if content:
            (git_dir / name).parent.mkdir(parents=True, exist_ok=True)
            (git_dir / name).write_bytes(os.fsencode(content + "\n"))
    for file in (origin.git_dir / "index", origin.common_dir / "shallow", *origin.git_dir.glob("sharedindex.*")):
        if file.exists():
            shutil.copy2(file, git_dir)


def _ref_files(listing: str) -> dict[str, str]:
    """A symbolic ref, such as `origin/HEAD`, can't be packed."""
    refs = [line.split(" ") for line in listing.split("\n")[:-1]]
    packed = "\n".join(f"{commit} {name}" for commit, name, target in refs if not target)
    return {"packed-refs": packed} | {name: f"ref: {target}" for _, name, target in refs if target}


def _local_config(listing: str, origin: Repository, top: Path) -> Iterator[str]:
    """The values are written out, because `git config --local` follows no include."""
    fields = listing.split("\0")[:-1]
    for scope, entry in zip(fields[::2], fields[1::2], strict=True):
        key, has_value, value = entry.partition("\n")
        if scope in ("local", "worktree") and not _NOT_COPIED.fullmatch(key):
            section, _, rest = key.partition(".")
            subsection, has_subsection, name = rest.rpartition(".")
            yield f"[{section} {_quoted(subsection)}]" if has_subsection else f"[{section}]"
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
