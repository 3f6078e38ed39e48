"""Advice for the errors of compilers, linkers, Make and CMake."""

from collections.abc import Iterator, Mapping

from platformdirs import user_cache_path

from preflight_tui.advice.failure import Cache, Failure
from preflight_tui.advice.rule import Rule

_NO_HEADER = r"fatal error: '?([\w./+-]+\.h\w*)(?:: No such file or directory|' file not found)"


def caches(environment: Mapping[str, str]) -> Iterator[Cache]:
    folder = environment.get("CCACHE_DIR") or str(user_cache_path("ccache"))
    yield Cache("ccache's folder", "CCACHE_DIR", folder, r"ccache: error: .*Read-only file system")


def _is_missing_everywhere(failure: Failure, _: str) -> bool:
    return not failure.is_only_in_copy


RULES = (
    Rule(
        _NO_HEADER,
        "A clean build can't find the header {0}. The workspace has either an ignored copy of it or old build outputs.",
        "Have the build generate it, add it to Git, or install the development package that has it.",
        lambda failure, _: failure.is_only_in_copy,
    ),
    Rule(
        _NO_HEADER,
        "The compiler can't find the header {0}.",
        "Install the development package that has it, or correct the `#include` or the include path.",
    ),
    Rule(
        r"cannot find -l([\w.+-]+)|library not found for -l([\w.+-]+)",
        "The linker can't find the library {0}.",
        "Install its development package, or give its folder with `-L` in LDFLAGS.",
        _is_missing_everywhere,
    ),
    Rule(
        r"No CMAKE_(C|CXX)_COMPILER could be found",
        "CMake found no {0} compiler.",
        "Install one, or name it in the variable CC or CXX.",
    ),
    Rule(
        r'CMake Error at .*\n\s+(?:Could NOT find (\w+)|By not providing "Find([\w-]+)\.cmake"'
        r'|Could not find a package configuration file provided by\s+"([\w-]+)")',
        "CMake can't find the package {0}.",
        "Install its development package, or add its folder to CMAKE_PREFIX_PATH.",
        _is_missing_everywhere,
    ),
    Rule(
        r"current CMakeCache\.txt directory \S+ is different|does not match the source .* used to generate cache",
        "The build folder was configured for another place.",
        "Remove the build folder, and keep it out of Git and out of `link`. Give it in the check as a relative path.",
    ),
)


ERROR_PATTERNS = (
    r"^\S+:\d+:\d+: (?:fatal )?error: .+",
    r"(?:undefined reference to|multiple definition of|undefined symbol:|\bld: cannot find) .+",
    r"^(CMake Error at .+:)\n +(.+)",
    r"^CMake Error: .+",
)
