"""Advice for the errors of Maven, Gradle and javac."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from preflight_tui.advice.failure import Cache
from preflight_tui.advice.rule import Rule
from preflight_tui.toolchains.jvm.building import gradle_home, maven_home

# Gradle says this when it can't write to its home, and names neither the folder nor the reason.
_GRADLE_CANNOT_START = (
    r"Could not create service of type|Failed to load native library|Could not initialize native services"
    r"|Could not create parent directory for lock file"
)


def caches(environment: Mapping[str, str], root: Path) -> Iterator[Cache]:
    if not (home := gradle_home(environment)).is_relative_to(root):
        yield Cache("Gradle's home", "GRADLE_USER_HOME", str(home), _GRADLE_CANNOT_START, needs_network=True)
    option = re.search(r"-Dmaven\.repo\.local=(\S+)", environment.get("MAVEN_OPTS", ""))
    repository = option[1] if option else str(maven_home(environment) / "repository")
    signs, value = "Could not create local repository", "-Dmaven.repo.local={folder}"
    yield Cache("Maven's local repository", "MAVEN_OPTS", repository, signs, value, needs_network=True)


RULES = (
    Rule(
        r"Could not determine a usable (?:local|wildcard) IP",
        "Gradle needs sockets, even with no daemon and nothing to download, and the sandbox denies them.",
        "{0}",
        lambda failure, _: failure.network_fix,
    ),
    Rule(
        r"the artifact ([\w.:-]+) has not been downloaded|Could not (?:find|transfer) artifact ([\w.:-]+)",
        "Maven does not have {0}, and can't download it from here.",
        "Correct it in pom.xml, or run `mvn test-compile` where its repository can be reached.",
    ),
    Rule(
        r"> (?:Could not (?:find|resolve)|Cannot resolve external dependency) ([\w.-]+:[\w.:+-]*\w)",
        "Gradle does not have {0}, and can't download it from here.",
        "Correct it in the build script, or run the build once where its repository can be reached.",
    ),
    Rule(
        r"package ([\w.]+) does not exist",
        "No dependency provides the Java package {0}.",
        "Correct the import, or add the dependency to the build file.",
        lambda failure, _: not failure.is_only_in_copy,
    ),
    Rule(
        r"(?:invalid (?:source|target) release:|release version) (\d+)",
        "The project needs Java {0}, and the JDK in use is older.",
        "Install that JDK, and point JAVA_HOME at it.",
    ),
    Rule(
        r"JAVA_HOME (?:environment variable is not defined correctly|is not set|is set to an invalid)",
        "No JDK was found.",
        "Install one, and point JAVA_HOME at it.",
    ),
)


ERROR_PATTERNS = (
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
