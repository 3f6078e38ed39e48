"""Secrets that are typed into a command or a tool's input, and so are known only by what stands around them."""

import re
from collections.abc import Iterable

from preflight_tui.workspace.environment import URL_PASSWORD, has_secret_name

_VALUE = r"""(?:\\?"([^"\\]*)|'([^']*)|((?:Bearer |Basic |token )?[^\s&;"'\\]+))"""
_NAMED = (
    r"([\w-]++)=",
    r"--([\w-]++) +",
    r"""["']([\w-]++)\\?["']: *""",  # a key in JSON
    r"((?i:authorization|cookie)|\w++(?:-\w++)++): *",  # a header
)
"""Each is followed by a value, which is a secret if the name says so."""
_PLACED = (
    URL_PASSWORD.pattern,
    r"https?://([^/\s:@]{16,})@",
    r"(?<![\w-])((?:gh[pousr]_|github_pat_|sk-|xox[bp]-|AKIA)[\w-]{16,})",
    r"""\bcurl\b[^|;&\n]{0,500}? (?:-u|--user)[ =]?["']?[^\s:]+:([^\s"']+)""",
    r"""\b(?:mysql\w*|mariadb|sshpass|login)\b[^|;&\n]{0,500}? -p ?["']?([^\s"';&|]+)""",
)
_ANY_SIGN = r"key|auth|pat\b|private|cookie|token|secret|pass|credential|://|gh._|sk-|xox|akia|curl|mysql|maria|login"
"""Most text has none of these, which is quick to tell."""


def secrets_in_text(text: str, named: Iterable[tuple[str, str]] = ()) -> frozenset[str]:
    """Those in its flags, assignments, headers and addresses, and among other values that have a name."""
    pairs, secrets = list(named), set()
    if re.search(_ANY_SIGN, text.lower()):
        # One value may hold another name, so the matches must overlap.
        found = (match for name in _NAMED for match in re.findall(rf"(?<![\w-])(?={name}{_VALUE})", text))
        pairs += [(name, "".join(spellings)) for name, *spellings in found]
        secrets = {secret for pattern in _PLACED for secret in re.findall(pattern, text)}
    for name, value in pairs:
        variable = name.lstrip("-").replace("-", "_").upper()
        if variable == "AUTHORIZATION" or has_secret_name(variable, value):
            secrets.add(re.sub(r"^(?:Bearer|Basic|token) ", "", value))
    return frozenset(secret for secret in secrets if secret and not secret.startswith(("$", "-")))
