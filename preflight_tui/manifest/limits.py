"""The limits on an operator's file, which bound the time and memory that reading it can take."""

MAX_BYTES = 8 * 1024 * 1024
MAX_VALUES = 400_000
"""Each key, scalar, list and mapping counts as one. A manifest with 20,000 inputs has about 240,000."""
MAX_YAML_DEPTH = 50
MAX_YAML_NUMBER_LENGTH = 1_000
MAX_LIST_ITEMS = 50_000
MAX_KEYS = 1_000
MAX_KEY_LENGTH = 1_000

MAX_FAULTS = 1_000
"""How many faults of one file are reported."""
MAX_FAULT_LENGTH = 2_000

TOO_MANY_VALUES = f"has more than the limit of {MAX_VALUES:,} values"
