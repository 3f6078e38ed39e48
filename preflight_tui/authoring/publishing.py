"""Which scripts and targets `init` must neither allow nor run.

They publish, release or deploy, become root, or run a download. This goes by words, so it errs both ways.
"""

import fnmatch
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from preflight_tui.common.shell import commands_in, words_in
from preflight_tui.toolchains.base import Recipe
from preflight_tui.toolchains.project_files import short_text_of

_NAME = r"(?i)publish|deploy|release|^(?:push|upload|ship)(?![a-z])"
_ACTION = (
    r"(?:^| )(?:sudo|doas|ssh|scp|sftp|gh-pages|np|vercel|surge|gsutil|ansible-playbook|--push|rsync .*\S:\S*"
    r"|(?:kubectl|terraform|tofu) .*apply|helm (?:install|upgrade)|pulumi up|aws s3|git tag)(?: |$)"
)
_RUNS_A_DOWNLOAD = r"\b(?:curl|wget)\b[^\n|]{0,500}\| *(?:\S*/)?(?:ba|z)?sh\b|\b(?:ba|z)?sh\b.{0,9}\((?:curl|wget)\b"
_ONLY_NAMES_FILES = r"echo|printf|cd|mkdir|rmdir|rm|rimraf|cp|mv|ln|ls|cat|touch|test|\[\[?|grep|chmod"
_SCRIPT_FILE = r"(?!.*(?:test|spec)).*\.(?:sh|bash|[cm]?[jt]s|py|rb|pl)"


class Publishing:
    def __init__(self, root: Path, files: Sequence[str], recipes: Sequence[Recipe]) -> None:
        self._root, self._files, self._recipes = root, set(files), recipes
        self._named: dict[tuple[str, ...], dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        """The places in `recipes`, by their callers and then by name. A default one has the empty name too."""
        for index, recipe in enumerate(recipes):
            for name in (recipe.name, "") if recipe.is_default else (recipe.name,):
                self._named[recipe.callers][name].append(index)
        self._barred = self._find_barred()

    @property
    def recipes(self) -> list[Recipe]:
        """Those that publish, by their name, by what they run, or through any other that they run."""
        return [self._recipes[index] for index in sorted(self._barred)]

    def is_done_by(self, text: str, folder: str) -> bool:
        return self._acts(text, folder) or self.is_called_by(text, folder)

    def is_called_by(self, text: str, folder: str) -> bool:
        """Whether the shell text starts one of `recipes`."""
        return not self._barred.isdisjoint(self._called(text, folder))

    def _find_barred(self) -> set[int]:
        callers: dict[int, set[int]] = defaultdict(set)
        waiting = []
        for index, recipe in enumerate(self._recipes):
            if any(map(_is_named_so, [recipe.name, *recipe.also_runs])) or self._acts(recipe.body, recipe.folder):
                waiting.append(index)
            beside = (each for name in recipe.also_runs for each in self._named[recipe.callers].get(name, ()))
            own = (each for each in beside if self._recipes[each].folder == recipe.folder)
            for called in (*own, *self._called(recipe.body, recipe.folder)):
                callers[called].add(index)
        barred = set(waiting)
        while waiting:
            new = callers[waiting.pop()] - barred
            barred |= new
            waiting += new
        return barred

    def _acts(self, text: str, folder: str) -> bool:
        return any(
            re.search(_RUNS_A_DOWNLOAD, each) or any(map(_publishes, _commands(each)))
            for each in self._with_scripts(text, folder)
        )

    def _called(self, text: str, folder: str) -> Iterator[int]:
        """A command may lead to any folder, so a name stands for every recipe that has it."""
        for words in (words for each in self._with_scripts(text, folder) for words in _commands(each)):
            for callers, named in self._named.items():
                if any(word in callers for word in words):
                    patterns = (re.sub(f"^(?:{'|'.join(callers)}):", "", word) for word in words)  # `PROGRAM:NAME`
                    names = [name for pattern in patterns for name in _matching(pattern, named)]
                    yield from (index for name in names or [""] for index in named.get(name, ()))

    def _with_scripts(self, text: str, folder: str) -> list[str]:
        """The text, and that of each shell script of the project's that it names, at any depth."""
        texts, seen = [text], set()
        for each in texts:
            for word in (word for words in _commands(each) for word in words):
                path = posixpath.normpath(posixpath.join(folder, word))
                if path in self._files and path not in seen and posixpath.splitext(path)[1] in ("", ".sh", ".bash"):
                    seen.add(path)
                    script = short_text_of(self._root / path)
                    if path.endswith("sh") or re.match(r"#!.*sh\b", script):
                        texts.append(script)
        return texts


def _matching(pattern: str, named: dict[str, list[int]]) -> list[str]:
    """Some callers take a wildcard, as in `test:*`."""
    if re.fullmatch(r"\w[\w:.-]*\*[\w:.*-]*", pattern):
        return fnmatch.filter(named, pattern)
    return [pattern] if pattern in named else []


def _commands(text: str) -> Iterator[list[str]]:
    """The words of each command that could start something. A quoted word may be a command, so it is split too."""
    for command in commands_in(text):
        words = " ".join(words_in(command)).split()
        if words and not re.fullmatch(_ONLY_NAMES_FILES, words[0]):
            yield words


def _is_named_so(name: str) -> bool:
    """A target that is a file, such as `release/shop.o`, says nothing by its name."""
    return not re.search(r"[./$]", name) and bool(re.search(_NAME, name))


def _publishes(words: Sequence[str]) -> bool:
    if re.search(_ACTION, " ".join(words[:100])) or ("=" not in words[0] and _is_a_publisher(words[0])):
        return True
    for before, word in pairwise(words):
        is_a_profile = word.lower() == "release" and before.startswith("-")
        is_a_verb_or_script = re.fullmatch(r"\w[\w:@-]*", word) or re.fullmatch(_SCRIPT_FILE, word)
        if is_a_verb_or_script and not is_a_profile and _is_a_publisher(word):
            return True
    return False


def _is_a_publisher(word: str) -> bool:
    return bool(re.search(_NAME, posixpath.basename(word)))
