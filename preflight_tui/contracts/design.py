"""The design gate's conditions that need no worker."""

import hashlib
import posixpath
import shlex
import struct
from collections import Counter
from collections.abc import Callable, Iterator

from preflight_tui.common.bundle import design_helper
from preflight_tui.common.record import Record
from preflight_tui.common.text import listed
from preflight_tui.common.verdict import Blocker, Phase
from preflight_tui.manifest.contract import BrowserContract, Canvas
from preflight_tui.manifest.definition import Definition
from preflight_tui.manifest.design import DesignCase, Export, ExportedCase, Font
from preflight_tui.manifest.manifest import Check
from preflight_tui.manifest.settings import figma_target

Read = Callable[[str], bytes | None]
"""A project file's bytes, or None if it can't be read."""

EXPORT_AGAIN = "Restore the approved export. If the design did change, export it again, pin it and approve."
_PNG_START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"


class Provenance(Record):
    """A design case as the report and the hand-off give it."""

    id: str
    context_parts: list[str]
    screenshot: str
    assets: list[str]
    fonts: list[Font]
    canvas: Canvas
    raw_context_sha256: str
    decoded_sha256: str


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
    def to_read(self) -> dict[str, list[str]]:
        """What a worker must be able to read, by field."""
        return {"context_parts": self.case.context_parts, "screenshot": [self.screenshot], "assets": self.case.assets}

    @property
    def to_pin(self) -> dict[str, list[str]]:
        return self.to_read | {"design_context": [self.raw_context], "fonts": [f.path for f in self.case.fonts]}

    @property
    def readable(self) -> list[str]:
        return [path for paths in self.to_read.values() for path in paths]

    def fits(self, check: Check) -> bool:
        contract = check.contract
        return (
            isinstance(contract, BrowserContract)
            and (contract.viewport, contract.canvas) == (self.exported.viewport, self.case.canvas)
            and set(contract.fonts) == {font.family for font in self.case.fonts}
        )

    def blocker(self, field: str, fault: str, recovery: str) -> Blocker:
        return Blocker(reason=f"case {self.case.id}: {field}: {fault}", recovery=recovery)


def is_visual(definition: Definition) -> bool:
    return bool(definition.manifest.design or definition.settings.figma or definition.settings.design_manifest)


def frames(definition: Definition) -> list[Frame]:
    design = definition.manifest.design
    if not design or not definition.export:
        return []
    exported = {case.id: case for case in definition.export.cases}
    folder = posixpath.dirname(design.manifest)
    return [Frame(case, exported[case.id], folder) for case in design.cases if case.id in exported]


def cases_served_by(definition: Definition, check: Check) -> list[DesignCase]:
    return [frame.case for frame in frames(definition) if frame.fits(check)]


def coverage_blockers(definition: Definition, export: Export) -> Iterator[Blocker]:
    """The export has the frame that the task names, and the manifest has each exported case once."""
    if definition.settings.figma:
        key, node = figma_target(definition.settings.figma)
        if not any(file.key == key and node in (None, *file.nodes) for file in export.files):
            wanted = f"node {node} of file {key}" if node else f"file {key}"
            yield Blocker(reason=f"figma: {wanted} was not exported", recovery="Export it, pin it and approve.")
    listed_cases = Counter(case.id for case in definition.manifest.design.cases) if definition.manifest.design else {}
    exported = [case.id for case in export.cases]
    for name in dict.fromkeys([*exported, *listed_cases]):
        times = listed_cases.get(name, 0)
        if name not in exported or times != 1:
            fault = "was not exported" if name not in exported else "is repeated" if times else "is omitted"
            recovery = "List each exported case exactly once in design.cases, then approve."
            yield Blocker(reason=f"case {name}: design.cases: {fault}", recovery=recovery)


def pin_blockers(definition: Definition) -> Iterator[Blocker]:
    pinned = {pin.path for pin in definition.manifest.inputs}
    recovery = "Run `preflight pin --design`, then approve."
    if (design := definition.manifest.design) and design.manifest not in pinned:
        yield Blocker(reason=f"design.manifest: {design.manifest} is not in inputs", recovery=recovery)
    for frame in frames(definition):
        for field, paths in frame.to_pin.items():
            if loose := [path for path in paths if path not in pinned]:
                yield frame.blocker(field, f"not in inputs: {listed(loose)}", recovery)


def browser_blockers(definition: Definition, phase: Phase) -> Iterator[Blocker]:
    browsers = [check for check in definition.manifest.checks if check.is_browser]
    own = [check for check in browsers if check.phase == phase]
    borrows = phase == "planning" or (phase == "validate" and not own)
    for frame in frames(definition):
        if not any(map(frame.fits, browsers if borrows else own)):
            families = listed(sorted({font.family for font in frame.case.fonts}))
            yield frame.blocker(
                "browser check",
                f"none{'' if borrows else f' in {phase}'} has viewport {frame.exported.viewport}, "
                f"canvas {frame.case.canvas} and fonts {families}",
                "Add a check whose browser contract has those values, then approve.",
            )
    # A check stands for every case that it fits, and it can't load just the files of each where those differ.
    for check in own:
        served = [frame for frame in frames(definition) if frame.fits(check)]
        for frame in served[1:]:
            if set(frame.case.fonts) != set(served[0].case.fonts):
                yield frame.blocker(
                    "fonts",
                    f"are other files than those of case {served[0].case.id}, but check {check.id} stands for both",
                    "List the same files in both cases and in the browser config, then pin them and approve.",
                )


def inspect_frame(frame: Frame, read: Read) -> Provenance | list[Blocker]:
    """The artifacts are the exported ones, and the parts are the whole context."""
    artifacts = frame.exported.artifacts
    image, raw = read(frame.screenshot), read(frame.raw_context)
    blockers = [
        frame.blocker(field, f"{path} " + ("is missing" if data is None else "does not match its sha256"), EXPORT_AGAIN)
        for field, path, data, expected in (
            ("screenshot", frame.screenshot, image, artifacts.screenshot.sha256),
            ("design_context", frame.raw_context, raw, artifacts.design_context.sha256),
        )
        if data is None or _sha256(data) != expected
    ]
    if blockers or image is None or raw is None:
        return blockers
    try:
        decoded = design_helper()["decode"](raw, frame.case.encoding).encode()
    except ValueError as error:
        return [frame.blocker("encoding", str(error), "Set the encoding that the export has, then approve.")]
    return [*_image_blockers(frame, image), *_part_blockers(frame, decoded, read)] or Provenance(
        id=frame.case.id,
        context_parts=frame.case.context_parts,
        screenshot=frame.screenshot,
        assets=frame.case.assets,
        fonts=frame.case.fonts,
        canvas=frame.case.canvas,
        raw_context_sha256=_sha256(raw),
        decoded_sha256=_sha256(decoded),
    )


def _image_blockers(frame: Frame, image: bytes) -> Iterator[Blocker]:
    viewport, scale = frame.exported.viewport, frame.exported.export_scale
    if not image.startswith(_PNG_START) or b"IEND" not in image[24:]:
        yield frame.blocker("screenshot", f"{frame.screenshot} is not a whole PNG", EXPORT_AGAIN)
        return
    width, height = struct.unpack(">II", image[16:24])
    exact = viewport.width * scale, viewport.height * scale
    # Exporters differ on which way half a pixel goes.
    if abs(width - exact[0]) > 0.5 or abs(height - exact[1]) > 0.5:
        fault = f"expected {exact[0]:.0f}×{exact[1]:.0f} pixels, found {width}×{height}"
        yield frame.blocker("screenshot", fault, EXPORT_AGAIN)


def _part_blockers(frame: Frame, decoded: bytes, read: Read) -> Iterator[Blocker]:
    split = shlex.join(["preflight", "split", frame.raw_context, "--encoding", frame.case.encoding])
    recovery = f"Run `{split} --output NEW_DIR`, list its parts in order, run `preflight pin --design` and approve."
    limit, offset = design_helper()["PART_BYTES"], 0
    for index, path in enumerate(frame.case.context_parts):
        part = read(path)
        if not part:
            fault = "is missing" if part is None else "is empty"
        elif len(part) > limit:
            fault = f"has {len(part)} bytes, over the limit of {limit}"
        elif not decoded.startswith(part, offset):
            fault = "is out of order" if part in decoded else f"is not the context's text from byte {offset}"
        elif 0x80 <= part[0] < 0xC0:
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
