"""Checks that a project probably needs, but that only its operator can confirm. `init` writes them as comments."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from preflight_tui.common.files import text_of
from preflight_tui.common.nested import dig
from preflight_tui.common.record import Record
from preflight_tui.common.text import shown

_COMPOSE_FILE = re.compile(r"(?:docker-)?compose\.ya?ml")
_BROWSER_CONFIG = re.compile(r"(?:playwright|cypress)\.config\.\w+|(?:karma|wdio|nightwatch)\.conf\.\w+")
_MOST_SERVICES = 8


Draft = dict[str, Any]


class Suggestion(Record):
    why: str
    check: Draft


def suggested_checks(root: Path, files: Sequence[str], execution: str) -> Iterator[Suggestion]:
    def draft(name: str, argv: list[str], recovery: str, **more: object) -> Draft:
        return {"id": name, "phase": "build", "execution": execution, "argv": argv, **more, "recovery": recovery}

    if compose := _outermost(files, _COMPOSE_FILE):
        for service, port in list(_published_ports(root / compose).items())[:_MOST_SERVICES]:
            connect = ["bash", "-c", f"exec 3<>/dev/tcp/127.0.0.1/{port}"]
            recovery = f"Start it with `docker compose up -d {service}`, and let the worker use the network."
            yield Suggestion(
                f"If the tests need the service {service} from {shown(compose)}:",
                draft(f"{service}-is-up", connect, recovery, copy=False, reuse=False),
            )
    if config := _outermost(files, _BROWSER_CONFIG):
        recovery = "Install Chromium, and let the worker use sockets."
        yield Suggestion(
            f"If the agent is to run the browser tests of {shown(config)}:",
            draft("browser-starts", ["chromium", "--headless", "--dump-dom", "about:blank"], recovery, copy=False),
        )
    # A dry run takes Git's lock as a real one does, and stages nothing.
    stage = ["sh", "-c", "git add --dry-run . && git var GIT_AUTHOR_IDENT"]
    recovery = "Let the worker write to Git's folders, and set user.name and user.email."
    yield Suggestion("If the agent is to commit:", draft("can-commit", stage, recovery, copy=False))


def _outermost(files: Sequence[str], name: re.Pattern[str]) -> str | None:
    found = [path for path in files if name.fullmatch(posixpath.basename(path))]
    return min(found, key=lambda path: path.count("/"), default=None)


def _published_ports(compose: Path) -> dict[str, str]:
    """The first port on this machine of each service that publishes one."""
    try:
        services = dig(yaml.load(text_of(compose), yaml.BaseLoader), dict, "services") or {}
    except (yaml.YAMLError, RecursionError):
        return {}
    ports: dict[str, str] = {}
    for name, service in services.items():
        for entry in dig(service, list, "ports") or ():
            if (port := _host_port(entry)) and re.fullmatch(r"[A-Za-z0-9][\w.-]{0,60}", name, re.ASCII):
                ports.setdefault(name, port)
    return ports


def _host_port(entry: object) -> str | None:
    """Compose writes it as `[ADDRESS:]HOST:CONTAINER` or under `published`, maybe as `${NAME:-DEFAULT}`."""
    text = entry.rpartition(":")[0] if isinstance(entry, str) else dig(entry, str, "published") or ""
    match = re.search(r"(?:^|:|:-)(\d+)\}?$", text)
    return match[1] if match else None
