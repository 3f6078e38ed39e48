"""Compares a version 2 export manifest with the files that it names."""

import hashlib
import posixpath
from collections.abc import Iterator, Sequence
from pathlib import Path

from preflight_tui.common.blockers import Blocker, Kind
from preflight_tui.common.text import listed, shown
from preflight_tui.contracts.artifacts import EXPORT_AGAIN
from preflight_tui.contracts.layers import Layer, read_layers
from preflight_tui.manifest import lfs
from preflight_tui.manifest.design import Artifact
from preflight_tui.manifest.design_v2 import CaseV2, ExportV2, FileV2, Page
from preflight_tui.manifest.fields import repeated
from preflight_tui.manifest.settings import figma_target


class _FaultError(Exception):
    def __init__(self, place: str, fault: str) -> None:
        super().__init__(f"{place}: {fault}")


def export_blockers(export: ExportV2, root: Path, name: str, figma: str | None) -> Iterator[Blocker]:
    """`name` is the export manifest's path in the project at `root`."""
    key, node = figma_target(figma) if figma else (None, None)
    if key and key not in (file.key for file in export.files):
        yield Blocker(Kind.BAD_DESIGN, f"figma: file {key} was not exported", "Export it, pin it and approve.")
    for file in export.files:
        inspection = _FileInspection(file, root, posixpath.dirname(name))
        faults = list(inspection.faults([case for case in export.cases if case.file_key == file.key]))
        for fault in faults:
            recovery = lfs.PULL if lfs.IS_POINTER in fault else EXPORT_AGAIN
            yield Blocker(Kind.BAD_DESIGN, shown(f"{name}: {fault}"), recovery, file=name)
        if not faults and file.key == key and node and node not in inspection.targets:
            yield Blocker(
                Kind.BAD_DESIGN,
                f"figma: node {shown(node)} is no page, screen, component or variant of file {key}",
                "Link to one of those, and not to a frame inside one. If it is new, export the file again.",
            )


class _FileInspection:
    def __init__(self, file: FileV2, root: Path, folder: str) -> None:
        self._file, self._root, self._folder = file, root, folder
        self._place = f"files[{file.key}]"
        self.targets = {page.id for page in file.pages}
        """The nodes that a Figma URL may name. It is whole once `faults` has found none."""
        for component in file.components:
            self.targets |= {component.source_node_id, *(variant.node_id for variant in component.variants)}

    def faults(self, cases: Sequence[CaseV2]) -> Iterator[str]:
        found = ((place, artifact, self._fault_of(artifact)) for place, artifact in self._file.artifacts.items())
        if faults := [f"{self._place}.{place}: {self._name(each)} {fault}" for place, each, fault in found if fault]:
            yield from faults
            return
        try:
            self._require_same_pages()
            pages = {page.id: self._layers_of(page) for page in self._file.pages}
        except _FaultError as error:
            yield str(error)
            return
        layers = [layer for own in pages.values() for layer in own]
        if twice := repeated(layer.id for layer in layers):
            yield f"{self._place}.pages: their XML repeats the id {twice[0]}"
            return
        self.targets |= {each.id for each in layers if each.is_screen or each.kind in ("COMPONENT", "COMPONENT_SET")}
        screens = {(page, layer.id): layer for page, own in pages.items() for layer in own if layer.is_screen}
        yield from _case_faults(cases, screens)
        covered = {(case.page_id, case.node_id) for case in cases}
        if omitted := [node for page, node in screens if (page, node) not in covered]:
            yield f"cases: there is none for these screens of file {self._file.key}: {listed(omitted)}"

    def _name(self, artifact: Artifact) -> str:
        return posixpath.join(self._folder, artifact.path)

    def _fault_of(self, artifact: Artifact) -> str | None:
        path = self._root / self._name(artifact)
        try:
            if path.resolve() != path:
                return "is a symlink, or lies behind one"
            if not path.is_file():
                return "is missing"
            if not path.stat().st_size:
                return "is empty"
            with path.open("rb") as file:
                if hashlib.file_digest(file, "sha256").hexdigest() == artifact.sha256:
                    return None
        except (OSError, RuntimeError):
            return "can't be read"
        return lfs.IS_POINTER if lfs.is_pointer_file(path) else "does not match its sha256"

    def _read(self, place: str, artifact: Artifact) -> list[Layer]:
        try:
            return read_layers(self._root / self._name(artifact))
        except ValueError as error:
            raise _FaultError(place, f"{self._name(artifact)} {error}") from None

    def _require_same_pages(self) -> None:
        place, name = f"{self._place}.metadata_xml", self._name(self._file.metadata_xml)
        layers = self._read(place, self._file.metadata_xml)
        if layers[0].kind != "DOCUMENT":
            raise _FaultError(place, f"the root of {name} is {layers[0].kind[:40]}, and must be DOCUMENT")
        found = sorted(layer.id for layer in layers if layer.kind in ("CANVAS", "PAGE"))
        expected = sorted(page.id for page in self._file.pages)
        if found != expected:
            raise _FaultError(place, f"{name} has the pages {listed(found) or 'none'}, and not {listed(expected)}")

    def _layers_of(self, page: Page) -> list[Layer]:
        place, name = f"{self._place}.pages[{page.id}].metadata_xml", self._name(page.metadata_xml)
        layers = self._read(place, page.metadata_xml)
        if layers[0].id != page.id:
            raise _FaultError(place, f"the root of {name} does not have the page's id")
        if nameless := next((layer for layer in layers if not layer.id), None):
            raise _FaultError(place, f"{name} has a {nameless.kind[:40]} with no id")
        return layers


def _case_faults(cases: Sequence[CaseV2], screens: dict[tuple[str, str], Layer]) -> Iterator[str]:
    for case in cases:
        screen = screens.get((case.page_id, case.node_id))
        if not screen:
            yield f"cases[{case.id}].node_id: {case.node_id} is not a screen of page {case.page_id}"
        elif screen.size != (case.native_size.width, case.native_size.height):
            found = "{:g}×{:g}".format(*screen.size) if screen.size else "no size"
            yield f"cases[{case.id}].native_size: is {case.native_size}, but the XML gives the screen {found}"
