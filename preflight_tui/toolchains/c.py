"""C and C++, with Make or CMake."""

import os
import posixpath
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from preflight_tui.advice.failure import Cache
from preflight_tui.advice.hints import HintRule, fails_in_workspace, fails_only_in_copy
from preflight_tui.common.files import text_of
from preflight_tui.toolchains.base import (
    BUILD_SECONDS,
    Binding,
    Call,
    DetectedProject,
    Layout,
    StarterCheck,
    Toolchain,
    UsualCommand,
)
from preflight_tui.toolchains.project_files import files_in, is_ignored, project_folders, reached_from
from preflight_tui.toolchains.targets import MAKEFILES, make_targets
from preflight_tui.workspace import scratch
from preflight_tui.workspace.environment import resolve
from preflight_tui.workspace.source import Source

_SOURCE_ENDINGS = ".c", ".cc", ".cpp", ".cxx"
_MARKERS = ("CMakeLists.txt", *MAKEFILES)
_DEEPEST_BUILD_FILE = 2
"""Deeper build files are not read. A large project has thousands, and they seldom reach outside."""
_NO_HEADER = r"fatal error: '?([\w./+-]+\.h\w*)(?:: No such file or directory|' file not found)"
_RULES = (
    HintRule(
        _NO_HEADER,
        "A clean build can't find the header {0}. The workspace has either an ignored copy of it or old build outputs.",
        "Have the build generate it, add it to Git, or install the development package that has it.",
        fails_only_in_copy,
    ),
    HintRule(
        _NO_HEADER,
        "The compiler can't find the header {0}.",
        "Install the development package that has it, or correct the `#include` or the include path.",
    ),
    HintRule(
        r"cannot find -l([\w.+-]+)|library not found for -l([\w.+-]+)",
        "The linker can't find the library {0}.",
        "Install its development package, or give its folder with `-L` in LDFLAGS.",
        fails_in_workspace,
    ),
    HintRule(
        r"No CMAKE_(C|CXX)_COMPILER could be found",
        "CMake found no {0} compiler.",
        "Install one, or name it in the variable CC or CXX.",
    ),
    HintRule(
        r'CMake Error at .*\n\s+(?:Could NOT find (\w+)|By not providing "Find([\w-]+)\.cmake"'
        r'|Could not find a package configuration file provided by\s+"([\w-]+)")',
        "CMake can't find the package {0}.",
        "Install its development package, or add its folder to CMAKE_PREFIX_PATH.",
        fails_in_workspace,
    ),
    HintRule(
        r"current CMakeCache\.txt directory \S+ is different|does not match the source .* used to generate cache",
        "The build folder was configured for another place.",
        "Remove the build folder, and keep it out of Git and out of `link`. Give it in the check as a relative path.",
    ),
)
_ERROR_PATTERNS = (
    r"^\S+:\d+:\d+: (?:fatal )?error: .+",
    r"(?:undefined reference to|multiple definition of|undefined symbol:|\bld: cannot find) .+",
    r"^(CMake Error at .+:)\n +(.+)",
    r"^CMake Error: .+",
)


class C(Toolchain):
    @classmethod
    def neighbours(cls, source: Source) -> Iterable[Path]:
        files = [source.top / path for path in _build_files(source) if path.count("/") <= _DEEPEST_BUILD_FILE]
        return reached_from(source.top, files, _source_folders, "CMakeLists.txt")

    def detect(self, files: Sequence[str]) -> Iterable[DetectedProject]:
        """Where a project has both, CMake is taken, since it keeps its outputs out of the source."""
        root = self.project.root
        for folder in project_folders([path for path in files if _builds_c(root, path, files)], _MARKERS):
            own = files_in(folder, files)
            if "CMakeLists.txt" in own:
                yield _with_cmake(root, folder)
            else:
                yield _with_make(root, folder, next(name for name in MAKEFILES if name in own))

    def bindings(self, call: Call, layout: Layout) -> Iterable[Binding]:
        if not _build_files(layout.source):
            return
        compilers = f"{call.environment.get('CC', 'cc')} {call.environment.get('CXX', 'c++')}".split()
        names = [*(word for word in compilers if not word.startswith("-")), "make", "cmake", "ninja"]
        programs = (resolve(name, call.folder, call.environment) for name in names)
        yield Binding("C toolchain", tuple(filter(None, programs)))

    def caches(self, environment: Mapping[str, str], layout: Layout) -> Iterable[Cache]:
        from platformdirs import user_cache_path

        folder = environment.get("CCACHE_DIR") or str(user_cache_path("ccache"))
        yield Cache("ccache's folder", "CCACHE_DIR", folder, r"ccache: error: .*Read-only file system")

    def hint_rules(self, layout: Layout) -> Sequence[HintRule]:
        return _RULES

    def error_patterns(self) -> Sequence[str]:
        return _ERROR_PATTERNS


TOOLCHAIN = C

# What a build reads outside the repository


_THIS_FOLDER = r"\$\{(?:CMAKE_CURRENT_SOURCE|CMAKE_CURRENT_LIST|CMAKE_SOURCE|PROJECT_SOURCE)_DIR\}/|\$[({]CURDIR[)}]/"
_UP = r"(?:\./)?(?:\.\./)+\w"
_WORD = r'"([^"\n]*)"|([^\s"():;=]+)'
_FOLDER_LIST = (
    r"(?im)include_directories\s*\(([^()]*)|^\s*(?:VPATH\s*[:+?]?=|vpath\s)(.*)"
    r'|(?:(?-i:-I|-isystem|-iquote)|\bSOURCE_DIR\s)\s*("[^"\n]*"|[^\s"()]+)'
)
_SUBDIRECTORY = rf"(?i)add_subdirectory\s*\(\s*(?:{_WORD})"
_SOURCE_FILE = r"(.*)/[^/]+\.(?:c|cc|cpp|cxx|h|hpp|mk|cmake)"


def _build_files(source: Source) -> list[str]:
    """Projects in any language have Makefiles, so those count only beside C or C++."""
    makefiles = [path for name in MAKEFILES for path in source.named(name)]
    has_c = makefiles and any(path.endswith(_SOURCE_ENDINGS) for path in source.files)
    return [*source.named("CMakeLists.txt"), *(makefiles if has_c else ())]


def _source_folders(file: Path) -> list[str]:
    """Other paths, such as where to install or where the system's headers are, must not bind a result."""
    code = re.sub(_THIS_FOLDER, "", re.sub(r"#.*", "", text_of(file)))
    listed = [word for match in re.findall(_FOLDER_LIST, code) for word in _words("".join(match))]
    of_files = [match[1] for word in _words(code) if (match := re.fullmatch(_SOURCE_FILE, word))]
    beside = [path for path in (*listed, *of_files) if re.match(_UP, path)]
    return [*map("".join, re.findall(_SUBDIRECTORY, code)), *beside]


def _words(code: str) -> list[str]:
    """Of CMake's or Make's own syntax, which is not the shell's."""
    return list(map("".join, re.findall(_WORD, code)))


# What `init` writes


_COMPILES = r"\b(?:CC|CXX|CFLAGS|CXXFLAGS|cc|gcc|clang)\b|[gc]\+\+|\.o\b"
_TEST_TARGETS = "test", "check", "tests"
"""`tests` is last, because beside one of the others it usually only builds them."""
_BUILD_FOLDERS = "build", "_build", "out"
_RECOVERY = "Fix the first error that the build reports."


def _builds_c(root: Path, path: str, files: Sequence[str]) -> bool:
    """A Makefile may be a list of chores, whose first one nobody would want a check to run."""
    if not project_folders([path], _MARKERS):
        return False
    folder, name = posixpath.split(path)
    if name == "CMakeLists.txt":
        return bool(re.search(r"(?im)^\s*project\s*\(", text_of(root / path)))
    has_sources = any(each.endswith(_SOURCE_ENDINGS) for each in files_in(folder, files))
    return has_sources and bool(re.search(_COMPILES, text_of(root / path)))


def _with_cmake(root: Path, folder: str) -> DetectedProject:
    """The copy has no build folder, so configuring is part of the check, and not a setup step."""
    own = os.path.relpath(scratch.cache(root) / "cmake" / folder, root / folder)
    build = shlex.quote(next((name for name in _BUILD_FOLDERS if is_ignored(root / folder, f"{name}/")), own))
    argv = ["sh", "-c", f"cmake -S . -B {build} && cmake --build {build}"]
    check = StarterCheck("cmake-builds", argv, _RECOVERY, BUILD_SECONDS, is_exclusive=True)
    commands = [UsualCommand("build", f"cmake --build {build}", ["cmake --build"])]
    if re.search(r"(?i)enable_testing|add_test|include\s*\(\s*CTest", text_of(root / folder / "CMakeLists.txt")):
        commands.append(UsualCommand("test", f"ctest --test-dir {build}", ["ctest"]))
    return DetectedProject("C or C++ with CMake", folder, [check], commands=commands)


def _default_build(root: Path, folder: str, makefile: str) -> list[str]:
    """Never a bare `make`, since a rule that allowed it with arguments would allow every target."""
    goal = next((target.name for target in make_targets(root, folder, makefile) if target.is_default), "")
    return ["make", goal] if re.fullmatch(r"\w[\w./-]*", goal) else ["sh", "-c", f"make -f {makefile}"]


def _with_make(root: Path, folder: str, makefile: str) -> DetectedProject:
    commands, notes = {"make-builds": _default_build(root, folder, makefile)}, []
    text = text_of(root / folder / makefile).replace("\\\n", " ")
    rules = (re.search(rf"(?m)^({target})[ \t]*::?(?![:=])([^#;\n]*)", text) for target in _TEST_TARGETS)
    if rule := next(filter(None, rules), None):
        target, needs = rule[1], rule[2].split()
        if needs and all(re.fullmatch(r"\w[\w./-]*", name) and name != "all" for name in needs):
            commands["make-tests-build"] = ["make", *needs]
        else:
            commands["make-tests"] = ["make", target]
            notes.append(f"The Makefile names no way to only build its tests, so a check runs `make {target}`.")
    if not is_ignored(root / folder, "main.o"):
        notes.append("A check must not add source. If Git does not ignore what `make` builds, add it to .gitignore.")
    checks = [StarterCheck(name, argv, _RECOVERY, BUILD_SECONDS, is_exclusive=True) for name, argv in commands.items()]
    return DetectedProject("C or C++ with Make", folder, checks, notes=notes)
