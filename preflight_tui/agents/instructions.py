"""Whether an instruction file's whole text, and that of its imports, is in what an agent has sent to the model."""

import os
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from preflight_tui.agents.base import Agent, AgentConfig, load_agent
from preflight_tui.agents.inventory import InstructionFile
from preflight_tui.common.blockers import Blocker, Kind
from preflight_tui.common.files import text_of
from preflight_tui.common.text import listed, quoted, shown
from preflight_tui.manifest.settings import AGENTS, Need
from preflight_tui.workspace.project import Project

FRONT_MATTER = r"\A---[ \t]*\n.*?\n---[ \t]*(?:\n|\Z)"
_COMMENT = r"<!--.*?-->"
_IMPORT = r"(?<![^\s*_])@[\w~./]\S*"
_IMPORT_ALONE = r"(?m)^ {0,3}(?:[-*] +)?(@[\w~./]\S*)[ \t]*$"
_CODE = r"```.*?```|~~~.*?~~~|`[^`\n]*`|^(?:    |\t)[ \t]*(?![-*+] |\d+\. )\S[^\n]*"
_INVISIBLE = "[\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe0f\ufeff]"
_MAY_BE_REWRITTEN = re.compile(f"{FRONT_MATTER}|{_COMMENT}|{_IMPORT}|\ufffd", re.DOTALL)
"""Some agents leave these out, or put other text in their place."""
_DOCUMENT_SUFFIXES = (".md", ".mdx", ".txt", ".rst", ".json", ".yaml", ".yml", ".toml")
"""Without one of these, a word such as `@types/node` that names no file is not taken for an import."""
_LEAST_EVIDENCE = 200
"""If fewer of a file's first characters are in the request, they may be there by chance."""


def usual_instruction_files(project: Project) -> list[Path]:
    """Where any agent looks for instructions in the project and above it, whether or not a file is there."""
    names = dict.fromkeys(name for agent in AGENTS for name in _names_read_by(load_agent(agent)))
    return [folder / name for folder in project.lineage for name in names]


def imports_of(first: Path, agent: Agent[Any], home: Path) -> Iterator[tuple[Path, str, Path]]:
    """Each import, also of an imported file: who names it, by which word, and where that leads.

    For an agent that has no imports, such a word is only a mention, unless it has a line to itself.
    """
    files = [first]
    for path in files:  # the list grows as it is read
        prose = re.sub(f"{_CODE}|{_COMMENT}", " ", text_of(path), flags=re.DOTALL | re.MULTILINE)
        for word in re.findall(_IMPORT if agent.has_imports else _IMPORT_ALONE, prose):
            name = word[1:].partition("#")[0].rstrip(".,;:!?)*_")
            start = home if name.startswith("~/") else Path(os.path.realpath(path)).parent
            target = Path(os.path.normpath(start / name.removeprefix("~/")))
            is_text = os.path.isfile(target) and "\0" not in text_of(target)
            if target not in files and (is_text or name.endswith(_DOCUMENT_SUFFIXES)):
                yield path, f"@{name}", target
                files.append(target)


def files_behind(need: Need, config: AgentConfig) -> list[Path]:
    """The files and folders whose change could end an instruction file's or a skill's proof."""
    agent, project, home = load_agent(config.worker.provider), config.project, config.user_home
    if need.kind == "instructions":
        path = project.root / need.name
        return [path, *(target for _, _, target in imports_of(path, agent, home))]
    if need.kind == "skill":
        folders = {".agents", *(name for each in AGENTS for name in load_agent(each).own_names)}
        return [top / folder / "skills" / need.name for top in (*project.lineage, home) for folder in sorted(folders)]
    return []


class SentText:
    """All the text of an agent's first request."""

    def __init__(self, text: str, config: AgentConfig, advice: str) -> None:
        """`advice` says what has this agent drop or cut a file that it looks for."""
        self._text, self._config, self._advice = _squeezed(text), config, advice
        self._agent = load_agent(config.worker.provider)

    def files(self, configured: Iterable[Path], personal: Iterable[Path]) -> list[InstructionFile]:
        """Each file that reaches the model, and each that is meant for this agent and does not.

        `configured` are more that it should load, and `personal` are the user's own, which need not exist.
        Another agent's file is at fault only where none reaches the model.
        """
        project, names = self._config.project, _names_read_by(self._agent)
        present = [path for path in (*usual_instruction_files(project), *personal) if os.path.lexists(path)]
        own = {*configured, *personal, *(folder / name for folder in project.lineage for name in names)}
        faults = {path: self.fault(path) for path in (*present, *configured)}
        reached = [path for path, fault in faults.items() if not fault and _passages(text_of(path))]
        meant = [path for path, fault in faults.items() if fault and path in own]
        if not meant and not set(reached).difference(personal):
            meant = [path for path, fault in faults.items() if fault]
        return [InstructionFile(self._config.name_of(path), faults[path]) for path in (*meant, *reached)]

    def fault(self, path: Path) -> Blocker | None:
        name, title = self._config.name_of(path), self._agent.title
        if not os.path.isfile(path) or not os.access(path, os.R_OK):
            return self._blocker(path, f"{name} is missing, or can't be read", "Restore it, or correct its name.")
        text = text_of(path)
        if "\0" in text:
            return self._blocker(path, f"{name} is not UTF-8, so the model can't read it", "Save it as UTF-8.")
        if not self._has_whole(text):
            return self._loss(path, text)
        for importer, word, target in imports_of(path, self._agent, self._config.user_home):
            place = f"{self._config.name_of(importer)} imports {shown(word)}"
            if not os.path.isfile(target):
                return self._blocker(path, f"{place}, which does not exist", "Correct that import, or remove it.")
            if not self._has_whole(text_of(target)):
                recovery = "Put its text in the file itself, or remove the `@` to make it a plain mention."
                return self._blocker(path, f"{place}, which {title} does not give the model", recovery)
        return None

    def _has_whole(self, text: str) -> bool:
        position = 0
        for passage in _passages(text):
            if (position := self._text.find(passage, position)) < 0:
                return False
            position += len(passage)
        return True

    def _loss(self, path: Path, text: str) -> Blocker:
        """Why a file's own text is not all there."""
        name, title, names = self._config.name_of(path), self._agent.title, _names_read_by(self._agent)
        loaded = self._agent.instruction_files(path.parent)
        if loaded and path.name in names and path.name not in loaded:
            reason = f"{title} loads {listed(loaded)} in the place of {name}"
            return self._blocker(path, reason, "Merge the two, and make one a link to the other or remove it.")
        lines = text.splitlines(keepends=True)
        whole = bisect_left(
            range(1, len(lines) + 1), True, key=lambda count: not self._has_whole("".join(lines[:count]))
        )
        if len(" ".join(_passages("".join(lines[:whole])))) > _LEAST_EVIDENCE:
            reason = f"{title} cuts {name} at line {whole + 1} of {len(lines)}: {quoted(lines[whole][:80])}"
            return self._blocker(path, reason, self._advice).but(line=whole + 1)
        if not any(path.as_posix().endswith(f"/{each}") for each in names):
            recovery = f"It looks for {listed(names)}. Put the text there, or make that a link to {name}."
            return self._blocker(path, f"{title} does not load {name}", recovery)
        return self._blocker(path, f"{title} does not load {name}", self._advice)

    def _blocker(self, path: Path, reason: str, recovery: str) -> Blocker:
        name = self._config.name_of(path)
        return Blocker(Kind.INSTRUCTIONS_LOST, reason, recovery, str(path), subjects=(name,))


def _names_read_by(agent: Agent[Any]) -> list[str]:
    return [name for group in agent.instruction_names for name in group]


def _passages(text: str) -> list[str]:
    """The stretches that every agent passes on as they are."""
    return list(filter(None, map(_squeezed, _MAY_BE_REWRITTEN.split(text))))


def _squeezed(text: str) -> str:
    return " ".join(re.sub(_INVISIBLE, "", text).split())
