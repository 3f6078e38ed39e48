"""Finding the agent behind programs such as `timeout`, which start it with its own arguments."""

import os
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise
from pathlib import Path

from preflight_tui.common.record import Record
from preflight_tui.workspace.environment import home_of, scrub


class _Wrapper(Record):
    valued: str = ""
    """The flags whose value is the next word."""
    unreadable: str = ""
    """The flags after which the rest is no plain command."""
    subcommands: tuple[str, ...] = ()
    operands: int = 0
    """How many words of its own follow its flags."""
    changes_environment: bool = False
    files: tuple[str, ...] = ()
    """The files that decide what it does. They lie in the project, or in one of the `_BASE_FOLDERS`."""


_BASE_FOLDERS = {"XDG_CONFIG_HOME": ".config", "XDG_DATA_HOME": ".local/share", "XDG_STATE_HOME": ".local/state"}
_WRAPPERS = {
    "timeout": _Wrapper(valued="-k --kill-after -s --signal", operands=1),
    "nice": _Wrapper(valued="-n --adjustment"),
    "nohup": _Wrapper(),
    "stdbuf": _Wrapper(valued="-i --input -o --output -e --error"),
    "env": _Wrapper(valued="-u --unset -C --chdir -P", unreadable="-S --split-string", changes_environment=True),
    "direnv": _Wrapper(
        subcommands=("exec",),
        operands=1,
        changes_environment=True,
        files=(".envrc", ".env", "{XDG_CONFIG_HOME}/direnv", "{XDG_DATA_HOME}/direnv"),
    ),
    "mise": _Wrapper(
        valued="-C --cd -E --env -j --jobs --allow-env --allow-net --allow-read --allow-write",
        unreadable="-c --command",
        subcommands=("exec", "x"),
        changes_environment=True,
        files=(
            *("mise.toml", "mise.local.toml", ".mise.toml", ".mise.local.toml", ".tool-versions"),
            *("{XDG_CONFIG_HOME}/mise", "{XDG_STATE_HOME}/mise/trusted-configs"),
        ),
    ),
    "uv": _Wrapper(
        valued="""
            --python -p --python-platform --with -w --with-editable --with-requirements --extra --no-extra --group
            --no-group --only-group --package --project --directory --env-file --cache-dir --config-file --color
            --index --default-index --index-url -i --extra-index-url --find-links -f --index-strategy
            --keyring-provider --allow-insecure-host --resolution --prerelease --fork-strategy --exclude-newer
            --link-mode --config-setting -C --upgrade-group --upgrade-package -P --no-editable-package
            --prerelease-package --exclude-newer-package --no-sources-package --reinstall-package --refresh-package
            --config-settings-package --no-build-isolation-package --no-build-package --no-binary-package
        """,
        unreadable="-m --module -s --script --gui-script",
        subcommands=("run",),
        changes_environment=True,
        files=("uv.toml", "uv.lock", "pyproject.toml", ".python-version", ".env"),
    ),
}
# With a workspace, npx starts the agent in another folder.
_NPX = _Wrapper(
    valued="-p --package --prefix --registry --cache --userconfig --loglevel --allow-scripts",
    unreadable="-c --call -w --workspace --workspaces",
)


class Unwrapped(Record):
    wrapper: tuple[str, ...]
    program: tuple[str, ...]
    """One word, or `npx` with its flags and the package. It is empty if the wrappers start nothing."""
    arguments: tuple[str, ...]


def unwrap(command: Sequence[str]) -> Unwrapped:
    rest = deque(command)
    while rest and (inner := _inner_command(rest)) is not None:
        rest = inner
    wrapper, words = tuple(command[: len(command) - len(rest)]), tuple(rest)
    length = 1
    if rest and os.path.basename(rest.popleft()) == "npx" and _skip_flags(_NPX, rest) and rest:
        length = len(words) - len(rest) + 1
    return Unwrapped(wrapper, words[:length], words[length:])


def wrapper_names(wrapper: Sequence[str]) -> list[str]:
    return [name for name, _ in _layers(wrapper)]


def that_change_the_environment(wrapper: Sequence[str]) -> list[str]:
    return [name for name in wrapper_names(wrapper) if _WRAPPERS[name].changes_environment]


def wrapper_files(wrapper: Sequence[str], root: Path, environment: Mapping[str, str]) -> list[str]:
    """What decides the wrappers' work, as far as that can be told without running them."""
    home = home_of(environment)
    bases = {name: environment.get(name) or f"{home}/{usual}" for name, usual in _BASE_FOLDERS.items()}
    files = []
    for name, own in _layers(wrapper):
        files += [file.format_map(bases) for file in _WRAPPERS[name].files]
        if name == "direnv":  # it takes the nearest .envrc, from its folder upward
            folder = Path(os.path.normpath(root / own[-1]))
            files += [str(each / ".envrc") for each in (folder, *folder.parents)]
        words = [part for word in own for part in word.split("=", 1)]
        files += [value for flag, value in pairwise(words) if flag in ("--env-file", "--config-file")]
    return [str(root / file) for file in files]


def with_assignments(wrapper: Sequence[str], environment: Mapping[str, str]) -> dict[str, str]:
    """The environment with what `env` assigns. All else that a wrapper does is known only by running it."""
    words = (word for name, own in _layers(wrapper) if name == "env" for word in own if not word.startswith("-"))
    return {**environment, **dict(word.split("=", 1) for word in words if "=" in word)}


def secrets_in(wrapper: Sequence[str], program: Sequence[str], keys: Collection[str] = ()) -> frozenset[str]:
    """The secrets that `env` assigns, and the passwords in URLs. `keys` are secret whatever their names."""
    words = {f"word {number}": word for number, word in enumerate([*wrapper, *program])}
    return scrub({}, keys, words | with_assignments(wrapper, {})).secrets


def _layers(wrapper: Sequence[str]) -> list[tuple[str, list[str]]]:
    """Each wrapper's name and its own arguments, from the outermost."""
    layers, rest = [], deque(wrapper)
    while rest and (inner := _inner_command(rest)) is not None:
        layers.append((os.path.basename(rest[0]), list(rest)[1 : len(rest) - len(inner)]))
        rest = inner
    return layers


def _inner_command(command: deque[str]) -> deque[str] | None:
    """What the command's first program would start, or None if that is no wrapper."""
    rest = command.copy()
    name = os.path.basename(rest.popleft())
    wrapper = _WRAPPERS.get(name)
    if not wrapper:
        return None
    if wrapper.subcommands and not (_skip_flags(wrapper, rest) and rest and rest.popleft() in wrapper.subcommands):
        return None
    if name == "mise":  # its flags and the tools to activate end at `--`
        words = list(rest)
        end = words.index("--") if "--" in words else None
        if end is not None and all(_skip_flags(wrapper, deque([word])) for word in words[:end]):
            return deque(words[end + 1 :])
        return None
    if not _skip_flags(wrapper, rest):
        return None
    while name == "env" and rest and "=" in rest[0]:
        rest.popleft()
    return deque(list(rest)[wrapper.operands :])


def _skip_flags(wrapper: _Wrapper, rest: deque[str]) -> bool:
    """Returns whether a plain command can follow."""
    while rest and rest[0].startswith("-"):
        flag = rest.popleft()
        if flag == "--":
            break
        if {flag.partition("=")[0], flag[:2]} & set(wrapper.unreadable.split()):
            return False
        if flag in wrapper.valued.split() and rest:
            rest.popleft()
    return True
