"""What `init` writes for a Maven or Gradle project. Both download as they build, so neither has a set-up step."""

import os
import posixpath
from collections.abc import Iterator, Sequence
from pathlib import Path

from preflight_tui.toolchains.jvm import BUILD_FILES
from preflight_tui.toolchains.starting import (
    BUILD_SECONDS,
    Starter,
    StarterCheck,
    files_in,
    project_folders,
    unignored_outputs,
)

_MAVEN_IN_A_SANDBOX = "Maven can't download in the agent's sandbox. If you have never built here, run `mvn test` once."
_GRADLE_IN_A_SANDBOX = (
    "Gradle needs sockets and a home that it can write to, and the agent's sandbox denies both. "
    "Its check blocks until you grant them, and says how."
)


def starters(root: Path, files: Sequence[str]) -> Iterator[Starter]:
    for folder in project_folders(files, BUILD_FILES):
        own = files_in(folder, files)
        yield (_with_maven if "pom.xml" in own and "gradlew" not in own else _with_gradle)(root, folder, own)


def _with_maven(root: Path, folder: str, files: Sequence[str]) -> Starter:
    argv = [*_program(root / folder, "mvnw", "mvn"), "--batch-mode", "test-compile"]
    recovery = "Fix the first error that Maven reports."
    check = StarterCheck("maven-tests-build", argv, recovery, BUILD_SECONDS, is_exclusive=True)
    notes = unignored_outputs(root, folder, _outputs(files, "target/"))
    return Starter("a Maven project", folder, [check], notes=notes, sandbox_note=_MAVEN_IN_A_SANDBOX)


def _with_gradle(root: Path, folder: str, files: Sequence[str]) -> Starter:
    """A daemon would be ended with its probe, and one that is already running is outside the sandbox."""
    argv = [*_program(root / folder, "gradlew", "gradle"), "--no-daemon", "testClasses"]
    recovery = "Fix the first error that Gradle reports."
    check = StarterCheck("gradle-tests-build", argv, recovery, BUILD_SECONDS, is_exclusive=True)
    notes = unignored_outputs(root, folder, [".gradle/", *_outputs(files, "build/")])
    return Starter("a Gradle project", folder, [check], notes=notes, sandbox_note=_GRADLE_IN_A_SANDBOX)


def _program(place: Path, wrapper: str, installed: str) -> list[str]:
    """A wrapper that was committed from Windows is not executable."""
    if not (place / wrapper).is_file():
        return [installed]
    return [f"./{wrapper}"] if os.access(place / wrapper, os.X_OK) else ["sh", wrapper]


def _outputs(files: Sequence[str], name: str) -> list[str]:
    """That folder in each module that has source."""
    modules = {f"/{path}".partition("/src/")[0].lstrip("/") for path in files if "/src/" in f"/{path}"}
    return [posixpath.join(module, name) for module in sorted(modules)]
