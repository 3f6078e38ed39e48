"""Finding the agent behind programs such as `timeout`, which start it with its own arguments."""

import os
from collections import deque
from collections.abc import Mapping, Sequence

from preflight_tui.common.record import Record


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
    """The project's files from which it takes variables."""


_WRAPPERS = {
    "timeout": _Wrapper(valued="-k --kill-after -s --signal", operands=1),
    "nice": _Wrapper(valued="-n --adjustment"),
    "nohup": _Wrapper(),
    "stdbuf": _Wrapper(valued="-i --input -o --output -e --error"),
    "env": _Wrapper(valued="-u --unset -C --chdir", unreadable="-S --split-string", changes_environment=True),
    "direnv": _Wrapper(subcommands=("exec",), operands=1, changes_environment=True, files=(".envrc", ".env")),
    "mise": _Wrapper(
        valued="-C --cd -E --env -j --jobs",
        unreadable="-c --command",
        subcommands=("exec", "x"),
        changes_environment=True,
        files=("mise.toml", "mise.local.toml", ".mise.toml", ".mise.local.toml", ".tool-versions"),
    ),
    "uv": _Wrapper(
        valued="""
            --python -p --with -w --with-editable --with-requirements --extra --no-extra --group --no-group
            --only-group --package --project --directory --env-file --index --cache-dir --config-file --color
        """,
        unreadable="-m --module -s --script --gui-script",
        subcommands=("run",),
        changes_environment=True,
        files=("uv.toml", ".python-version", ".env"),
    ),
}
_NPX = _Wrapper(valued="-p --package --prefix --registry --cache -w --workspace", unreadable="-c --call")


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


def that_change_the_environment(wrapper: Sequence[str]) -> list[str]:
    return [name for name, _ in _layers(wrapper) if _WRAPPERS[name].changes_environment]


def project_files(wrapper: Sequence[str]) -> list[str]:
    return [file for name, _ in _layers(wrapper) for file in _WRAPPERS[name].files]


def with_assignments(wrapper: Sequence[str], environment: Mapping[str, str]) -> dict[str, str]:
    """The environment with what `env` assigns. All else that a wrapper does is known only by running it."""
    words = (word for name, own in _layers(wrapper) if name == "env" for word in own if not word.startswith("-"))
    return {**environment, **dict(word.split("=", 1) for word in words if "=" in word)}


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
    if not wrapper or (wrapper.subcommands and not (rest and rest.popleft() in wrapper.subcommands)):
        return None
    if not _skip_flags(wrapper, rest):
        return None
    if name == "mise":  # the tools to activate come first, and end at `--`
        return deque(list(rest)[rest.index("--") + 1 :]) if rest and "@" in rest[0] and "--" in rest else rest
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
