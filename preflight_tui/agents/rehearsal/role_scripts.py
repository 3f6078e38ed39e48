"""A script of the operator's between a launch and its agent: whether it is safe to run, and how it is caught."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from pathlib import Path

from preflight_tui.agents.binary import interpreter_of
from preflight_tui.common.blockers import BlockedError, Kind
from preflight_tui.common.files import write_atomically
from preflight_tui.common.shell import Token, tokens_in, unquoted
from preflight_tui.common.text import shown
from preflight_tui.manifest.settings import AGENTS

QUESTIONS = ("--version", "-v", "-V", "--help", "-h")
"""With only one of these, an agent does no work."""
ELSEWHERE = ("docker", "podman", "devcontainer", "kubectl", "ssh", "sudo", "doas", "su", "runuser", "systemd-run")
"""Programs that start a command where a rehearsal's variables don't reach, and where it may have a login."""
USE_HELPER = "Or set `probe: helper` on the role."
USE_RUNNER = "Or give the checks `execution: runner`, and leave out the role's `edits` and `needs`."
_SHELLS = ("sh", "bash", "dash", "zsh")
# These two are first on a script's PATH. A script has no login there, so its test or upkeep of one is passed over.
_FOR_AN_AGENT = """\
#!/bin/sh
case $* in {questions}) PATH={path} exec {name} "$@" ;; esac
case ${{1-}} in auth | login | logout | mcp) exit 0 ;; esac
exec {stand_in} {name} "$@"
"""
_FOR_ELSEWHERE = """\
#!/bin/sh
case " $* " in {agents} | *" run "*) exec {stand_in} {name} "$@" ;; esac
PATH={path} exec {name} "$@"
"""
# An installer's launcher, such as pnpm's or Nix's, ends by giving the agent's path to `exec`, and so may any script.
_CATCHING_EXEC = """\
shopt -s expand_aliases 2>/dev/null || :
preflight_exec() {{
    [ "$1" != -a ] || shift 2
    case $* in *{agent}*) \\exec {stand_in} "$@" ;; esac
    \\exec "$@"
}}
alias exec=preflight_exec
. "$0"
"""
_MAY_REDIRECT_FOR_GOOD = re.compile(r"(?m)\bexec\s+(?:\d+|&|\{\w+\})?[<>]|(?:^|[;&|])\s*(?:\.|source)\s")
"""An `exec` that only redirects, here or in a file that is loaded, would lose its effect under that alias."""


class RoleScript:
    """Any program between the launch and its agent that is no known wrapper."""

    def __init__(self, words: Sequence[str], agent: str, folder: Path) -> None:
        """The first word is a path, and `folder` is where it starts."""
        self._words, self._agent, self._folder = words, agent, folder
        self._interpreter = interpreter_of(words[0])
        self._name = shown(os.path.basename(words[0]))
        self._text = self._shell_text()

    def require_harmless(self, environment: Mapping[str, str]) -> None:
        """These are done before the stand-in is reached, or whether or not it returns."""
        if os.path.basename(self._words[0]) in ELSEWHERE:
            raise BlockedError(
                Kind.CANNOT_REHEARSE,
                f"the launch goes through {self._name}, where an agent could have a login that a rehearsal can't hide",
                "Run Preflight in there, with the agent as the role's command. If that step starts no agent, skip it "
                f"when PREFLIGHT_REHEARSAL is set. {USE_RUNNER}",
            )
        for line in self._lines_that_start_the_agent():
            if any(token.text == "&" for token in line):
                raise BlockedError(
                    Kind.CANNOT_REHEARSE,
                    f"{self._name} starts {self._agent} in the background, so a rehearsal would run what follows",
                    f"Take out the `&`. For a time limit, use `timeout`. {USE_RUNNER}",
                )
            for word in _overwritten_by(line):
                path = self._folder / self._expanded(word, environment)
                if os.path.isfile(path) and os.path.getsize(path):
                    raise BlockedError(
                        Kind.CANNOT_REHEARSE,
                        f"{self._name} would empty {shown(str(path))} as it starts {self._agent}, also in a rehearsal",
                        "Add to that file, with `>>` or `tee -a`, or write to another and rename it afterwards.",
                    )

    def variables_with_defaults(self) -> list[str]:
        """The names that it reads as `${NAME:-default}`."""
        return re.findall(r"\$\{(\w+):?[-=][^}]", self._text)

    def argv(self, stand_in: Path) -> Sequence[str]:
        is_in_shell = any(os.path.basename(word) in _SHELLS for word in self._interpreter)
        if not is_in_shell or "exec " not in self._text or _MAY_REDIRECT_FOR_GOOD.search(self._text):
            return self._words
        catching = _CATCHING_EXEC.format(agent=self._agent, stand_in=shlex.quote(str(stand_in)))
        return [*self._interpreter, "-c", catching, *self._words]

    def _shell_text(self) -> str:
        """It is empty for a program in another language."""
        if any(os.path.basename(word) in _SHELLS for word in self._interpreter):
            return os.fsdecode(Path(self._words[0]).read_bytes())
        if os.path.basename(self._words[0]) not in _SHELLS:
            return ""
        operand = next((word for word in self._words[1:] if not word.startswith("-")), "")
        path = self._folder / operand
        return os.fsdecode(path.read_bytes()) if os.path.isfile(path) else operand

    def _lines_that_start_the_agent(self) -> Iterator[list[Token]]:
        """The tokens of each, from the agent's name on."""
        tokens = tokens_in(self._text, splits_substitutions=True)
        for index, token in enumerate(tokens):
            has_arguments = self._text.startswith((" ", "\t"), token.end)
            if has_arguments and re.fullmatch(rf"(?:\S*/)?{self._agent}", unquoted(token.text)):
                yield list(takewhile(lambda each: each.text not in (";", "\n"), tokens[index:]))

    def _expanded(self, word: str, environment: Mapping[str, str]) -> str:
        """A name that a command works out, as from the date, stays as it is and so names no file."""
        assigned = re.findall(r"""(?m)^\s*(?:export\s+|local\s+)?(\w+)=["']?([^\s"';]+)""", self._text)
        known = {**environment, **dict(assigned)}
        for _ in range(3):  # a variable may be made of others
            word = re.sub(r"\$\{?(\w+)\}?", lambda found: known.get(found[1], found[0]), word)
        return re.sub("^~/", lambda _: f"{environment.get('HOME', '')}/", word)


def _overwritten_by(line: Sequence[Token]) -> Iterator[str]:
    """The files after `>` and after a plain `tee`. An arrow, as in the text of a here-document, is no redirection."""
    for before, token, word in zip(line, line[1:], line[2:], strict=False):
        is_arrow = before.end == token.start and before.text.endswith(("-", "="))
        is_file = word.kind == "word" and not word.text.startswith("-")
        if is_file and re.fullmatch(r"(?:\d*|&)>\|?|(?:\S*/)?tee", token.text) and not is_arrow:
            yield unquoted(word.text)


def write_path_folder(folder: Path, stand_in: Path, path: str) -> None:
    """Fill the folder that goes before a script's own PATH."""
    templates = dict.fromkeys(AGENTS, _FOR_AN_AGENT)
    templates |= {name: _FOR_ELSEWHERE for name in ELSEWHERE if shutil.which(name, path=path)}
    for name, template in templates.items():
        code = template.format(
            name=name,
            path=shlex.quote(path),
            stand_in=shlex.quote(str(stand_in)),
            questions=" | ".join(QUESTIONS),
            agents=" | ".join(f'*[!A-Za-z]{agent}" "*' for agent in AGENTS),
        )
        write_atomically(folder / name, os.fsencode(code), mode=0o700)
