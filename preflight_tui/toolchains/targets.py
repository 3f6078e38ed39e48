"""The targets of Makefiles and justfiles, which projects in any language have.

They are only read, since even `make -p` runs a project's code. So the reading is rough, and takes every branch.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from preflight_tui.toolchains.base import Recipe
from preflight_tui.toolchains.project_files import short_text_of

MAKEFILES = "GNUmakefile", "makefile", "Makefile"
"""In the order in which Make looks for them."""
_JUSTFILES = "justfile", "Justfile", ".justfile"
_MOST_TARGETS = 2000
_LONGEST_EXPANSION = 5000

_INCLUDE = r"(?:-?include|sinclude|import\??) +(.+)"
_DEFINITION = r"(?m)^define +([\w.-]+).*\n((?:(?!define ).*\n)*?)endef\b"
_ASSIGNMENT = r"(?:(?:export|override) +)?([\w.-]+) *[:?+!]*=(.*)"
_MAKE_RULE = r"([^\s:=#][^:=#]*+)::?+(?!=)([^#;]*)(?:;(.*))?"
_MAKE_VARIABLE = r"\$[({](?:call +)?([\w.-]+)(?:,[^()]*)?[)}]"
_JUST_RULE = r"""@?([\w-]++)((?:"[^"]*"|'[^']*'|[^:#"'])*+):(?!=)([^#]*)"""
_JUST_VARIABLE = r"\{\{ *([\w-]+) *\}\}"


def targets_in(root: Path, files: Sequence[str]) -> Iterator[Recipe]:
    kept = set(files)
    for names, read in ((MAKEFILES, make_targets), (_JUSTFILES, _just_targets)):
        for folder in sorted({posixpath.dirname(path) for path in files if posixpath.basename(path) in names}):
            name = next(name for name in names if posixpath.join(folder, name) in kept)
            yield from read(root, folder, name)


def make_targets(root: Path, folder: str, makefile: str) -> list[Recipe]:
    text = _with_includes(root, folder, makefile)
    variables: dict[str, str] = defaultdict(str, re.findall(_DEFINITION, text), MAKE="make")
    rules: list[tuple[str, str, list[str]]] = []
    for line in re.sub(_DEFINITION, "", text).split("\n"):
        if line.startswith("\t") and rules:
            rules[-1][2].append(line.lstrip("\t @+-"))
        elif assignment := re.match(_ASSIGNMENT, line.strip()):
            variables[assignment[1]] += f" {assignment[2].partition('#')[0].strip()}"
        elif rule := re.match(_MAKE_RULE, line):
            rules.append((rule[1], rule[2], [(rule[3] or "").lstrip(" @+-")]))
    if len(rules) > _MOST_TARGETS:
        return []
    goals = (name for names, _, _ in rules for name in names.split() if not name.startswith(".") and "%" not in name)
    default = next(iter(variables[".DEFAULT_GOAL"].split()), None) or next(goals, None)
    recipes = []
    for names, prerequisites, lines in rules:
        body, before = (_expanded(each, _MAKE_VARIABLE, variables) for each in ("\n".join(lines), prerequisites))
        for name in names.split():
            spellings = [f"make {name}"] if "=" not in prerequisites else []  # that only sets a variable
            recipe = Recipe(folder, name, "make", spellings, body, before.split(), is_default=name == default)
            recipes.append(recipe)
    return recipes


def _just_targets(root: Path, folder: str, justfile: str) -> list[Recipe]:
    variables: dict[str, str] = {}
    rules: list[tuple[re.Match[str], list[str]]] = []
    for line in _with_includes(root, folder, justfile).split("\n"):
        if line.startswith((" ", "\t")) and rules:
            rules[-1][1].append(line.lstrip("\t @-"))
        elif assignment := re.match(_ASSIGNMENT, line):
            variables[assignment[1]] = assignment[2].strip(" \"'")
        elif rule := re.match(_JUST_RULE, line):
            rules.append((rule, []))
    if len(rules) > _MOST_TARGETS:
        return []
    recipes: list[Recipe] = []
    for rule, lines in rules:
        name, parameters, dependencies = rule.groups()
        needs_arguments = re.match(r" +[+$]?[\w-]++(?! *=)", parameters)
        spellings = [] if needs_arguments else [f"just {name}"]
        body = _expanded("\n".join(lines), _JUST_VARIABLE, variables)
        before = re.findall(r"[\w-]+", dependencies)
        recipes.append(Recipe(folder, name, "just", spellings, body, before, is_default=not recipes))
    return recipes


def _with_includes(root: Path, folder: str, name: str) -> str:
    """The file's text with continued lines joined, and with each file of the project that it includes by name."""
    seen: set[str] = set()

    def lines_of(path: str) -> Iterator[str]:
        if path in seen or path.startswith(("/", "../")) or len(seen) > 50:
            return
        seen.add(path)
        for line in short_text_of(root / path).replace("\\\n", " ").split("\n"):
            if include := re.fullmatch(_INCLUDE, line):
                for each in include[1].split():
                    yield from lines_of(posixpath.normpath(posixpath.join(folder, each.strip("\"'"))))
            else:
                yield line

    return "\n".join(lines_of(posixpath.join(folder, name)))


def _expanded(text: str, reference: str, variables: Mapping[str, str]) -> str:
    """Variables may refer to themselves, or double at each level, so only so much is put in."""
    room = _LONGEST_EXPANSION

    def value(match: re.Match[str]) -> str:
        nonlocal room
        found = variables.get(match[1], "").strip()
        if not found or len(found) > room:
            return match[0]
        room -= len(found)
        return found

    for _ in range(5):
        text = re.sub(reference, value, text)
    return text
