"""Where the package managers write outside a project."""

import sys
from collections.abc import Iterator, Mapping

from preflight_tui.advice.failure import Cache


def caches(environment: Mapping[str, str]) -> Iterator[Cache]:
    home = environment.get("HOME", "~")
    shared = environment.get("XDG_CACHE_HOME", f"{home}/.cache")
    npm = environment.get("npm_config_cache", f"{home}/.npm")
    # npm mentions the logs beside `_cacache` whenever it fails in a sandbox, whatever the cause.
    yield Cache("npm's cache", "npm_config_cache", f"{npm}/_cacache")
    for title, variable, default in (
        (
            "Yarn 1's cache",
            "YARN_CACHE_FOLDER",
            f"{home}/Library/Caches/Yarn" if sys.platform == "darwin" else f"{shared}/yarn",
        ),
        ("Yarn's global folder", "YARN_GLOBAL_FOLDER", f"{home}/.yarn/berry"),
        ("Corepack's folder", "COREPACK_HOME", f"{shared}/node/corepack"),
    ):
        yield Cache(title, variable, environment.get(variable, default))
