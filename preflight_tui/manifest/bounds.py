"""Validators that keep pydantic from collecting more faults than will be reported.

Pydantic holds every fault in memory, and a file within the size limits can have millions.
"""

from typing import Any

from pydantic import ValidationError, ValidationInfo, ValidatorFunctionWrapHandler
from pydantic_core import PydanticOmit

from preflight_tui.manifest.limits import MAX_FAULTS, MAX_KEY_LENGTH, MAX_KEYS


class FaultCount:
    """The context of one validation: how many faults its lists and mappings have had so far."""

    total = 0


def skip_after_many_faults(item: object, validate: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
    """Validates one item of a list or mapping, unless the file already has more faults than are reported."""
    count = info.context
    assert isinstance(count, FaultCount)
    earlier = count.total
    if earlier > MAX_FAULTS:
        raise PydanticOmit
    try:
        return validate(item)
    except ValidationError as error:
        count.total = earlier + error.error_count()
        raise


def limit_keys(value: object) -> object:
    """Each key of a mapping can be a fault, and is repeated in the place of every fault below it."""
    if isinstance(value, dict):
        if len(value) > MAX_KEYS:
            raise ValueError(f"has more than the limit of {MAX_KEYS:,} keys.")
        if any(len(str(key)) > MAX_KEY_LENGTH for key in value):
            raise ValueError(f"has a key over the limit of {MAX_KEY_LENGTH:,} characters.")
    return value
