"""The commands that test, lint and build, of those that an instruction file names in its code spans and blocks.

Anyone may have written that file. So a command is taken only if all its words are plain and its program is known.
"""

import os
import posixpath
import re
import shutil
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path

from preflight_tui.authoring.purposes import purpose_of
from preflight_tui.toolchains.base import Purpose, Recipe, Toolchain, UsualCommand
from preflight_tui.toolchains.project_files import short_text_of

_SHELLS = "", "sh", "bash", "zsh", "shell", "console", "text"
_FORBIDS = r"(?i)\b(?:never|not|don['\u2019]t|avoid|instead of)\b(?:(?![.;:!] ).)*$"
_PLAIN = r"[\w./][\w./:=@+-]*(?: [\w./:=@+-]+){0,12}"
_MOST_LINES = 500

_BUILD_TOOLS = (
    r"bazel|bazelisk|buck2|bun|cabal|cargo|composer|crystal|dart|deno|dotnet|dub|dune|flutter|gleam|go|gradle|hatch"
    r"|lein|meson|mill|mise|mix|mvn|nimble|ninja|pants|pdm|pixi|(?:bundle exec )?(?:rake|rails)|rebar3|sbt|stack|swift"
    r"|task|xmake|zig|\./gradlew|\./mvnw"
)
"""Each takes a subcommand such as `test`."""
_OTHER_TOOLS: dict[Purpose, str] = {
    "test": r"(?:bundle exec |bin/)?rspec|(?:\./)?(?:vendor/bin/)?(?:phpunit|pest)|ctest|bats|prove|cargo nextest run",
    "lint": r"(?:bundle exec )?rubocop|shellcheck|golangci-lint run|cargo fmt(?: --all)?(?: --)? --check",
}
_STARTS_OTHERS = (
    r"(?:ba|z|da|fi|k)?sh|(?:python|pypy|ruby|perl|php|lua|node)[\d.]*|tsx|ts-node|p?np[mx]|yarn|bunx|uvx?|pip[x\d]?"
    r"|sudo|doas|su|env|xargs|curl|wget|git|gh|rm|rimraf|trash|docker|podman|brew"
)
"""These may be installed anywhere, and a word after one is not a subcommand that tests."""
_SYSTEM_FOLDERS = "/bin", "/sbin", "/usr/bin", "/usr/sbin"
_TO_THE_RECIPE = (
    r"(?: (?:run|-r|--workspaces|-s|-j\d*|(?:-C|-F|-w|--prefix|--filter|--dir|--workspace|workspace)[ =]\S+))*"
)


class InstructionReader:
    def __init__(
        self, root: Path, files: Sequence[str], recipes: Sequence[Recipe], toolchains: Sequence[Toolchain]
    ) -> None:
        self._root, self._files = root, set(files)
        self._recipes = {(recipe.program, recipe.name) for recipe in recipes if recipe.spellings}
        self._tools = [*(pair for each in toolchains for pair in each.tool_patterns().items()), *_OTHER_TOOLS.items()]

    def commands_in(self, name: str) -> Iterator[UsualCommand]:
        for lines in _passages(short_text_of(self._root / name)):
            folder = ""
            for line in (part.strip() for each in lines[:_MOST_LINES] for part in each.split("&&")):
                if line.startswith("cd "):
                    folder = posixpath.normpath(posixpath.join(folder, line[3:].strip())).removesuffix(".")
                elif re.fullmatch(_PLAIN, line, re.ASCII) and self._has(folder) and not _leaves_project(line):
                    yield from self._command(line, folder)

    def _has(self, folder: str) -> bool:
        return not folder or any(path.startswith(f"{folder}/") for path in self._files)

    def _command(self, line: str, folder: str) -> Iterator[UsualCommand]:
        for purpose, start in (*self._as_tool(line), *self._as_subcommand(line), *self._as_script(line, folder)):
            if purpose:
                yield UsualCommand(purpose, line, [start], folder)
                return
        call = re.match(rf"(\S+){_TO_THE_RECIPE} (\S+)", line)
        if call and (call[1], call[2]) in self._recipes and (purpose := purpose_of(call[2])):
            yield UsualCommand(purpose, call[0], [call[0]], folder)  # what follows may be more targets

    def _as_tool(self, line: str) -> Iterator[tuple[Purpose | None, str]]:
        for purpose, pattern in self._tools:
            if start := re.match(f"(?:{pattern})(?= |$)", line):
                yield purpose, start[0]

    def _as_subcommand(self, line: str) -> Iterator[tuple[Purpose | None, str]]:
        program = line.partition(" ")[0]
        known = re.match(f"(?:{_BUILD_TOOLS})(?: run| task| clean| -q| -B)?(?= )", line)
        is_a_runner = any(program == each for each, _ in self._recipes)
        if known or (not is_a_runner and _is_an_added_tool(program)):
            lead = known[0] if known else program
            if verbs := list(takewhile(purpose_of, line.removeprefix(lead).split()[:2])):
                verbs = verbs if verbs == ["build", "test"] else verbs[:1]
                yield purpose_of(verbs[-1]), " ".join([lead, *verbs])

    def _as_script(self, line: str, folder: str) -> Iterator[tuple[Purpose | None, str]]:
        """A file of the project that is named for its purpose, or that takes it as a subcommand."""
        script = re.match(r"((?:(?:ba)?sh |(?=\S*/))(\S+))(?: (\S+))?", line)
        if script and posixpath.normpath(posixpath.join(folder, script[2])) in self._files:
            yield purpose_of(Path(script[2]).stem), script[1]
            yield purpose_of(script[3] or ""), script[0]


def _passages(text: str) -> Iterator[list[str]]:
    """The lines of each block of shell, and each code span unless its sentence warns against it."""
    block: list[str] = []
    language = None
    for line in text.replace("\\\n", " ").split("\n"):
        if fence := re.fullmatch(r"(?:```+|~~~+) *([\w-]*)[^`]*", line.strip()):
            if language in _SHELLS:
                yield block
            block, language = [], fence[1].lower() if language is None else None
        elif language is not None:
            block.append(_typed(line))
        else:
            for span in re.finditer(r"`([^`]+)`", line):
                if not re.search(_FORBIDS, line[max(span.start() - 200, 0) : span.start()]):
                    yield [_typed(span[1])]


def _typed(line: str) -> str:
    """Without a prompt, a comment, or a last word that the reader is to fill in."""
    words = takewhile(lambda word: not word.startswith("#"), line.strip().removeprefix("$ ").split())
    return re.sub(r"(?: --?[\w-]*)? (?:<[\w ./-]+>|\[[\w ./-]+\])$", "", " ".join(words))


def _leaves_project(line: str) -> bool:
    return bool(re.search(r"(?:^|[ =])/|(?:^|[ =/])\.\.(?:[/ ]|$)", line))


def _is_an_added_tool(program: str) -> bool:
    """Whether the operator has installed it. The system's own folders have programs such as `shred`."""
    found = "/" not in program and not re.fullmatch(_STARTS_OTHERS, program) and shutil.which(program)
    return bool(found) and not any(os.path.exists(f"{folder}/{program}") for folder in _SYSTEM_FOLDERS)
