"""Where the package managers write outside a project. pnpm and Yarn 1 find another place by themselves."""

from collections.abc import Iterator, Mapping

from preflight_tui.advice.failure import Cache


def caches(environment: Mapping[str, str]) -> Iterator[Cache]:
    home = environment.get("HOME", "~")
    npm = environment.get("npm_config_cache", f"{home}/.npm")
    # npm mentions the logs beside `_cacache` whenever it fails in a sandbox, whatever the cause.
    yield Cache("npm's cache", "npm_config_cache", f"{npm}/_cacache")
    yarn = environment.get("YARN_GLOBAL_FOLDER", f"{home}/.yarn/berry")
    yield Cache("Yarn's global folder", "YARN_GLOBAL_FOLDER", yarn)
