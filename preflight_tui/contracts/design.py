"""A visual task's design: the manifest must cover every exported case, and each case's files must be intact.

A blocker that is about one case has that case's id as its only subject.
"""

import hashlib
import posixpath
import shlex
import struct
from collections import Counter
from collections.abc import Callable, Iterator

from preflight_tui.common.blockers import Blocker, Kind
from preflight_tui.common.bundle import design_helper
from preflight_tui.common.record import Record
from preflight_tui.common.status import Phase
from preflight_tui.common.text import listed
from preflight_tui.manifest import lfs
from preflight_tui.manifest.definition import Definition
from preflight_tui.manifest.export import CaseV2, Export, ExportedCase, ExportV1, ExportV2
from preflight_tui.manifest.manifest import BrowserContract, Canvas, Check, DesignCase, Font
from preflight_tui.manifest.settings import figma_target

EXPORT_AGAIN = "Restore the approved export. If the design did change, export it again, pin it and approve."

_PNG_START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"

Read = Callable[[str], bytes | None]
"""Returns a project file's bytes, or None if it can't be read."""


class Frame(Record):
    """A case of the manifest, joined with the exported one."""

    case: DesignCase
    exported: ExportedCase
    folder: str

    @property
    def screenshot(self) -> str:
        return posixpath.join(self.folder, self.exported.artifacts.screenshot.path)

    @property
    def raw_context(self) -> str:
        return posixpath.join(self.folder, self.exported.artifacts.design_context.path)

    @property
    def pixels(self) -> tuple[float, float]:
        """The screenshot's width and height, before rounding."""
        size = self.exported.native_size if isinstance(self.exported, CaseV2) else self.exported.viewport
        return size.width * self.exported.export_scale, size.height * self.exported.export_scale

    @property
    def to_read(self) -> dict[str, list[str]]:
        """The paths that a worker must be able to read, by field name."""
        return {"context_parts": self.case.context_parts, "screenshot": [self.screenshot], "assets": self.case.assets}

    @property
    def to_pin(self) -> dict[str, list[str]]:
        """The paths that must be in the manifest's inputs, by field name."""
        return self.to_read | {"design_context": [self.raw_context], "fonts": [f.path for f in self.case.fonts]}

    @property
    def readable(self) -> list[str]:
        return [path for paths in self.to_read.values() for path in paths]

    def fits(self, check: Check) -> bool:
        """Whether the check has a browser contract with this case's viewport, canvas and font families."""
        contract = check.contract
        return (
            isinstance(contract, BrowserContract)
            and (contract.viewport, contract.canvas) == (self.exported.viewport, self.case.canvas)
            and set(contract.fonts) == {font.family for font in self.case.fonts}
        )

    def blocker(self, field: str, fault: str, recovery: str) -> Blocker:
        return Blocker(Kind.BAD_DESIGN, f"case {self.case.id}: {field}: {fault}", recovery, subjects=(self.case.id,))


def is_visual(definition: Definition) -> bool:
    return bool(definition.manifest.design or definition.settings.figma or definition.settings.design_manifest)


def frames(definition: Definition) -> list[Frame]:
    design = definition.manifest.design
    if not design or not definition.export:
        return []
    exported = {case.id: case for case in definition.export.cases}
    folder = posixpath.dirname(design.manifest)
    return [Frame(case, exported[case.id], folder) for case in design.cases if case.id in exported]


def file_artifacts(definition: Definition) -> list[str]:
    """The paths that a version 2 export names outside its cases. They must be pinned, but no worker must read them."""
    design, export = definition.manifest.design, definition.export
    if not design or not isinstance(export, ExportV2):
        return []
    folder = posixpath.dirname(design.manifest)
    return [posixpath.join(folder, each.path) for file in export.files for each in file.artifacts.values()]


# What the manifest must cover


def coverage_blockers(definition: Definition, export: Export) -> Iterator[Blocker]:
    """Checks that the export has the frame that the task names, and that the manifest lists each case once."""
    if definition.settings.figma and isinstance(export, ExportV1):  # version 2 has its nodes in its XML
        key, node = figma_target(definition.settings.figma)
        if not any(file.key == key and node in (None, *file.nodes) for file in export.files):
            wanted = f"node {node} of file {key}" if node else f"file {key}"
            yield Blocker(Kind.BAD_DESIGN, f"figma: {wanted} was not exported", "Export it, pin it and approve.")
    listed_cases = Counter(case.id for case in definition.manifest.design.cases) if definition.manifest.design else {}
    exported = [case.id for case in export.cases]
    for name in dict.fromkeys([*exported, *listed_cases]):
        if name not in exported:
            fault = "was not exported"
        elif name not in listed_cases:
            fault = "is omitted"
        elif listed_cases[name] > 1:
            fault = "is repeated"
        else:
            continue
        recovery = "List each exported case exactly once in design.cases, then approve."
        yield Blocker(Kind.BAD_DESIGN, f"case {name}: design.cases: {fault}", recovery, subjects=(name,))


def pin_blockers(definition: Definition) -> Iterator[Blocker]:
    """Checks that the export manifest and every file of each case are in the manifest's inputs."""
    pinned = {pin.path for pin in definition.manifest.inputs}
    recovery = "Run `preflight pin --design`, then approve."
    if (design := definition.manifest.design) and design.manifest not in pinned:
        yield Blocker(Kind.NOT_PINNED, f"design.manifest: {design.manifest} is not in inputs", recovery)
    if loose := [path for path in file_artifacts(definition) if path not in pinned]:
        yield Blocker(Kind.NOT_PINNED, f"design.manifest: files: not in inputs: {listed(loose)}", recovery)
    for frame in frames(definition):
        for field, paths in frame.to_pin.items():
            if loose := [path for path in paths if path not in pinned]:
                yield frame.blocker(field, f"not in inputs: {listed(loose)}", recovery).but(kind=Kind.NOT_PINNED)


def browser_blockers(definition: Definition, phase: Phase) -> Iterator[Blocker]:
    """Checks that each design case has a browser check with the same viewport, canvas and fonts."""
    browsers = [check for check in definition.manifest.checks if check.is_browser]
    own = [check for check in browsers if check.phase == phase]
    accepts_any_phase = phase == "planning" or (phase == "validate" and not own)
    candidates = browsers if accepts_any_phase else own
    subject = "none" if accepts_any_phase else f"none in {phase}"
    for frame in frames(definition):
        if not any(frame.fits(check) for check in candidates):
            families = listed(sorted({font.family for font in frame.case.fonts}))
            yield frame.blocker(
                "browser check",
                f"{subject} has viewport {frame.exported.viewport}, canvas {frame.case.canvas} and fonts {families}",
                "Add a check whose browser contract has those values, then approve.",
            )
    # A check must load exactly the font files of each case that it fits, so those cases must list the same files.
    for check in own:
        served = [frame for frame in frames(definition) if frame.fits(check)]
        for frame in served[1:]:
            if set(frame.case.fonts) != set(served[0].case.fonts):
                yield frame.blocker(
                    "fonts",
                    f"are other files than those of case {served[0].case.id}, but check {check.id} stands for both",
                    "List the same files in both cases and in the browser config, then pin them and approve.",
                )


# Whether a case's files are the exported ones


class Provenance(Record):
    """The files and hashes of an intact design case, for the report and the hand-off."""

    id: str
    context_parts: list[str]
    screenshot: str
    assets: list[str]
    fonts: list[Font]
    canvas: Canvas
    raw_context_sha256: str
    decoded_sha256: str


def inspect_frame(frame: Frame, read: Read) -> Provenance | list[Blocker]:
    """Checks that the artifacts are the exported ones and that the parts make up the whole context."""
    artifacts = frame.exported.artifacts
    image, raw = read(frame.screenshot), read(frame.raw_context)
    blockers = [
        _artifact_blocker(frame, field, path, data)
        for field, path, data, expected in (
            ("screenshot", frame.screenshot, image, artifacts.screenshot.sha256),
            ("design_context", frame.raw_context, raw, artifacts.design_context.sha256),
        )
        if data is None or _sha256(data) != expected
    ]
    if blockers or image is None or raw is None:
        return blockers
    try:
        context = design_helper()["decode"](raw, frame.case.encoding)
    except ValueError as error:
        return [frame.blocker("encoding", str(error), "Set the encoding that the export has, then approve.")]
    if design_helper()["is_blank"](context):
        fault = f"{frame.raw_context} is empty or only white space"
        return [frame.blocker("design_context", fault, "Export the context again, split it, pin it and approve.")]
    decoded = context.encode()
    if blockers := [*_image_blockers(frame, image), *_part_blockers(frame, decoded, read)]:
        return blockers
    return Provenance(
        id=frame.case.id,
        context_parts=frame.case.context_parts,
        screenshot=frame.screenshot,
        assets=frame.case.assets,
        fonts=frame.case.fonts,
        canvas=frame.case.canvas,
        raw_context_sha256=_sha256(raw),
        decoded_sha256=_sha256(decoded),
    )


def _artifact_blocker(frame: Frame, field: str, path: str, data: bytes | None) -> Blocker:
    """Explains why a file is not the artifact that was exported."""
    if data is None:
        return frame.blocker(field, f"{path} is missing", EXPORT_AGAIN)
    if lfs.is_pointer(data):
        return frame.blocker(field, f"{path} {lfs.IS_POINTER}", lfs.PULL)
    return frame.blocker(field, f"{path} does not match its sha256", EXPORT_AGAIN)


def _image_blockers(frame: Frame, image: bytes) -> Iterator[Blocker]:
    if not image.startswith(_PNG_START) or b"IEND" not in image[24:]:
        yield frame.blocker("screenshot", f"{frame.screenshot} is not a whole PNG", EXPORT_AGAIN)
        return
    width, height = struct.unpack(">II", image[16:24])
    exact = frame.pixels
    # Some exporters round half a pixel up, and others down.
    if abs(width - exact[0]) > 0.5 or abs(height - exact[1]) > 0.5:
        fault = f"expected {exact[0]:.0f}×{exact[1]:.0f} pixels, found {width}×{height}"
        yield frame.blocker("screenshot", fault, EXPORT_AGAIN)


def _part_blockers(frame: Frame, decoded: bytes, read: Read) -> Iterator[Blocker]:
    split = shlex.join(["preflight", "split", frame.raw_context, "--encoding", frame.case.encoding])
    recovery = f"Run `{split} --output NEW_DIR`, list its parts in order, run `preflight pin --design` and approve."
    limit, offset = design_helper()["PART_BYTES"], 0
    for index, path in enumerate(frame.case.context_parts):
        part = read(path)
        if part and lfs.is_pointer(part):
            fault, recovery = lfs.IS_POINTER, lfs.PULL
        elif not part:
            fault = "is missing" if part is None else "is empty"
        elif len(part) > limit:
            fault = f"has {len(part)} bytes, over the limit of {limit}"
        elif not decoded.startswith(part, offset):
            fault = "is out of order" if part in decoded else f"is not the context's text from byte {offset}"
        elif 0x80 <= part[0] < 0xC0:  # a UTF-8 continuation byte
            fault = "starts in the middle of a character"
        else:
            offset += len(part)
            continue
        yield frame.blocker(f"context_parts[{index}]", f"{path} {fault}", recovery)
        return
    if offset < len(decoded):
        yield frame.blocker("context_parts", f"hold only {offset} of the context's {len(decoded)} bytes", recovery)


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
