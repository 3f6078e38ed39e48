"""The commands that an agent will type to test, lint and build a project, and those that it must not be allowed."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import get_args

from preflight_tui.agents.base import Spellings, load_agent
from preflight_tui.authoring.instructions import InstructionReader
from preflight_tui.authoring.publishing import Publishing
from preflight_tui.authoring.purposes import USUAL_NAMES, purpose_of
from preflight_tui.manifest.settings import AGENTS
from preflight_tui.toolchains.base import DetectedProject, Purpose, Recipe, Toolchain, UsualCommand
from preflight_tui.toolchains.project_files import may_hold_a_project
from preflight_tui.toolchains.targets import targets_in

_MOST_NEEDS = 8
_MOST_COMMANDS = 20
_MOST_BARRED = 40
_PLAIN_FOLDER = r"(?:\w[\w ./@+-]*)?"


class UsualCommands:
    def __init__(
        self, root: Path, files: Sequence[str], toolchains: Sequence[Toolchain], projects: Sequence[DetectedProject]
    ) -> None:
        recipes = [*(recipe for each in toolchains for recipe in each.recipes(files)), *targets_in(root, files)]
        self.publishing = Publishing(root, files, recipes)
        self._barred = _barred_spellings(self.publishing)
        self._offered = _outermost(recipes)

        reader = InstructionReader(root, files, recipes, toolchains)
        names = dict.fromkeys(name for agent in AGENTS for name in load_agent(agent).instruction_files(root))
        found = [
            *(command for name in names for command in reader.commands_in(name)),
            *_of_recipes(self._offered),
            *(command.but(folder=project.folder) for project in projects for command in project.commands),
        ]
        commands = [command for command in _merged(found) if re.fullmatch(_PLAIN_FOLDER, command.folder)]
        self.left_out = dict.fromkeys(command.typed for command in commands if self._publishes(command))
        """The lines that are named for testing, linting or building, and seem to publish too."""
        ranked = _ranked([command for command in commands if command.typed not in self.left_out])
        self._allowed = ranked[:_MOST_COMMANDS]
        self.needed = [command for command in ranked if command.is_needed][:_MOST_NEEDS]

    @property
    def spellings(self) -> Spellings:
        starts = [each.but(line=start).typed for each in self._allowed for start in each.starts]
        defaults = (recipe.program for recipe in self._offered if recipe.is_default and purpose_of(recipe.name))
        alone = [program for program in defaults if program not in self._barred]
        barred = [line for line in self._barred if re.fullmatch(r"\w+ [\w :.-]+", line)]
        return Spellings(list(dict.fromkeys(starts)), list(dict.fromkeys(alone)), barred[:_MOST_BARRED])

    def _publishes(self, command: UsualCommand) -> bool:
        """A rule holds in every folder, so a spelling that publishes in one is allowed in none."""
        is_barred = any(start in self._barred for start in command.starts)
        return is_barred or self.publishing.is_done_by(command.line, command.folder)


def _barred_spellings(publishing: Publishing) -> dict[str, None]:
    own = [recipe for recipe in publishing.recipes if may_hold_a_project(recipe.folder)]
    defaults = (recipe.program for recipe in own if recipe.is_default)
    return dict.fromkeys([*(line for recipe in own for line in recipe.spellings), *defaults])


def _outermost(recipes: Sequence[Recipe]) -> list[Recipe]:
    """A folder that has a recipe for the tests is taken to speak for those below it."""
    own = [recipe for recipe in recipes if recipe.spellings and may_hold_a_project(recipe.folder)]
    tested = {(recipe.program, Path(recipe.folder)) for recipe in own if purpose_of(recipe.name) == "test"}
    return [each for each in own if not any((each.program, outer) in tested for outer in Path(each.folder).parents)]


def _of_recipes(recipes: Sequence[Recipe]) -> Iterator[UsualCommand]:
    for recipe in sorted(recipes, key=lambda recipe: (recipe.name != "test", recipe.name not in USUAL_NAMES)):
        if purpose := purpose_of(recipe.name):
            is_usual = recipe.name in USUAL_NAMES
            yield UsualCommand(purpose, recipe.spellings[0], recipe.spellings, recipe.folder, is_needed=is_usual)


def _merged(commands: Sequence[UsualCommand]) -> list[UsualCommand]:
    """Two that share a spelling are one command, which is written as the first of them."""
    merged: list[UsualCommand] = []
    places: dict[tuple[str, str], int] = {}
    for command in commands:
        keys = [(command.folder, start) for start in command.starts]
        place = next((places[key] for key in keys if key in places), len(merged))
        if place == len(merged):
            merged.append(command)
        merged[place] = merged[place].but(starts=list(dict.fromkeys([*merged[place].starts, *command.starts])))
        places |= dict.fromkeys(keys, place)
    return merged


def _ranked(commands: Sequence[UsualCommand]) -> list[UsualCommand]:
    """First comes one for each purpose in each folder, which is always needed, and tests go before the rest."""
    firsts: dict[tuple[str, Purpose], UsualCommand] = {}
    others = []
    for command in sorted(commands, key=lambda each: (not each.is_needed, get_args(Purpose).index(each.purpose))):
        if (command.folder, command.purpose) in firsts:
            others.append(command)
        else:
            firsts[command.folder, command.purpose] = command.but(is_needed=True)
    return [*firsts.values(), *others]
