"""The fingerprints of everything that results are bound to, at one moment, and how they have changed."""

import os
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache, cached_property, partial
from pathlib import Path

from preflight_tui.common.bundle import RUNTIME
from preflight_tui.common.record import Record
from preflight_tui.common.release import __version__
from preflight_tui.common.remembering import remembered
from preflight_tui.common.text import listed
from preflight_tui.contracts.design import frames
from preflight_tui.manifest.definition import Definition
from preflight_tui.manifest.manifest import Check
from preflight_tui.state.caches import load_identities
from preflight_tui.state.outputs import read_outputs
from preflight_tui.state.receipts import Fingerprint, load_fingerprint
from preflight_tui.state.results import Result
from preflight_tui.state.store import Store
from preflight_tui.toolchains.base import Binding, Toolchain, load_toolchains
from preflight_tui.verdict.run import Run
from preflight_tui.workspace.git import GitCall
from preflight_tui.workspace.identity import MISSING, Identities, is_file
from preflight_tui.workspace.neighbours import outside, source_files
from preflight_tui.workspace.project import Project
from preflight_tui.workspace.room import Room
from preflight_tui.workspace.source import Listing, Scanner, Source, differing, is_below, matching, staged, within

IGNORED = "ignored "
BEHIND_SYMLINK = "behind a symlink"

GIT_BINDINGS = ("HEAD", "Git index")
"""A check with `paths` is not bound to these, or any commit would run it again."""

_CHECK_BINDINGS = (
    "linked files",
    "neighbours",
    ".env files",
    "inputs",
    "runtime files",
    "helpers",
    "settings",
    "plan",
)
"""Every check is bound to these. They follow from the project alone, so any process can take them."""

ROOM = "room"
MAY_CHANGE_DURING_PROBES = ("Git index", ROOM)
"""A check may stage files, to show that the agent can, or fill the disk. That attempt stands, but is not reused."""

_KNOWN_ONLY_TO_EXECUTOR = ("environment", "worker")


class BindingChange(Record):
    """How something that a result depends on differs from what it was."""

    binding: str
    text: str
    """Such as `source changed: app/db.py`."""
    names: str = ""
    """The list of what differs, if the text ends in one."""


class Snapshot:
    """Each fingerprint is taken when it is first asked for, and is then remembered."""

    def __init__(
        self,
        project: Project,
        definition: Definition,
        identities: Identities,
        outputs: Callable[[], dict[str, str]] = dict,
    ) -> None:
        """`outputs` gives the files that Preflight's own output goes to, with what others had put in them."""
        self.project, self.definition = project, definition
        self.identities, self._read_outputs = identities, outputs
        self._checks = {check.id: check for check in definition.manifest.checks}
        self._scanner = Scanner(identities)
        self._latest_source: Fingerprint | None = None
        self._listing = cache(lambda: Listing(project.repository))
        self._list_env_files = cache(_list_env_files)
        self._is_free = cache(Room.is_free)

    @classmethod
    def of(cls, run: Run, definition: Definition) -> "Snapshot":
        return cls(run.project, definition, load_identities(run.store), partial(read_outputs, run.store))

    def again(self) -> "Snapshot":
        """A later snapshot. It spares the work on a large source, if that has not changed."""
        later = type(self)(self.project, self.definition, self.identities, self._read_outputs)
        later._scanner, later._latest_source = self._scanner, self._latest_source
        return later

    def start_listing(self) -> None:
        """Call this early, so that Git lists the files while the caller does something else."""
        self._listing()
        self._list_env_files(self.project.repository.top)

    @cached_property
    def source(self) -> Source:
        return self._scanner.scan(self._listing(), self._outputs)

    @cached_property
    def _outputs(self) -> dict[str, str]:
        return self._read_outputs()

    @property
    def toolchains(self) -> tuple[type[Toolchain], ...]:
        return load_toolchains()

    @cached_property
    def links(self) -> list[str]:
        """The ignored paths that the source copy gets too, relative to the top of the repository."""
        return sorted([*self.packages, *(path for path in self.shared if not is_below(path, self.packages))])

    @cached_property
    def packages(self) -> list[str]:
        """The links of which the copy gets its own."""
        found = self.source.packages(self._package_folders)
        return [path for path in found if not is_below(f"{path}/", self.shared)]

    @cached_property
    def shared(self) -> list[str]:
        """The paths that the settings share with the copy."""
        return self.source.shared(self._named_links)

    @cached_property
    def neighbours(self) -> list[Path]:
        source = self.source
        return outside(source.top, (folder for toolchain in self.toolchains for folder in toolchain.neighbours(source)))

    def named(self, name: str) -> Fingerprint:
        """One of the fingerprints that follow from the project and its definition."""
        fingerprint = self._taken(name)
        assert fingerprint, name
        return fingerprint

    @property
    def is_project_ignored(self) -> bool:
        return self.project.prefix.rstrip("/") not in self.source.folders

    def selected(self, patterns: Sequence[str], paths: Iterable[str]) -> list[str]:
        """Those of the paths, which start at the top of the repository, that a check's `paths` select."""
        prefix = self.project.prefix
        return [prefix + path for path in matching(patterns, within(prefix, paths))]

    def bound_to(self, check: Check) -> dict[str, Fingerprint]:
        """The check's fingerprints, apart from those that depend on its prober."""
        names = (*(GIT_BINDINGS if check.paths is None else ()), *_CHECK_BINDINGS)
        own = {"check": self.of_check(check.id), "source": self._source_of(check.id)}
        return own | {name: self.named(name) for name in names}

    def changes_since(self, result: Result, store: Store, ignoring: Collection[str] = ()) -> list[BindingChange]:
        """How the result's bindings differ from what is there now. The caller's environment plays no part."""
        changes = (
            self._change(name, digest, result.name if self._is_own(name, result.name) else "", store)
            for name, digest in result.bindings.items()
            if name not in _KNOWN_ONLY_TO_EXECUTOR and name not in ignoring
        )
        needed = () if ROOM in ignoring else result.room
        return [
            *filter(None, changes),
            *(BindingChange(ROOM, room.shortage) for room in needed if not self._is_free(room)),
        ]

    def _is_own(self, name: str, check_id: str) -> bool:
        """Whether that binding is particular to the check. A change to any other is worked out once for all checks."""
        return name == "check" or (name == "source" and self._patterns(check_id) is not None)

    @remembered
    def _change(self, name: str, old_digest: str, check_id: str, store: Store) -> BindingChange | None:
        now: Fingerprint | None
        if name == "check":
            now = self.of_check(check_id)
        else:
            now = self._source_of(check_id) if name == "source" else self._taken(name)
        if not now and (old := load_fingerprint(store, old_digest)) and old.kind in ("files", "packages"):
            now = self.of_binding(Binding(name, old.paths, old.kind))
        if now and now.digest == old_digest:
            return None
        return describe_change(name, load_fingerprint(store, old_digest), now, self.project)

    @remembered
    def _taken(self, name: str) -> Fingerprint | None:
        definition = self.definition
        match name:
            case "source":
                return self._source()
            case "HEAD":
                return Fingerprint(self.source.commits)
            case "Git index":
                return self._git_index()
            case "linked files":
                return self._linked_files()
            case "neighbours":
                return self._neighbours()
            case ".env files":
                return self._env_files()
            case "inputs":
                return self._of_inputs(pin.path for pin in definition.manifest.inputs)
            case "pins":
                return _pins(definition)
            case "runtime files":
                return self._runtime_files()
            case "helpers":
                return Fingerprint({**self._of_trees([RUNTIME]).entries, "release": __version__})
            case "settings":
                return Fingerprint.of_values(definition.settings.binding)
            case "plan":
                return Fingerprint.of_values(definition.plan or {})
            case "design":
                return _design(definition)
            case "design files":
                return self._of_inputs(path for frame in frames(definition) for path in frame.readable)
        return None

    @remembered
    def of_check(self, check_id: str) -> Fingerprint:
        if not (check := self._checks.get(check_id)):
            return Fingerprint({})
        values = check.data()
        del values["recovery"]  # it is only ever shown
        if check.cwd != ".":
            folder = os.path.realpath(self.project.root / check.cwd)
            values["folder at cwd"] = os.path.isdir(folder) and os.path.relpath(folder, self.project.root)
        return Fingerprint.of_values(values)

    def _patterns(self, check_id: str) -> list[str] | None:
        return self._checks[check_id].paths if check_id in self._checks else None

    def _source_of(self, check_id: str) -> Fingerprint:
        patterns = self._patterns(check_id)
        return self.named("source") if patterns is None else self._selection(tuple(patterns))

    @remembered
    def _selection(self, patterns: tuple[str, ...]) -> Fingerprint:
        files = self.named("source").entries
        return Fingerprint({path: files[path] for path in self.selected(patterns, files)}, "selection", patterns)

    @remembered
    def of_binding(self, binding: Binding) -> Fingerprint:
        if binding.kind == "files":
            return Fingerprint(self.identities.of_trees(binding.paths), binding.kind, binding.paths)
        packages: dict[str, str] = {}
        for toolchain in self.toolchains:
            if toolchain.packages_binding == binding.name:
                for folder in filter(os.path.isdir, binding.paths):
                    packages |= toolchain.read_packages(folder, self.identities)
        return Fingerprint(packages, binding.kind, binding.paths)

    @property
    def _package_folders(self) -> list[str]:
        return [name for toolchain in self.toolchains for name in toolchain.package_folders]

    @property
    def _named_links(self) -> list[str]:
        return [self.project.prefix + path for path in self.definition.settings.link]

    def _source(self) -> Fingerprint:
        files, top = dict(self.source.files), self.project.repository.top
        for path in (self.definition.manifest_path, self.definition.settings_path):  # these are bound by meaning
            files.pop(os.path.relpath(self.project.root / path, top), None)
        for path, earlier in self._outputs.items():
            if earlier:
                files.setdefault(os.path.relpath(path, top), earlier)
        if not self._latest_source or self._latest_source.entries != files:
            self._latest_source = Fingerprint(files)
        return self._latest_source

    def _git_index(self) -> Fingerprint:
        heads = self.source.heads
        return Fingerprint({prefix: staged(head.repository, self.identities) for prefix, head in heads.items()})

    def _linked_files(self) -> Fingerprint:
        """Package folders are left to their toolchains, unless the settings name them."""
        by_content = (
            link
            for link in self.links
            if link in self._named_links or os.path.basename(link) not in self._package_folders
        )
        return self._of_trees(self.project.repository.top / link for link in by_content)

    def _neighbours(self) -> Fingerprint:
        root, top = self.project.root, self.project.repository.top
        paths = (path for folder in self.neighbours for path in source_files(folder, top, self._package_folders))
        return Fingerprint({os.path.relpath(path, root): self.identities.of(path, follow=True) for path in paths})

    def _env_files(self) -> Fingerprint:
        """The ignored ones, since the others are source. A folder of that name holds packages."""
        tops = [head.repository.top for head in self.source.heads.values()]
        paths = (top / name for top in tops for name in self._list_env_files(top).output().split("\0"))
        return self._of_trees(path for path in paths if path.is_file())

    def _runtime_files(self) -> Fingerprint:
        paths = self.definition.manifest.runtime_files
        return Fingerprint({path: self.identities.of(str(self.project.root / path), follow=True) for path in paths})

    def _of_trees(self, paths: Iterable[os.PathLike[str]]) -> Fingerprint:
        return Fingerprint(self.identities.of_trees(map(os.fspath, paths)))

    def _of_inputs(self, paths: Iterable[str]) -> Fingerprint:
        root, found = self.project.root, {}
        is_direct = cache(lambda folder: os.path.realpath(root / folder) == str(root / folder))
        for path in paths:
            identity = self.identities.of(f"{root}/{path}")
            if identity != MISSING and not is_direct(os.path.dirname(path)):
                identity = BEHIND_SYMLINK
            elif is_file(identity) and self.project.prefix + path not in self.source.files:
                identity = IGNORED + identity
            found[path] = identity
        return Fingerprint(found)


def _list_env_files(top: Path) -> GitCall:
    return GitCall(top, "ls-files", "-zoi", "--exclude-standard", "--directory", ":(glob)**/.env*")


def _pins(definition: Definition) -> Fingerprint:
    return Fingerprint({pin.path: f"{pin.mode} {pin.size} {pin.sha256}" for pin in definition.manifest.inputs})


def _design(definition: Definition) -> Fingerprint:
    manifest, settings = definition.manifest, definition.settings
    return Fingerprint.of_values(
        {
            "design": manifest.design and manifest.design.data(),
            "export": definition.export and definition.export.data(),
            "figma": settings.figma,
            "design_manifest": settings.design_manifest,
            "browser checks": [[check.phase, check.contract.data()] for check in manifest.checks if check.is_browser],
        }
    )


def describe_change(name: str, old: Fingerprint | None, new: Fingerprint | None, project: Project) -> BindingChange:
    if not old or not new or name == "helpers":  # other helpers mean another release, or another installation
        return BindingChange(name, f"{name} changed")
    if name == "source" and (old.kind, old.paths) != (new.kind, new.paths):
        return BindingChange("check", "check changed: paths")  # the two hold different files, whatever became of those
    paths = differing(old.entries, new.entries)
    if name == "source" and project.prefix:
        paths = [os.path.relpath(path, project.prefix) for path in paths]
    elif name == "HEAD":
        paths = [path for path in paths if path != "HEAD"]  # what is left are submodules
    elif name == "Git index":
        paths = [path for path in paths if path]
    elif new.kind == "packages":
        for folder in {*old.paths, *new.paths}:
            paths = [path.removeprefix(f"{folder}/") for path in paths]
    names = listed([path.removeprefix(f"{project.root}/") for path in paths])
    return BindingChange(name, f"{name} changed: {names}" if paths else f"{name} changed", names)
