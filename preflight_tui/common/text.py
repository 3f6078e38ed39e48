"""Text from users and probes, made fit for a terminal."""

import re
from collections.abc import Collection, Mapping
from itertools import islice

_STYLE = r"\x1b\[[0-9;:]*m"
ESCAPE_SEQUENCE = (
    r"\x1b\[[0-?]*[ -/]*[@-~]"  # CSI
    r"|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?"  # OSC and the other strings
    r"|\x1b[ -/]*[0-~]"
)
_SEQUENCE = ESCAPE_SEQUENCE + r"|[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]"
_ANYTHING = re.compile(_SEQUENCE)
_ALL_BUT_STYLE = re.compile(f"({_STYLE})|{_SEQUENCE}")
_LONGEST_EXCERPT = 600


def plain(text: str) -> str:
    """The text as a terminal would leave it, with no escape sequence or control character."""
    return _ANYTHING.sub("", _redrawn(text))


def coloured(text: str) -> str:
    """As `plain`, but colour and style survive."""
    return _ALL_BUT_STYLE.sub(r"\1", _redrawn(text))


def _redrawn(text: str) -> str:
    """Keep what follows each line's last bare CR, which is how progress bars redraw."""
    if "\r" not in text:
        return text
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))


def shown(name: str) -> str:
    """A name on one line, with whatever can't be printed spelled out."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in name)


def shortened(text: str, length: int) -> str:
    """What is cut is longer than `length`, by its ellipsis."""
    return text if len(text) <= length else f"{text[:length]}…"


def excerpt(words: str) -> str:
    """Another program's words, on one line and of a length that fits in a sentence."""
    return shortened(" ".join(plain(words).split()), _LONGEST_EXCERPT)


def quoted(words: str) -> str:
    return f"“{excerpt(words)}”"


def listed(names: Collection[str], most: int = 5, *, total: int | None = None) -> str:
    """`total` is how many there are, if `names` has only the first of them."""
    rest = (total or len(names)) - most
    return ", ".join(map(shown, islice(names, most))) + (f" and {rest} more" if rest > 0 else "")


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def seconds(duration: float) -> str:
    return f"{duration:.1f}s" if duration < 10 else f"{duration:.0f}s"


def filled(text: str, placeholders: Mapping[str, str]) -> str:
    """Braces around a name that is not a placeholder stay as they are."""
    return re.sub(r"\{(\w+)\}", lambda match: placeholders.get(match[1], match[0]), text)
