"""Compares a design case's screenshot, context and context parts with its export."""

import hashlib
import shlex
import struct
from collections.abc import Callable, Iterator

from preflight_tui.common.blockers import Blocker
from preflight_tui.common.bundle import design_helper
from preflight_tui.common.record import Record
from preflight_tui.contracts.frames import Frame
from preflight_tui.manifest import lfs
from preflight_tui.manifest.contract import Canvas
from preflight_tui.manifest.design import Font

Read = Callable[[str], bytes | None]
"""Returns a project file's bytes, or None if it can't be read."""

EXPORT_AGAIN = "Restore the approved export. If the design did change, export it again, pin it and approve."
_PNG_START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"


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
