"""What a check must show besides exit 0."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from preflight_tui.manifest.fields import Document, Names, Positive, Word, refuse_repeats


class Viewport(Document):
    width: Annotated[int, Field(gt=0)]
    height: Annotated[int, Field(gt=0)]
    device_scale_factor: Positive

    def __str__(self) -> str:
        return f"{self.width}×{self.height} at {self.device_scale_factor:g}x"


class Canvas(Document):
    alpha: Literal["composite", "preserve"]
    background: str | None

    @model_validator(mode="after")
    def _background_suits_alpha(self) -> Self:
        if self.alpha == "preserve" and self.background is not None:
            raise ValueError("alpha 'preserve' needs background: null.")
        if self.alpha == "composite" and not re.fullmatch("#[0-9a-fA-F]{6}", self.background or ""):
            raise ValueError("alpha 'composite' needs a six-digit background in quotes, such as \"#ffffff\".")
        return self

    def __str__(self) -> str:
        return f"{self.alpha} {self.background or ''}".strip()


class CommandContract(Document):
    kind: Literal["command"]


class BrowserContract(Document):
    kind: Literal["browser"]
    viewport: Viewport
    canvas: Canvas
    fonts: Names
    ready: Names


class ProofCase(Document):
    id: Word
    selector: Word
    kind: Literal["fail_to_pass", "preserve"]


class ProofContract(Document):
    kind: Literal["proof"]
    test_changes_allowed: bool
    cases: Annotated[list[ProofCase], Field(min_length=1)]

    @field_validator("cases")
    @classmethod
    def _cases_are_distinct(cls, cases: list[ProofCase]) -> list[ProofCase]:
        refuse_repeats("the id", (case.id for case in cases))
        refuse_repeats("the selector", (case.selector for case in cases))
        return cases


Contract = Annotated[CommandContract | BrowserContract | ProofContract, Field(discriminator="kind")]
