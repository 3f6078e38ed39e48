"""The manifest's design cases, each joined with the exported one."""

import posixpath

from preflight_tui.common.blockers import Blocker, Kind
from preflight_tui.common.record import Record
from preflight_tui.manifest.contract import BrowserContract
from preflight_tui.manifest.definition import Definition
from preflight_tui.manifest.design import DesignCase, ExportedCase
from preflight_tui.manifest.design_v2 import CaseV2, ExportV2
from preflight_tui.manifest.manifest import Check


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
        return Blocker(Kind.BAD_DESIGN, f"case {self.case.id}: {field}: {fault}", recovery)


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


def cases_served_by(definition: Definition, check: Check) -> list[DesignCase]:
    return [frame.case for frame in frames(definition) if frame.fits(check)]
