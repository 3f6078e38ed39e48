"""The manifest's `design`, and the export manifest that it points at."""

from typing import Annotated, Literal

from preflight_tui.manifest.contract import Canvas, Viewport
from preflight_tui.manifest.fields import (
    Document,
    Limits,
    Names,
    Positive,
    RelativePath,
    Sha256,
    Word,
    refuse_repeats,
)


class Font(Document):
    family: Word
    path: RelativePath


class DesignCase(Document):
    id: Word
    encoding: Literal["text", "json-string", "mcp-text"]
    context_parts: Annotated[list[RelativePath], Limits(min_length=1)]
    assets: list[RelativePath]
    fonts: Annotated[list[Font], Limits(min_length=1)]
    canvas: Canvas


class Design(Document):
    manifest: RelativePath
    cases: list[DesignCase]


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
