"""What a check must show besides exit 0."""

import re
from typing import Annotated, Literal

from preflight_tui.manifest.fields import After, Document, Limits, Names, Positive, Word, refuse_repeats


class Viewport(Document):
    width: Annotated[int, Limits(gt=0)]
    height: Annotated[int, Limits(gt=0)]
    device_scale_factor: Positive

    def __str__(self) -> str:
        return f"{self.width}×{self.height} at {self.device_scale_factor:g}x"


class Canvas(Document):
    alpha: Literal["composite", "preserve"]
    background: str | None

    def __post_init__(self) -> None:
        if self.alpha == "preserve" and self.background is not None:
            raise ValueError("alpha 'preserve' needs background: null.")
        if self.alpha == "composite" and not re.fullmatch("#[0-9a-fA-F]{6}", self.background or ""):
            raise ValueError("alpha 'composite' needs a six-digit background in quotes, such as \"#ffffff\".")

    def __str__(self) -> str:
        return f"{self.alpha} {self.background or ''}".strip()


class CommandContract(Document, tag_field="kind", tag="command"):
    pass


class BrowserContract(Document, tag_field="kind", tag="browser"):
    viewport: Viewport
    canvas: Canvas
    fonts: Names
    ready: Names


class ProofCase(Document):
    id: Word
    selector: Word
    kind: Literal["fail_to_pass", "preserve"]


def _distinct_cases(cases: list[ProofCase]) -> list[ProofCase]:
    refuse_repeats("the id", (case.id for case in cases))
    refuse_repeats("the selector", (case.selector for case in cases))
    return cases


class ProofContract(Document, tag_field="kind", tag="proof"):
    test_changes_allowed: bool
    cases: Annotated[list[ProofCase], Limits(min_length=1), After(_distinct_cases)]


Contract = Annotated[CommandContract | BrowserContract | ProofContract, Limits(discriminator="kind")]
