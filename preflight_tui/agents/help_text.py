"""Reading the flags in an agent's `--help`."""

import re

from preflight_tui.common.record import Record

_ENTRY = re.compile(r"(?m)^ {2,6}(?P<names>-[\w-]+(?:, -[\w-]+)*)(?P<value>(?:[ =][<\[]|\[=)\S+)?(?=  |$)")
_HEADING = re.compile(r"(?m)^\S")


class HelpEntry(Record):
    names: tuple[str, ...]
    value: str
    """How its value is written, such as `<file>`. It is empty for a switch, and where the text gives the type."""
    text: str
    """All that the help says of it, on one line."""

    @property
    def value_count(self) -> str:
        """As a `Grammar` writes it after a flag's name."""
        if "..." in self.value or "[array]" in self.text:
            return "=*"
        if self.value.startswith("[") or re.search(r"\[(?:string|number)\]", self.text):
            return "=?"
        return "=" if self.value else ""


def help_entries(text: str) -> dict[str, HelpEntry]:
    """Each flag under each of its names."""
    entries: dict[str, HelpEntry] = {}
    starts = list(_ENTRY.finditer(text))
    for start, following in zip(starts, [*starts[1:], None], strict=False):
        own = _HEADING.split(text[start.start() : following.start() if following else None])[0]
        entry = HelpEntry(tuple(start["names"].split(", ")), (start["value"] or "").strip(), " ".join(own.split()))
        entries |= dict.fromkeys(entry.names, entry)
    return entries
