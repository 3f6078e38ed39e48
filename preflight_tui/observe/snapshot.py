"""One look at all that results are bound to."""

import os
from collections.abc import Collection, Iterable, Mapping
from functools import cache, cached_property

from preflight_tui.common.bundle import RUNTIME
from preflight_tui.common.files import digest
from preflight_tui.common.text import listed
from preflight_tui.contracts.frames import frames
from preflight_tui.manifest.definition import Definition
from preflight_tui.manifest.manifest import Check
from preflight_tui.state.fingerprints import Fingerprint, load_fingerprint
from preflight_tui.state.store import Store
from preflight_tui.workspace.identity import MISSING, Identities, is_file
from preflight_tui.workspace.project import Project
from preflight_tui.workspace.source import Listing, Source, differing, scan
from preflight_tui.workspace.tools import packages

IGNORED = "ignored "
BEHIND_SYMLINK = "behind a symlink"

PROJECT_FINGERPRINTS = (
    "source", "HEAD", "linked files", ".env files", "inputs", "runtime files", "helpers", "Node packages",
    "settings", "plan",
)  # fmt: skip
"""What every check is bound to. These follow from the project alone, whoever looks."""

_EXECUTORS_OWN = ("environment", "worker")


class Snapshot:
    """Each facet is read when it is first asked for, and never again."""

    def __init__(
        self, project: Project, definition: Definition, identities: Identities, outputs: Collection[str]
    ) -> None:
        self.project, self.definition = project, definition
        self._identities, self._outputs = identities, frozenset(outputs)
        self._checks = {check.id: check for check in definition.manifest.checks}
        self._known = cache(self._fingerprint)
        self.start_listing = cache(lambda: Listing(project.repository))
        """Call it early, and Git works while the caller does something else."""
        self.files = cache(self._files)
        self.packages = cache(self._packages)
        self.check = cache(self._check)
        self._drift = cache(self._drift_of)

    def again(self) -> "Snapshot":
        return Snapshot(self.project, self.definition, self._identities, self._outputs)

    @cached_property
    def source(self) -> Source:
        return scan(self.start_listing(), self._identities, self._outputs)

    @cached_property
    def links(self) -> list[str]:
        return self.source.links([self.project.prefix + path for path in self.definition.settings.link])

    @property
    def lacks_only_in_copy(self) -> bool:
        """Whether the inputs are as pinned in the workspace, but Git ignores some of them."""
        found = self.own("inputs").entries
        pins = self.definition.manifest.inputs
        is_intact = all(found[pin.path].removeprefix(IGNORED) == f"{pin.mode} {pin.sha256}" for pin in pins)
        return is_intact and any(identity.startswith(IGNORED) for identity in found.values())

    def own(self, name: str) -> Fingerprint:
        """A facet that follows from the project and its definition."""
        fingerprint = self._known(name)
        assert fingerprint, name
        return fingerprint

    def drift(self, bindings: Mapping[str, str], check_id: str, store: Store) -> list[str]:
        """How the bindings differ from what is there now. The environment of whoever asks plays no part."""
        found = (self._drift(name, was, check_id if name == "check" else "", store) for name, was in bindings.items())
        return list(filter(None, found))

    def _drift_of(self, name: str, was: str, check_id: str, store: Store) -> str | None:
        if name in _EXECUTORS_OWN:
            return None
        now = self.check(check_id) if name == "check" else self._known(name)
        if now is None and (old := load_fingerprint(store, was)):
            now = self.files(old.paths) if old.kind == "files" else self.packages(old.paths)
        return None if now and now.digest == was else describe(name, load_fingerprint(store, was), now, self.project)

    def _check(self, check_id: str) -> Fingerprint:
        check: Check | None = self._checks.get(check_id)
        return _values(check.data() if check else {})

    def _files(self, paths: tuple[str, ...]) -> Fingerprint:
        return Fingerprint(self._identities.of_trees(paths), "files", paths)

    def _packages(self, folders: tuple[str, ...]) -> Fingerprint:
        return Fingerprint(packages(folders, self._identities), "packages", folders)

    def _fingerprint(self, name: str) -> Fingerprint | None:
        definition, root, top = self.definition, self.project.root, self.project.repository.top
        manifest, settings = definition.manifest, definition.settings
        match name:
            case "source":
                files = dict(self.source.files)
                for path in (definition.manifest_path, definition.settings_path):  # these are bound by meaning
                    files.pop(os.path.relpath(root / path, top), None)
                return Fingerprint(files)
            case "HEAD":
                return Fingerprint(self.source.commits)
            case "linked files":
                by_package = ("node_modules", ".venv", "venv")
                named = [self.project.prefix + path for path in settings.link]
                links = [link for link in self.links if os.path.basename(link) not in by_package or link in named]
                return self._trees(top / link for link in links)
            case ".env files":
                # Those that are source are bound as source, and a folder of that name is a virtual environment.
                loose = (p for p in root.glob(".env*") if self.project.prefix + p.name not in self.source.files)
                return self._trees(path for path in loose if path.is_file())
            case "inputs":
                return Fingerprint(self._inputs([pin.path for pin in manifest.inputs]))
            case "pins":
                return Fingerprint({pin.path: f"{pin.mode} {pin.size} {pin.sha256}" for pin in manifest.inputs})
            case "runtime files":
                return Fingerprint({p: self._identities.of(str(root / p), follow=True) for p in manifest.runtime_files})
            case "helpers":
                return self._trees([RUNTIME])
            case "Node packages":
                folders = {top / link for link in self.links if os.path.basename(link) == "node_modules"}
                folders.update(folder / "node_modules" for folder in (root, *root.parents))
                return Fingerprint(packages(map(str, folders), self._identities))
            case "settings":
                return _values({"python": settings.python, "link": settings.link})
            case "plan":
                return _values(definition.plan or {})
            case "design":
                return _values(
                    {
                        "design": manifest.design and manifest.design.data(),
                        "export": definition.export and definition.export.data(),
                        "figma": settings.figma,
                        "design_manifest": settings.design_manifest,
                        "browser checks": [[c.phase, c.contract.data()] for c in manifest.checks if c.is_browser],
                    }
                )
            case "design files":
                return Fingerprint(self._inputs([path for frame in frames(definition) for path in frame.readable]))
        return None

    def _trees(self, paths: Iterable[os.PathLike[str]]) -> Fingerprint:
        return Fingerprint(self._identities.of_trees(map(os.fspath, paths)))

    def _inputs(self, paths: list[str]) -> dict[str, str]:
        root, found = self.project.root, {}
        is_direct = cache(lambda folder: os.path.realpath(root / folder) == str(root / folder))
        for path in paths:
            identity = self._identities.of(f"{root}/{path}")
            if identity != MISSING and not is_direct(os.path.dirname(path)):
                identity = BEHIND_SYMLINK
            elif is_file(identity) and self.project.prefix + path not in self.source.files:
                identity = IGNORED + identity
            found[path] = identity
        return found


def _values(values: Mapping[str, object]) -> Fingerprint:
    return Fingerprint({name: digest(value) for name, value in values.items()})


def describe(name: str, old: Fingerprint | None, new: Fingerprint | None, project: Project) -> str:
    """Such as `source changed: app/db.py`."""
    names = differing(old.entries, new.entries) if old and new else []
    if name == "source" and project.prefix:
        names = [os.path.relpath(path, project.prefix) for path in names]
    elif name.endswith("packages"):
        names = [path.rpartition("/node_modules/")[2].rpartition("-packages/")[2] for path in names]
    elif name == "helpers":
        names = []  # it is another release, or another installation
    elif name == "HEAD":
        names = [path for path in names if path != "HEAD"]
    names = [path.removeprefix(f"{project.root}/") for path in names]
    return f"{name} changed: {listed(names)}" if names else f"{name} changed"
