"""The export manifest that a manifest's `design` points at, versions 1 and 2."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from preflight_tui.common.text import shown
from preflight_tui.manifest.fields import (
    After,
    Document,
    Limits,
    Names,
    Positive,
    RelativePath,
    Sha256,
    Text,
    Word,
    refuse_repeats,
)
from preflight_tui.manifest.manifest import Viewport


class Artifact(Document):
    path: RelativePath
    sha256: Sha256


class Artifacts(Document):
    screenshot: Artifact
    design_context: Artifact


class ExportedFile(Document):
    key: Word
    nodes: Names


class ExportedCase(Document):
    id: Word
    file_key: Word
    node_id: Word
    state: Word
    route: Word
    implementation_paths: list[Word]
    export_scale: Positive
    viewport: Viewport
    artifacts: Artifacts


class ExportV1(Document, tag_field="version", tag=1):
    files: Annotated[list[ExportedFile], Limits(min_length=1)]
    cases: Annotated[list[ExportedCase], Limits(min_length=1)]

    def __post_init__(self) -> None:
        refuse_repeats("the file key", (file.key for file in self.files))
        refuse_repeats("the case id", (case.id for case in self.cases))
        refuse_repeats("the frame", ((c.file_key, c.node_id, c.state, str(c.viewport)) for c in self.cases))
        declared = {(file.key, node) for file in self.files for node in file.nodes}
        for case in self.cases:
            if (case.file_key, case.node_id) not in declared:
                raise ValueError(f"case {case.id}: node {case.node_id} of {case.file_key} is not in files.")
        if omitted := declared - {(case.file_key, case.node_id) for case in self.cases}:
            key, node = min(omitted)
            raise ValueError(f"cases: node {node} of file {key} has no case. Export that frame.")


# Version 2 adds each file's pages, its screens' states and five catalogues.


_DEEPEST_VALUE = 32


def _plain_data(value: object) -> object:
    """A value that the format leaves open must still be stored in an approval, as JSON."""
    level = [value]
    for _ in range(_DEEPEST_VALUE):
        held = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, list | dict))
        level = [item for items in held for item in items]
    if level:
        raise ValueError(f"nests deeper than the limit of {_DEEPEST_VALUE} levels.")
    try:
        return json.loads(json.dumps(value, allow_nan=False, ensure_ascii=False).encode())
    except (TypeError, ValueError):
        raise ValueError("must hold only what JSON can: text, finite numbers, lists and mappings.") from None


PageId = Annotated[str, Limits(pattern=r"^[0-9]+:[0-9]+$")]
NodeId = Annotated[str, Limits(pattern=r"^I?[0-9]+:[0-9]+(;[0-9]+:[0-9]+)*$")]
Anything = Annotated[Any, After(_plain_data)]
Properties = Annotated[dict[str, Any], After(_plain_data)]


class Page(Document):
    id: PageId
    name: Word
    metadata_xml: Artifact
    source_json: Artifact


class ScreenState(Document):
    page_id: PageId
    node_id: NodeId
    state: Word
    viewport: Viewport


class Variant(Document):
    page_id: PageId
    node_id: NodeId
    properties: Properties


class Component(Document):
    key: Word
    name: Word
    source_page_id: PageId
    source_node_id: NodeId
    variants: list[Variant]


class Variable(Document):
    key: Word
    name: Word
    kind: Word
    value: Anything
    collection: Word
    mode: Word
    source_id: Word
    mode_id: Word


class Resource(Document, kw_only=True):
    """A font or an asset, which the exporter may not have been able to get."""

    id: Word
    status: Literal["available", "missing"]
    artifact: Artifact | None = None
    reason: Word | None = None

    def __post_init__(self) -> None:
        needed, barred = ("artifact", "reason") if self.status == "available" else ("reason", "artifact")
        if not getattr(self, needed) or getattr(self, barred):
            raise ValueError(f"is {self.status}, so it must have {needed} and no {barred}.")


class ExportedFont(Resource, kw_only=True):
    family: Word
    style: Word


class Asset(Resource, kw_only=True):
    page_id: PageId
    node_id: NodeId
    name: Word
    mime_type: Word


class Transition(Document):
    id: Word
    source_node_id: NodeId
    target_node_id: Text
    trigger: Word
    action: Properties


class FileV2(Document):
    key: Word
    revision: Word
    metadata_xml: Artifact
    pages: Annotated[list[Page], Limits(min_length=1)]
    screen_states: list[ScreenState]
    components: list[Component]
    variables: list[Variable]
    fonts: list[ExportedFont]
    assets: list[Asset]
    transitions: list[Transition]

    def __post_init__(self) -> None:
        refuse_repeats("pages: the id", (page.id for page in self.pages))
        refuse_repeats("components: the key", (component.key for component in self.components))
        refuse_repeats("variables: the key", (variable.key for variable in self.variables))
        refuse_repeats("fonts: the id", (font.id for font in self.fonts))
        refuse_repeats("assets: the id", (asset.id for asset in self.assets))
        refuse_repeats("transitions: the id", (transition.id for transition in self.transitions))

    @property
    def resources(self) -> dict[str, Resource]:
        """Its fonts and assets, by their places in it."""
        return {f"fonts[{each.id}]": each for each in self.fonts} | {f"assets[{each.id}]": each for each in self.assets}

    @property
    def artifacts(self) -> dict[str, Artifact]:
        """The files that it names, by their places in it."""
        found = {"metadata_xml": self.metadata_xml}
        for page in self.pages:
            found[f"pages[{page.id}].metadata_xml"] = page.metadata_xml
            found[f"pages[{page.id}].source_json"] = page.source_json
        return found | {f"{place}.artifact": each.artifact for place, each in self.resources.items() if each.artifact}


class Size(Document):
    width: Positive
    height: Positive

    def __str__(self) -> str:
        return f"{self.width:g}×{self.height:g}"


class InventoryReferences(Document):
    components: list[Word]
    variables: list[Word]
    fonts: list[Word]
    assets: list[Word]
    transitions: list[Word]


class CaseV2(ExportedCase):
    page_id: PageId
    native_size: Size
    inventory_refs: InventoryReferences

    def __post_init__(self) -> None:
        size, viewport = self.native_size, self.viewport
        if abs(viewport.width - size.width) > 0.5 or abs(viewport.height - size.height) > 0.5:
            raise ValueError(f"viewport: {viewport} is not native_size, {size}, rounded. Export it again.")


class ResponsiveTarget(Document):
    id: Word
    source_case_id: Word
    reference_case_id: Text
    viewport: Viewport
    constraints: list[Word]


class ExportV2(Document, tag_field="version", tag=2):
    files: Annotated[list[FileV2], Limits(min_length=1)]
    cases: Annotated[list[CaseV2], Limits(min_length=1)]
    responsive_targets: list[ResponsiveTarget]

    def __post_init__(self) -> None:
        refuse_repeats("files: the key", (file.key for file in self.files))
        refuse_repeats("cases: the id", (case.id for case in self.cases))
        refuse_repeats("responsive_targets: the id", (target.id for target in self.responsive_targets))
        states = Counter((file.key, state) for file in self.files for state in file.screen_states)
        for case in self.cases:
            pair = case.file_key, ScreenState(case.page_id, case.node_id, case.state, case.viewport)
            states[pair] -= 1
            if states[pair] < 0:
                raise ValueError(
                    f"cases[{case.id}]: files[{case.file_key}].screen_states has no entry of its own with that page, "
                    "node, state and viewport. Export it again."
                )
        for key, state in +states:
            raise ValueError(
                f"files[{key}].screen_states: node {state.node_id} in state {state.state!r} at {state.viewport} has no "
                "case. Export it."
            )
        refuse_repeats(
            "cases: the screen state", ((c.file_key, c.node_id, c.state, str(c.viewport)) for c in self.cases)
        )

    def missing_resources(self) -> Iterator[str]:
        for file in self.files:
            for place, resource in file.resources.items():
                if resource.reason:
                    yield shown(f"The export lacks {place} of file {file.key}: {resource.reason}")


Export = ExportV1 | ExportV2
