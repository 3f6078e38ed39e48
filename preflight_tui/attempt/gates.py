"""The gates that are judged from files: inputs, runtime files and the design."""

import hashlib
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from preflight_tui.attempt.pins import pin_command
from preflight_tui.common.blockers import Blocker, Kind
from preflight_tui.common.status import Hint, Phase, Row, Table
from preflight_tui.common.text import counted, shown
from preflight_tui.contracts import design
from preflight_tui.contracts.design import EXPORT_AGAIN, Frame, frames, inspect_frame, is_visual
from preflight_tui.manifest import lfs
from preflight_tui.manifest.definition import read_export
from preflight_tui.manifest.difference import compare
from preflight_tui.manifest.export import ExportV2
from preflight_tui.manifest.manifest import Input
from preflight_tui.state.results import Result
from preflight_tui.verdict.review import gate
from preflight_tui.verdict.snapshot import BEHIND_SYMLINK, IGNORED, Snapshot
from preflight_tui.workspace.identity import LINK, MISSING, UNREADABLE, is_file

BOUND_TO = {
    "inputs": ("inputs", "pins"),
    "runtime-files": ("runtime files",),
    "design": ("design", "inputs", "pins"),
}
_MOST_BLOCKERS = 100


def file_gates(snapshot: Snapshot, phases: Sequence[Phase]) -> Iterator[Result]:
    """Judges the inputs and the runtime files. No probe runs while either gate is blocked."""
    manifest, root = snapshot.definition.manifest, snapshot.project.root
    if manifest.inputs:
        found = snapshot.named("inputs").entries
        faults = [(pin, blocker) for pin in manifest.inputs if (blocker := _input(pin, found[pin.path], root))]
        faults = faults[:_MOST_BLOCKERS]
        hints = tuple(hint for pin, _ in faults[:5] for hint in _near_misses(pin, found[pin.path], root))
        blockers = tuple(blocker.but(subjects=(pin.path,)) for pin, blocker in faults)
        summary = counted(len(manifest.inputs), "file")
        yield from (gate("inputs", phase, blockers, summary).but(hints=hints) for phase in phases)
    if manifest.runtime_files:
        blockers = tuple(
            Blocker(
                Kind.RUNTIME_FILE_MISSING,
                f"runtime file {shown(path)} {_not_a_file(identity)}",
                "Install or restore it. If it has moved, correct runtime_files and approve.",
                subjects=(path,),
            )
            for path, identity in snapshot.named("runtime files").entries.items()
            if not is_file(identity)
        )
        summary = counted(len(manifest.runtime_files), "file")
        yield from (gate("runtime-files", phase, blockers, summary) for phase in phases)


def _not_a_file(identity: str) -> str:
    if identity == BEHIND_SYMLINK:
        return f"is not a regular file: it is {BEHIND_SYMLINK}"
    if identity.startswith(LINK):
        return "is not a regular file: it is a symlink"
    return {MISSING: "is missing", UNREADABLE: "can't be read"}.get(identity, "is not a regular file")


def _input(pin: Input, identity: str, root: Path) -> Blocker | None:
    name = f"input {shown(pin.path)}"
    content = identity.removeprefix(IGNORED)
    if not is_file(content):
        recovery = "Put the approved file itself at that path. If it is meant to go, take it out of inputs and approve."
        return Blocker(Kind.INPUT_CHANGED, f"{name} {_not_a_file(content)}", recovery)
    mode, sha256 = content.split()
    if sha256 != pin.sha256 and lfs.is_pointer_file(root / pin.path):
        return Blocker(Kind.INPUT_CHANGED, f"{name} {lfs.IS_POINTER}", lfs.PULL)
    found = {"mode": mode, "size": (root / pin.path).stat().st_size, "sha256": sha256}
    if wrong := [f"{k} expected {getattr(pin, k)}, found {v}" for k, v in found.items() if v != getattr(pin, k)]:
        pin_it = pin_command([pin.path])
        recovery = f"Restore the approved file. If the change is meant, run `{pin_it}` and approve."
        return Blocker(Kind.INPUT_CHANGED, f"{name} changed: {'; '.join(wrong)}", recovery, file=pin.path)
    if identity != content:
        recovery = f"Run `{shlex.join(['git', 'add', '-f', pin.path])}`, or take it out of .gitignore."
        return Blocker(Kind.INPUT_CHANGED, f"{name} is ignored by Git, and so lost from the source copy", recovery)
    return None


def _near_misses(pin: Input, identity: str, root: Path) -> Iterator[Hint]:
    """Gives a hint when a file differs from its pin only in its mode or its line ends."""
    if not is_file(identity):
        return
    path = shlex.quote(pin.path)
    if identity.endswith(pin.sha256):
        yield Hint(cause=f"Only the mode of {path} differs.", fix=f"Run `chmod {pin.mode} {path}`.")
    elif pin.size < 1 << 24:
        unix = (root / pin.path).read_bytes().replace(b"\r\n", b"\n")
        for ends, data in (("LF", unix), ("CRLF", unix.replace(b"\n", b"\r\n"))):
            if hashlib.sha256(data).hexdigest() == pin.sha256:
                yield Hint(
                    cause=f"Only the line ends of {path} differ.",
                    fix=f"Save it with {ends}, and add `{path} -text` to .gitattributes.",
                )


def design_gates(snapshot: Snapshot, phases: Sequence[Phase]) -> Iterator[Result]:
    definition, root = snapshot.definition, snapshot.project.root
    if not is_visual(definition):
        return

    def read(path: str) -> bytes | None:
        file = root / path
        try:
            return file.read_bytes() if file.is_file() else None
        except OSError:
            return None

    pins = {pin.path: pin for pin in definition.manifest.inputs}
    blockers, cases, rows = [*_export_blockers(snapshot), *design.pin_blockers(definition)], [], []
    for frame in frames(definition):
        outcome = inspect_frame(frame, read)
        if isinstance(outcome, list):
            blockers += outcome
        elif unlike := list(_unlike_their_pins(frame, pins, snapshot)):
            blockers += unlike
        else:
            cases.append(outcome)
        is_wrong = any(frame.case.id in blocker.subjects for blocker in blockers)
        cells = (frame.case.id, str(frame.exported.viewport), str(len(frame.case.context_parts)))
        if is_wrong:
            rows.append(Row(cells=(*cells, "faulty"), wrong=(3,)))
        else:
            rows.append(Row(cells=(*cells, "intact")))
    table = Table(columns=("case", "viewport", "parts", "export"), rows=tuple(rows))
    warnings = (
        tuple(definition.export.missing_resources())[:_MOST_BLOCKERS] if isinstance(definition.export, ExportV2) else ()
    )
    for phase in phases:
        faults = (*blockers, *design.browser_blockers(definition, phase))[:_MOST_BLOCKERS]
        result = gate("design", phase, faults, counted(len(cases), "case"))
        yield result.but(design=tuple(cases), table=table, warnings=warnings)


def _unlike_their_pins(frame: Frame, pins: Mapping[str, Input], snapshot: Snapshot) -> Iterator[Blocker]:
    """Reports the case's changed files. The inputs gate reports them too, but without naming the case."""
    found = snapshot.named("inputs").entries
    for field, paths in frame.to_pin.items():
        for path in paths:
            if path in pins and (blocker := _input(pins[path], found[path], snapshot.project.root)):
                yield frame.blocker(field, blocker.reason, blocker.recovery)


def _export_blockers(snapshot: Snapshot) -> Iterator[Blocker]:
    definition = snapshot.definition
    if not definition.manifest.design:
        yield Blocker(
            Kind.BAD_DESIGN,
            "design: the settings make this a visual task, but the manifest has no design",
            "Export the frames, add `design` to the manifest, run `preflight pin --design` and approve.",
            file=definition.manifest_path,
        )
        return
    path = definition.manifest.design.manifest
    public, problems = read_export(snapshot.project.root, path, definition)
    if not public:
        recovery = lfs.PULL if lfs.is_pointer_file(snapshot.project.root / path) else EXPORT_AGAIN
        yield from (Blocker(Kind.BAD_DESIGN, text, recovery, file=path) for text in problems)
        return
    if not definition.export:
        reason = f"design_manifest: {definition.export_path} was missing or faulty when the settings were approved"
        yield Blocker(Kind.BAD_DESIGN, reason, "Mend it until `preflight validate` passes, then approve.")
        return
    recovery = EXPORT_AGAIN
    if retained := definition.settings.design_manifest:
        recovery = f"Restore it from {retained}. If the design did change, copy it over {retained} and approve."
    for change in compare("export", definition.export.data(), public.data()):
        reason = f"{path}: {change.place} is not as in the approved export"
        yield Blocker(Kind.BAD_DESIGN, reason, recovery, file=path)
    yield from design.coverage_blockers(definition, definition.export)
    if isinstance(definition.export, ExportV2):
        from preflight_tui.contracts.export_v2 import export_blockers  # only this version needs an XML parser

        yield from export_blockers(definition.export, snapshot.project.root, path, definition.settings.figma)
