"""The base of every frozen value."""

from typing import Any, Self, dataclass_transform

import msgspec


@dataclass_transform(frozen_default=True, field_specifiers=(msgspec.field,))
class Record(msgspec.Struct, frozen=True, dict=True):
    """Like a frozen dataclass, but next to free to define, and it converts to and from JSON's types."""

    @classmethod
    def from_data(cls, data: object) -> Self:
        """Raises `ValueError` if the data has another shape."""
        return msgspec.convert(data, cls)

    def data(self) -> dict[str, Any]:
        fields: dict[str, Any] = msgspec.to_builtins(self)
        return fields

    def but(self, **changes: object) -> Self:
        """A copy with other values in some fields. `scripts/mypy_records.py` checks their names and types."""
        return msgspec.structs.replace(self, **changes)
