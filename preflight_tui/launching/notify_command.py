"""The notifier's command. It gets the operator's secrets, so it must not run anything that an agent could edit."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from string import Template

from preflight_tui.attempt.fixtures import pin_command
from preflight_tui.attempt.scripts import words_in
from preflight_tui.common.blockers import BlockedError, Kind
from preflight_tui.common.text import shown
from preflight_tui.manifest.definition import Definition
from preflight_tui.verdict.run import Run
from preflight_tui.workspace.identity import Identities

_ABSOLUTE_PATH = re.compile(r"/[^\s'\"`;|&<>(),]+")


class NotifyCommand:
    def __init__(self, run: Run, definition: Definition, inherited: Mapping[str, str]) -> None:
        assert definition.settings.notify
        project = run.project
        self._pins = {pin.path: pin for pin in definition.manifest.inputs}
        self._roots = project.checkouts
        self._tops = [top for top in (project.repository.top, project.repository.main_checkout) if top]
        # When a worktree has been deleted, its main checkout may still have the script that is to say so.
        self._root = next(filter(Path.is_dir, self._roots), project.root)
        self.folder = run.state_dir
        self.environment = {name: self._without_project(name, value) for name, value in inherited.items()}
        self.argv = [self._located(word) for word in definition.settings.notify]

    def require_pinned(self) -> None:
        """Raises `BlockedError` if the command names anything in the project that is not pinned and intact."""
        for path in self._project_paths():
            real = Path(os.path.realpath(path))
            name = self._name_of(real)
            if real.is_dir():
                raise BlockedError(
                    Kind.NOT_PINNED,
                    f"it names the folder {shown(str(path))}, whose files an agent could edit",
                    "Name only pinned files. The event has the project's path.",
                )
            if not name or name not in self._pins:
                how = f"Run `{pin_command([name])}` and approve" if name else "Name a file that can be pinned"
                raise BlockedError(
                    Kind.NOT_PINNED, f"{shown(name or str(path))} is not pinned", f"{how}, or use one from elsewhere."
                )
            if Identities().of(str(real)) != f"{self._pins[name].mode} {self._pins[name].sha256}":
                raise BlockedError(
                    Kind.INPUT_CHANGED,
                    f"{shown(name)} has changed since it was pinned",
                    f"Restore it. If the change is yours, run `{pin_command([name])}` and approve.",
                )

    def _located(self, word: str) -> str:
        """The command starts outside the project, so a pinned file's relative path is made absolute."""
        if _looks_like_a_path(word) and os.path.normpath(word) in self._pins:
            return str(self._root / word)
        return word.replace("{workspace}", str(self._root))

    def _without_project(self, name: str, value: str) -> str:
        """A search path often starts with the project's own programs."""
        if not name.endswith("PATH"):
            return value
        return os.pathsep.join(entry for entry in value.split(os.pathsep) if not self._is_inside(self.folder / entry))

    def _project_paths(self) -> Iterator[Path]:
        variables = self.environment | {"PWD": str(self.folder)}
        for word in words_in(self.argv):
            text = os.path.expanduser(Template(word).safe_substitute(variables))
            paths = [self.folder / each for each in (text, *_ABSOLUTE_PATH.findall(text))]
            if _looks_like_a_path(text) and os.path.isfile(self._root / text):
                paths.append(self._root / text)
            yield from (path for path in paths if os.path.lexists(path) and self._is_inside(path))

    def _is_inside(self, path: Path) -> bool:
        """A symlink in the project counts wherever it leads, since an agent could point it elsewhere."""
        steps = (path, *Path(os.path.normpath(path)).parents)
        return any(Path(os.path.realpath(step)).is_relative_to(top) for step in steps for top in self._tops)

    def _name_of(self, path: Path) -> str | None:
        return next((str(path.relative_to(root)) for root in self._roots if path.is_relative_to(root)), None)


def _looks_like_a_path(word: str) -> bool:
    """A plain word such as `curl` does not become a project file because the project has one of that name."""
    return "/" in word or "." in word
