"""The variables that a launch keeps for its agent, although they look like secrets.

An agent can write to its repository. So only configuration outside it can keep a variable, or one run could help the
next to any secret of the operator's.
"""

import os
import re
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from preflight_tui.common.nested import merged
from preflight_tui.common.record import Record
from preflight_tui.common.shell import words_in
from preflight_tui.common.text import listed
from preflight_tui.workspace.environment import Environment, home_of, resolve, scrub, with_home
from preflight_tui.workspace.git import LOCATION_VARIABLES
from preflight_tui.workspace.project import Project

Layer = tuple[Path | None, dict[str, Any]]
"""One layer of an agent's configuration, with its file. A layer from a flag or a variable has none."""

AWS = (
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_BEARER_TOKEN_BEDROCK",
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
)
GOOGLE = ("GOOGLE_APPLICATION_CREDENTIALS",)
GCLOUD = (
    *GOOGLE,
    "CLOUDSDK_AUTH_ACCESS_TOKEN",
    "CLOUDSDK_AUTH_ACCESS_TOKEN_FILE",
    "CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE",
)
_READ_BY = {
    "aws": AWS,
    "bws": ("BWS_ACCESS_TOKEN",),
    "doppler": ("DOPPLER_TOKEN",),
    "gcloud": GCLOUD,
    "gh": ("GH_TOKEN", "GITHUB_TOKEN"),
    "infisical": ("INFISICAL_TOKEN",),
    "op": ("OP_SERVICE_ACCOUNT_TOKEN", "OP_CONNECT_TOKEN"),
    "vault": ("VAULT_TOKEN",),
}
"""The clients of the usual stores of secrets log in with these, although no command line names them."""
_ONLY_PRINTS = r"""(?:sh -c ')?(?:(?:echo(?: -n)?|printf ['"]?%s['"]?) "?\$\{?(\w+)\}?"?|printenv (\w+))'?"""
_LARGEST_SCRIPT = 32_000


class Credentials(Record):
    """Names of variables. It does no harm to list one that is not set, or that would not be withheld."""

    keys: Collection[str] = ()
    """They are kept, and are masked whatever their names."""
    named: Collection[str] = ()
    """What else the configuration outside the repository needs. They are kept, and masked if they look secret."""
    asked: Collection[str] = ()
    """What the whole configuration needs, the project's own included. The operator is told of any that is withheld."""
    outranking: Collection[str] = ()
    """Keys that would be billed in the place of a subscription login. Only the operator's `pass_env` keeps these."""

    def environment_of_launch(
        self, inherited: Mapping[str, str], passed: Collection[str], role_env: Mapping[str, str]
    ) -> Environment:
        keys, named = (set(names).difference(self.outranking) for names in (self.keys, self.named))
        environment = scrub(inherited, [*passed, *keys], role_env, named)
        withheld = set(environment.withheld).difference(LOCATION_VARIABLES)
        return environment.but(
            credentials=tuple(sorted({*environment.credentials, *(environment.values.keys() & self.keys)})),
            asked=tuple(sorted(withheld.intersection(self.asked).difference(self.outranking))),
            outranking=tuple(sorted(withheld.intersection(self.outranking))),
        )


def outside_repository(project: Project, layers: Iterable[Layer]) -> dict[str, Any]:
    """The part of an agent's configuration that may keep a variable."""
    return merged(content for path, content in layers if content and not (path and is_in_repository(project, path)))


def is_in_repository(project: Project, path: Path) -> bool:
    """A link counts whichever way it points, and so does the main checkout of a worktree."""
    tops = filter(None, [project.repository.top, project.repository.main_checkout])
    places = [Path(os.path.realpath(each)) for each in (path, *Path(os.path.normpath(path)).parents)]
    return any(place.is_relative_to(top) for top in tops for place in places)


def is_live(access_token: object, refresh_token: object, expiry_in_ms: object) -> bool:
    """Whether a saved login has a token that has not expired, or that the agent can renew."""
    has_expired = isinstance(expiry_in_ms, int | float) and 0 < expiry_in_ms < time.time() * 1000
    return bool(refresh_token or (access_token and not has_expired))


def is_gateway(url: str | None, vendor: str) -> bool:
    """Whether the address is another party's. Its key must stay, or the agent would send that party the login."""
    own_hosts = rf"(?:[\w-]+\.)*{re.escape(vendor)}|localhost|127(?:\.\d+){{3}}|\[::1\]"
    return bool(url) and not re.match(rf"(?i)https?://(?:{own_hosts})(?::\d+)?(?:/|$)", str(url))


def asked_warnings(environment: Environment) -> list[str]:
    """A warning for each reason why a variable that the agent would use is withheld."""
    warnings = [
        f"{name} is withheld, since it would be billed in the place of your subscription login. "
        f"To use it all the same, add `pass_env: [{name}]` to the settings."
        for name in environment.outranking
    ]
    if names := environment.asked:
        warnings.append(
            f"The project's own configuration of the agent asks for {listed(names, len(names))}, which only "
            "configuration outside the repository can keep. "
            f"If the agent may have that, add `pass_env: [{', '.join(names)}]` to the settings."
        )
    return warnings


class KeyHelper:
    """A command that fetches an agent's key, and the variables that it reads. Preflight never runs one."""

    def __init__(self, line: str, project: Project, variables: Mapping[str, str]) -> None:
        self._line, self._variables = line, variables
        scripts = {path: _text_of(path) for path in _files_named(line, project.root, variables)}
        self.reads = _names_in([line, *scripts.values()])
        """The variables that the line, or a script that it names, may read."""
        self.may_keep = _names_in(
            [line, *(text for path, text in scripts.items() if not is_in_repository(project, path))]
        )
        """The same, without what only a script in the repository names."""

    def lacks(self, inherited: Mapping[str, str]) -> list[str]:
        """The variables that it would not get: the operator's that are withheld, or the one that it only prints."""
        found = re.fullmatch(_ONLY_PRINTS, self._line.strip())
        needed = [found[1] or found[2]] if found else [name for name in self.reads if inherited.get(name)]
        return [name for name in needed if not self._variables.get(name)]


def _names_in(texts: list[str]) -> list[str]:
    """A script may be in any language, so each word in capitals counts."""
    text = "\n".join(line for each in texts for line in each.splitlines() if not line.lstrip().startswith("#"))
    names = [*re.findall(r"\$\{?(\w+)", text), *re.findall(r"\b[A-Z][A-Z0-9_]+\b", text)]
    programs = re.findall(r"(?<![\w.-])([a-z]+)(?= +[a-z-])", text)
    return sorted({*names, *(name for program in programs for name in _READ_BY.get(program, ()))})


def _files_named(line: str, root: Path, variables: Mapping[str, str]) -> Iterator[Path]:
    home = home_of(variables)
    with suppress(ValueError):  # a line with a null character
        for word in words_in(line):
            name = with_home(word, home)
            yield from map(Path, filter(os.path.isfile, [resolve(name, root, variables) or str(root / name)]))


def _text_of(path: Path) -> str:
    """It is empty for a program that is no small script."""
    try:
        content = path.read_bytes() if path.stat().st_size <= _LARGEST_SCRIPT else b""
    except OSError:
        return ""
    return "" if b"\0" in content else content.decode(errors="replace")
