"""How the agent's shell differed from the operator's for one command, in its programs and its variables."""

import filecmp
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from preflight_tui.agents.base import Job, WorkerProber
from preflight_tui.common.record import Record
from preflight_tui.common.shell import commands_in
from preflight_tui.common.status import Hint
from preflight_tui.common.text import shown
from preflight_tui.workspace.environment import resolve

_RECIPE_FILES = {"make": ("GNUmakefile", "makefile", "Makefile"), "just": ("justfile", "Justfile")}
_PROGRAM = r"""[@-]*(?:(?:\w+=\S*|env|exec|time|timeout +\S+) +)*['"]?([\w./+-]+)['"]?(?:\s|$)"""
_INTERPRETER = r"#! *\S*/env +(?:-S +)?([\w.+-]+)"
_NOT_FOUND = r"([\w.+-]+)['’]?: (?:command )?(?:not found(?!:)|No such file)|not found: ([\w.+-]+)"
_LONGEST_SCRIPT = 32_000
_MOST_HINTS = 3


class AgentShell(Record):
    """What a command had in the agent's shell, beside what the launch gets. Nothing is run to find that out."""

    prober: WorkerProber
    job: Job
    variables: Mapping[str, str]

    def other_programs(self) -> list[Hint]:
        """For each program of the command's that the agent's shell finds elsewhere, with other content."""
        return [
            self._hint(f"The agent's shell finds {name} at {_named(theirs)}, and you have {_named(yours)}.", "PATH")
            for name, yours, theirs in self._programs()
            if theirs and not _is_same(yours, theirs)
        ][:_MOST_HINTS]

    def named_in(self, output: str) -> list[Hint]:
        """For each program and variable that the output of a failure names, and that the agent's shell lacked."""
        words = set(re.findall(r"[\w.+-]*\w", output))
        lost = re.findall(_NOT_FOUND, output)
        hints = [
            self._hint(f"You have {name} at {shown(yours)}, and the agent's shell does not find it.", "PATH")
            for name in dict.fromkeys(map("".join, lost))
            if (yours := self._find(name, self.prober.environment.values)) and not self._find(name, self.variables)
        ]
        hints += (self._about_variable(name) for name in self._changed_variables() if name in words)
        return hints[:_MOST_HINTS]

    def configured_variables(self) -> list[Hint]:
        """For each variable that a known setting changes, whether or not the output names it."""
        names = filter(self.prober.setting_behind, self._changed_variables())
        return list(map(self._about_variable, names))[:_MOST_HINTS]

    def _changed_variables(self) -> list[str]:
        yours = self.prober.environment
        names = yours.binding.keys() - {"PATH", *self.job.variables.values}
        return sorted(name for name in names if self.variables.get(name) != yours.values[name])

    def _about_variable(self, name: str) -> Hint:
        state = "has another value for" if name in self.variables else "lacks"
        return self._hint(f"The agent's shell {state} your variable {shown(name)}.", name)

    def _hint(self, difference: str, variable: str) -> Hint:
        setting = self.prober.setting_behind(variable) or Hint(
            cause=f"The agent, a program around it or a start-up file of its shell changes {shown(variable)}.",
            fix="If it should be as yours, look for it in those.",
        )
        return setting.but(cause=f"{difference} {setting.cause}")

    def _programs(self) -> Iterator[tuple[str, str, str | None]]:
        """Each program that the command may start, with where the operator and the agent's shell find it."""
        names = list(dict.fromkeys(_programs_in(self.job.line)))
        for name in names:  # the list grows as it is read
            if yours := self._find(name, self.prober.environment.values):
                names += [each for each in dict.fromkeys(self._started_by(name, yours)) if each not in names]
                yield name, yours, self._find(name, self.variables)

    def _started_by(self, name: str, path: str) -> Iterator[str]:
        """A script's interpreter, and the commands in a shell script or a recipe file of the project."""
        text = _beginning_of(Path(path))
        if found := re.match(_INTERPRETER, text):
            yield found[1]
        if "/" in name and re.match(r"#!.*sh\b", text):
            yield from _programs_in(text)
        for recipes in _RECIPE_FILES.get(name, ()):
            yield from _programs_in(_beginning_of(self.job.folder / recipes))

    def _find(self, name: str, environment: Mapping[str, str]) -> str | None:
        return resolve(name, self.job.folder, self.job.variables.applied_to(environment))


def _programs_in(text: str) -> Iterator[str]:
    commands = (command for line in text.splitlines() for command in commands_in(line))
    return (found[1] for command in commands if (found := re.match(_PROGRAM, command)))


def _beginning_of(path: Path) -> str:
    with suppress(OSError):
        if path.is_file():
            with path.open(errors="replace") as file:
                return file.read(_LONGEST_SCRIPT)
    return ""


def _is_same(one: str, other: str) -> bool:
    with suppress(OSError):
        return os.path.samefile(one, other) or filecmp.cmp(one, other, shallow=False)
    return False


def _named(program: str) -> str:
    """A link's target often tells the release."""
    real = os.path.realpath(program)
    return shown(f"{program} ({real})" if os.path.islink(program) else program)
