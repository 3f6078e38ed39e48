"""Reading the XML in which a version 2 export lists a Figma file's layers."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from preflight_tui.common.record import Record

MAX_BYTES = 16 << 20
MAX_ELEMENTS = 200_000
MAX_DEPTH = 256
_CONTAINERS = ("FRAME", "COMPONENT", "COMPONENT_SET", "INSTANCE")


class Layer(Record):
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


def read_layers(path: Path) -> list[Layer]:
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
            if count > MAX_ELEMENTS:
                raise ValueError(f"has more than the limit of {MAX_ELEMENTS:,} elements")
            if len(is_nested) > MAX_DEPTH:
                raise ValueError(f"nests deeper than the limit of {MAX_DEPTH} levels")
            layer = Layer((element.get("type") or element.tag).upper(), element.attrib, is_nested[-1])
            is_nested.append(layer.is_nested or layer.kind in _CONTAINERS)
            yield layer
