"""Compares a version 2 export manifest with the files that it names. Only this module loads an XML parser."""

import hashlib
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NoReturn
from xml.etree.ElementTree import ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from preflight_tui.common.blockers import BlockedError, Blocker, Kind
from preflight_tui.common.record import Record
from preflight_tui.common.text import listed, shown
from preflight_tui.contracts.design import EXPORT_AGAIN
from preflight_tui.manifest import lfs
from preflight_tui.manifest.export import Artifact, CaseV2, ExportV2, FileV2, Page
from preflight_tui.manifest.fields import repeated
from preflight_tui.manifest.settings import figma_target

MAX_BYTES = 16 << 20
_MAX_ELEMENTS = 200_000
_MAX_DEPTH = 256
_CONTAINERS = ("FRAME", "COMPONENT", "COMPONENT_SET", "INSTANCE")


class Layer(Record):
    """An element of the XML in which the export lists a Figma file's layers."""

    kind: str
    attributes: dict[str, str]
    is_nested: bool
    """Whether a frame, a component or an instance is above it."""

    @property
    def id(self) -> str:
        return self.attributes.get("id", "")

    @property
    def is_screen(self) -> bool:
        return self.kind == "FRAME" and not self.is_nested

    @property
    def size(self) -> tuple[float, float] | None:
        try:
            return float(self.attributes["width"]), float(self.attributes["height"])
        except (KeyError, ValueError):
            return None


def export_blockers(export: ExportV2, root: Path, name: str, figma: str | None) -> Iterator[Blocker]:
    """`name` is the export manifest's path in the project at `root`, and `figma` is the task's link, if it has one."""
    key, node = figma_target(figma) if figma else (None, None)
    if key and key not in (file.key for file in export.files):
        yield Blocker(Kind.BAD_DESIGN, f"figma: file {key} was not exported", "Export it, pin it and approve.")
    for file in export.files:
        cases = [case for case in export.cases if case.file_key == file.key]
        yield from _ExportedFile(file, root, name).blockers(cases, node if file.key == key else None)


class _ExportedFile:
    """One Figma file of the export."""

    def __init__(self, file: FileV2, root: Path, export_name: str) -> None:
        self._file, self._root, self._export_name = file, root, export_name
        self._place = f"files[{file.key}]"

    def blockers(self, cases: Sequence[CaseV2], linked_node: str | None) -> list[Blocker]:
        """Each step relies on those before it, so only the first that finds anything is reported."""
        if damaged := list(self._artifact_blockers()):
            return damaged
        try:
            self._require_same_pages()
            pages = {page.id: self._layers_of(page) for page in self._file.pages}
        except BlockedError as error:
            return [error.blocker]
        layers = [layer for own in pages.values() for layer in own]
        if twice := repeated(layer.id for layer in layers):
            return [self._blocker(f"{self._place}.pages", f"their XML repeats the id {twice[0]}")]
        if uncovered := list(self._case_blockers(cases, pages)):
            return uncovered
        if linked_node and linked_node not in self._linkable_nodes(layers):
            reason = (
                f"figma: node {shown(linked_node)} is no page, screen, component or variant of file {self._file.key}"
            )
            recovery = "Link to one of those, and not to a frame inside one. If it is new, export the file again."
            return [Blocker(Kind.BAD_DESIGN, reason, recovery)]
        return []

    def _artifact_blockers(self) -> Iterator[Blocker]:
        for field, artifact in self._file.artifacts.items():
            name = self._name(artifact)
            if damage := _damage_to(self._root / name, artifact.sha256):
                fault, recovery = damage
                yield self._blocker(f"{self._place}.{field}", f"{name} {fault}", recovery)

    def _require_same_pages(self) -> None:
        place, name = f"{self._place}.metadata_xml", self._name(self._file.metadata_xml)
        layers = self._read(place, name)
        if layers[0].kind != "DOCUMENT":
            self._refuse(place, f"the root of {name} is {layers[0].kind[:40]}, and must be DOCUMENT")
        found = sorted(layer.id for layer in layers if layer.kind in ("CANVAS", "PAGE"))
        expected = sorted(page.id for page in self._file.pages)
        if found != expected:
            self._refuse(place, f"{name} has the pages {listed(found) or 'none'}, and not {listed(expected)}")

    def _layers_of(self, page: Page) -> list[Layer]:
        place, name = f"{self._place}.pages[{page.id}].metadata_xml", self._name(page.metadata_xml)
        layers = self._read(place, name)
        if layers[0].id != page.id:
            self._refuse(place, f"the root of {name} does not have the page's id")
        for layer in layers:
            if not layer.id:
                self._refuse(place, f"{name} has a {layer.kind[:40]} with no id")
        return layers

    def _case_blockers(self, cases: Sequence[CaseV2], pages: Mapping[str, Sequence[Layer]]) -> Iterator[Blocker]:
        """Each case must be a screen, at the screen's size, and each screen must have a case."""
        screens = {(page, layer.id): layer for page, own in pages.items() for layer in own if layer.is_screen}
        for case in cases:
            screen = screens.get((case.page_id, case.node_id))
            if not screen:
                field, fault = "node_id", f"{case.node_id} is not a screen of page {case.page_id}"
            elif screen.size != (case.native_size.width, case.native_size.height):
                found = "{:g}×{:g}".format(*screen.size) if screen.size else "no size"
                field, fault = "native_size", f"is {case.native_size}, but the XML gives the screen {found}"
            else:
                continue
            yield self._blocker(f"cases[{case.id}].{field}", fault).but(subjects=(case.id,))
        covered = {(case.page_id, case.node_id) for case in cases}
        if omitted := [node for page, node in screens if (page, node) not in covered]:
            yield self._blocker("cases", f"there is none for these screens of file {self._file.key}: {listed(omitted)}")

    def _linkable_nodes(self, layers: Sequence[Layer]) -> set[str]:
        """The nodes that a Figma URL may name."""
        nodes = {page.id for page in self._file.pages}
        for component in self._file.components:
            nodes |= {component.source_node_id, *(variant.node_id for variant in component.variants)}
        return nodes | {each.id for each in layers if each.is_screen or each.kind in ("COMPONENT", "COMPONENT_SET")}

    def _name(self, artifact: Artifact) -> str:
        return posixpath.join(posixpath.dirname(self._export_name), artifact.path)

    def _read(self, place: str, name: str) -> list[Layer]:
        try:
            return _read_layers(self._root / name)
        except ValueError as error:
            self._refuse(place, f"{name} {error}")

    def _blocker(self, place: str, fault: str, recovery: str = EXPORT_AGAIN) -> Blocker:
        return Blocker(Kind.BAD_DESIGN, shown(f"{self._export_name}: {place}: {fault}"), recovery, self._export_name)

    def _refuse(self, place: str, fault: str) -> NoReturn:
        raise BlockedError.of(self._blocker(place, fault))


def _damage_to(path: Path, sha256: str) -> tuple[str, str] | None:
    """Why the file is not the one that was exported, and what to do about it."""
    try:
        if path.resolve() != path:
            return "is a symlink, or lies behind one", EXPORT_AGAIN
        if not path.is_file():
            return "is missing", EXPORT_AGAIN
        if not path.stat().st_size:
            return "is empty", EXPORT_AGAIN
        with path.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() == sha256:
                return None
    except (OSError, RuntimeError):
        return "can't be read", EXPORT_AGAIN
    return (lfs.IS_POINTER, lfs.PULL) if lfs.is_pointer_file(path) else ("does not match its sha256", EXPORT_AGAIN)


def _read_layers(path: Path) -> list[Layer]:
    """Every element, with the root first. Raises `ValueError` with a clause that says what is wrong with the file."""
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"is over the limit of {MAX_BYTES >> 20} MiB")
    try:
        return list(_layers(path))
    except DefusedXmlException:
        raise ValueError("has a DOCTYPE or entities, which are refused") from None
    except (ParseError, LookupError) as error:
        raise ValueError(f"is not valid XML: {error}") from None


def _layers(path: Path) -> Iterator[Layer]:
    is_nested, count = [False], 0
    with path.open("rb") as file:
        for event, element in iterparse(file, ("start", "end"), forbid_dtd=True):
            if event == "end":
                is_nested.pop()
                continue
            count += 1
            if count > _MAX_ELEMENTS:
                raise ValueError(f"has more than the limit of {_MAX_ELEMENTS:,} elements")
            if len(is_nested) > _MAX_DEPTH:
                raise ValueError(f"nests deeper than the limit of {_MAX_DEPTH} levels")
            layer = Layer((element.get("type") or element.tag).upper(), element.attrib, is_nested[-1])
            is_nested.append(layer.is_nested or layer.kind in _CONTAINERS)
            yield layer
