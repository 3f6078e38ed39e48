"""Java and the JVM's other languages, with Maven or Gradle."""

import os
import posixpath
import pwd
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from preflight_tui.advice.failure import Cache
from preflight_tui.advice.hints import HintRule, fails_in_workspace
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
from preflight_tui.toolchains.project_files import files_in, project_folders, reached_from, unignored_outputs
from preflight_tui.workspace.environment import home_of, resolve
from preflight_tui.workspace.source import Source

_GRADLE_FILES = "build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"
_BUILD_FILES = ("pom.xml", *_GRADLE_FILES)
# Gradle says this when it can't write to its home, and names neither the folder nor the reason.
_GRADLE_CANNOT_START = (
    r"Could not create service of type|Failed to load native library|Could not initialize native services"
    r"|Could not create parent directory for lock file"
)
_RULES = (
    HintRule(
        r"Could not determine a usable (?:local|wildcard) IP",
        "Gradle needs sockets, even with no daemon and nothing to download, and the sandbox denies them.",
        "{0}",
        lambda failure, _: failure.network_fix,
    ),
    HintRule(
        r"the artifact ([\w.:-]+) has not been downloaded|Could not (?:find|transfer) artifact ([\w.:-]+)",
        "Maven does not have {0}, and can't download it from here.",
        "Correct it in pom.xml, or run `mvn test-compile` where its repository can be reached.",
    ),
    HintRule(
        r"> (?:Could not (?:find|resolve)|Cannot resolve external dependency) ([\w.-]+:[\w.:+-]*\w)",
        "Gradle does not have {0}, and can't download it from here.",
        "Correct it in the build script, or run the build once where its repository can be reached.",
    ),
    HintRule(
        r"package ([\w.]+) does not exist",
        "No dependency provides the Java package {0}.",
        "Correct the import, or add the dependency to the build file.",
        fails_in_workspace,
    ),
    HintRule(
        r"(?:invalid (?:source|target) release:|release version) (\d+)",
        "The project needs Java {0}, and the JDK in use is older.",
        "Install that JDK, and point JAVA_HOME at it.",
    ),
    HintRule(
        r"JAVA_HOME (?:environment variable is not defined correctly|is not set|is set to an invalid)",
        "No JDK was found.",
        "Install one, and point JAVA_HOME at it.",
    ),
)
_ERROR_PATTERNS = (
    # The compiler's first error, as Maven words it, and as javac and Kotlin do.
    r"^\[ERROR\] (\S+\.(?:java|kt):\s?[\[(]\d+.+)",
    r"^(?::[\w:-]+)?(\S+\.java:\d+: error: .+)",  # an older Gradle leaves the task's name before it
    r"^e: (\S+\.kts?:.+)",
    # A failed test with its exception, under Maven and under Gradle.
    r"^(?:\[ERROR\] )?(\S+) .*<<< (?:FAILURE|ERROR)!\n([\w.$]+(?:Error|Exception|Failure)\b.*)",
    r"^(\S.* > .+ FAILED)\n +(.+)",
    r'^Exception in thread ".*?" (.+)',
    # Gradle lists causes from the outermost to the innermost.
    r"^\* What went wrong:\n(?:.+\n){1,9} *> (.+)",
    r"^\* What went wrong:\n(.+)",
    r"^\[(?:ERROR|FATAL)\] (?:Failed to execute goal .*?on project \S+: )?(\w.*[^:\n])$",
)


class Jvm(Toolchain):
    @classmethod
    def neighbours(cls, source: Source) -> Iterable[Path]:
        top = source.top
        yield from reached_from(top, (top / path for path in source.named("pom.xml")), _paths_in_pom, "pom.xml")
        scripts = (top / path for name in _GRADLE_FILES for path in source.named(name))
        yield from reached_from(top, scripts, _paths_in_gradle, "settings.gradle")

    def detect(self, files: Sequence[str]) -> Iterable[DetectedProject]:
        """Both tools download as they build, so neither has a setup step."""
        for folder in project_folders(files, _BUILD_FILES):
            own = files_in(folder, files)
            if "pom.xml" in own and "gradlew" not in own:
                yield _with_maven(self.project.root, folder, own)
            else:
                yield _with_gradle(self.project.root, folder, own)

    def bindings(self, call: Call, layout: Layout) -> Iterable[Binding]:
        if _is_used(layout.source):
            yield Binding("JVM toolchain", _tool_files(call))

    def caches(self, environment: Mapping[str, str], layout: Layout) -> Iterable[Cache]:
        if not _is_used(layout.source):
            return
        home = _gradle_home(environment)
        if not home.is_relative_to(self.project.root):
            yield Cache("Gradle's home", "GRADLE_USER_HOME", str(home), _GRADLE_CANNOT_START, needs_network=True)
        option = re.search(r"-Dmaven\.repo\.local=(\S+)", environment.get("MAVEN_OPTS", ""))
        repository = option[1] if option else str(_maven_home(environment) / "repository")
        signs, value = "Could not create local repository", "-Dmaven.repo.local={folder}"
        yield Cache("Maven's local repository", "MAVEN_OPTS", repository, signs, value, needs_network=True)

    def hint_rules(self, layout: Layout) -> Sequence[HintRule]:
        return _RULES

    def error_patterns(self) -> Sequence[str]:
        return _ERROR_PATTERNS


TOOLCHAIN = Jvm


def _is_used(source: Source) -> bool:
    return any(map(source.named, _BUILD_FILES))


# What Maven and Gradle read outside the project's source


_PATH_IN_POM = (
    r"<(?:module|subproject|systemPath|sourceDirectory|testSourceDirectory|source|(?:testR|r)esource>\s*<directory)>"
    r"\s*(?:\$\{(?:project\.)?basedir\}/)?([^<]*?)\s*<"
)
_PARENT = r"(?s)<parent>(.*?)</parent>"
_STRING = r"""["']([^"'\n]*)["']"""
_GRADLE_INPUT = (
    r"\b(?P<word>includeBuild|includeFlat|projectDir\s*=|files|fileTree|srcDirs?|dirs|apply\s*\(?\s*from)"
    rf"""[^"'\n;{{}}]*(?:(?<=\()\s+)?(?P<strings>{_STRING}(?:\s*,\s*{_STRING})*)"""
)
"""Other paths, such as where to put the outputs, must not bind a result."""
_GRADLE_FOLDER = r"^\$\{?(?:rootDir|settingsDir|projectDir)\}?/"


def _paths_in_pom(file: Path) -> Iterator[str]:
    import html  # its table of entities is slow to load

    text = re.sub(r"(?s)<!--.*?-->", "", text_of(file))
    yield from map(html.unescape, re.findall(_PATH_IN_POM, text))
    if parent := re.search(_PARENT, text):
        given = re.search(r"<relativePath\s*/?>\s*([^<]*?)\s*(?:<|\Z)", parent[1])
        path = given[1] if given else ".."
        if path:
            yield path if path.endswith(".xml") else f"{path}/pom.xml"


def _paths_in_gradle(file: Path) -> Iterator[str]:
    code = re.sub(r"(?m)^\s*(?://|/?\*).*", "", text_of(file))
    for match in re.finditer(_GRADLE_INPUT, code):
        for path in re.findall(_STRING, match["strings"]):
            yield f"../{path}" if match["word"] == "includeFlat" else re.sub(_GRADLE_FOLDER, "", path)


def _tool_files(call: Call) -> tuple[str, ...]:
    """A JDK's `release` file has its exact version."""
    environment, gradle = call.environment, _gradle_home(call.environment)
    jdks = [Path(environment["JAVA_HOME"])] if environment.get("JAVA_HOME") else []
    if java := resolve("java", call.folder, environment):
        jdks.append(Path(os.path.realpath(java)).parent.parent)
    files = [
        *(jdk / name for jdk in jdks for name in ("release", "bin/javac")),
        *(_maven_home(environment) / name for name in ("settings.xml", "toolchains.xml")),
        *(gradle / name for name in ("gradle.properties", "init.gradle", "init.gradle.kts", "init.d")),
        call.folder / "local.properties",
    ]
    return tuple(map(str, files))


def _maven_home(environment: Mapping[str, str]) -> Path:
    return _user_home(environment) / ".m2"


def _gradle_home(environment: Mapping[str, str]) -> Path:
    return Path(environment.get("GRADLE_USER_HOME") or _user_home(environment) / ".gradle")


def _user_home(environment: Mapping[str, str]) -> Path:
    """Java takes it from the user database, and from HOME only for a user who is not in there."""
    if option := re.search(r"-Duser\.home=(\S+)", environment.get("JAVA_TOOL_OPTIONS", "")):
        return Path(option[1])
    try:
        return Path(pwd.getpwuid(os.getuid()).pw_dir)
    except KeyError:
        return home_of(environment)


# What `init` writes


_MAVEN_IN_A_SANDBOX = "Maven can't download in the agent's sandbox. If you have never built here, run `mvn test` once."
_GRADLE_IN_A_SANDBOX = (
    "Gradle needs sockets and a home that it can write to, and the agent's sandbox denies both. "
    "Its check blocks until you grant them, and says how."
)


def _with_maven(root: Path, folder: str, files: Sequence[str]) -> DetectedProject:
    program = _program(root / folder, "mvnw", "mvn")
    argv = [*program, "--batch-mode", "test-compile"]
    recovery = "Fix the first error that Maven reports."
    check = StarterCheck("maven-tests-build", argv, recovery, BUILD_SECONDS, is_exclusive=True)
    notes = unignored_outputs(root, folder, _outputs(files, "target/"))
    commands = _commands(program, "-q", "compile")
    return DetectedProject(
        "a Maven project", folder, [check], notes=notes, sandbox_note=_MAVEN_IN_A_SANDBOX, commands=commands
    )


def _with_gradle(root: Path, folder: str, files: Sequence[str]) -> DetectedProject:
    """A daemon would be ended with its probe, and one that is already running is outside the sandbox."""
    program = _program(root / folder, "gradlew", "gradle")
    argv = [*program, "--no-daemon", "testClasses"]
    recovery = "Fix the first error that Gradle reports."
    check = StarterCheck("gradle-tests-build", argv, recovery, BUILD_SECONDS, is_exclusive=True)
    notes = unignored_outputs(root, folder, [".gradle/", *_outputs(files, "build/")])
    commands = _commands(program, "--no-daemon", "build")
    return DetectedProject(
        "a Gradle project", folder, [check], notes=notes, sandbox_note=_GRADLE_IN_A_SANDBOX, commands=commands
    )


def _commands(program: Sequence[str], usual_flag: str, build: str) -> list[UsualCommand]:
    def spellings(task: str) -> list[str]:
        return [" ".join([*program, task]), " ".join([*program, usual_flag, task])]

    testing, building = spellings("test"), spellings(build)
    return [UsualCommand("test", testing[0], testing), UsualCommand("build", building[0], building)]


def _program(place: Path, wrapper: str, installed: str) -> list[str]:
    """A wrapper that was committed from Windows is not executable."""
    if not (place / wrapper).is_file():
        return [installed]
    return [f"./{wrapper}"] if os.access(place / wrapper, os.X_OK) else ["sh", wrapper]


def _outputs(files: Sequence[str], name: str) -> list[str]:
    """That folder in each module that has source."""
    modules = {f"/{path}".partition("/src/")[0].lstrip("/") for path in files if "/src/" in f"/{path}"}
    return [posixpath.join(module, name) for module in sorted(modules)]
