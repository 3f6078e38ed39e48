"""What Maven and Gradle use from outside the project's source."""

import html
import os
import pwd
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from preflight_tui.toolchains.base import Call
from preflight_tui.toolchains.jvm import BUILD_FILES
from preflight_tui.toolchains.outside import home_of, reached_from
from preflight_tui.toolchains.starting import text_of
from preflight_tui.workspace.environment import resolve
from preflight_tui.workspace.source import Source

_PATH_IN_POM = re.compile(
    r"<(?:module|subproject|systemPath|sourceDirectory|testSourceDirectory|source|(?:testR|r)esource>\s*<directory)>"
    r"\s*(?:\$\{(?:project\.)?basedir\}/)?([^<]*?)\s*<"
)
_PARENT = re.compile(r"(?s)<parent>(.*?)</parent>")
_STRING = r"""["']([^"'\n]*)["']"""
_GRADLE_INPUT = re.compile(
    r"\b(?P<word>includeBuild|includeFlat|projectDir\s*=|files|fileTree|srcDirs?|dirs|apply\s*\(?\s*from)"
    rf"""[^"'\n;{{}}]*(?:(?<=\()\s+)?(?P<strings>{_STRING}(?:\s*,\s*{_STRING})*)"""
)
"""Other paths, such as where to put the outputs, must not bind a result."""
_GRADLE_FOLDER = re.compile(r"^\$\{?(?:rootDir|settingsDir|projectDir)\}?/")


def outside_projects(source: Source) -> Iterator[Path]:
    top = source.top
    yield from reached_from(top, (top / path for path in source.named("pom.xml")), _paths_in_pom, "pom.xml")
    scripts = (top / path for name in BUILD_FILES if name != "pom.xml" for path in source.named(name))
    yield from reached_from(top, scripts, _paths_in_gradle, "settings.gradle")


def maven_home(environment: Mapping[str, str]) -> Path:
    return _user_home(environment) / ".m2"


def gradle_home(environment: Mapping[str, str]) -> Path:
    return Path(environment.get("GRADLE_USER_HOME") or _user_home(environment) / ".gradle")


def tool_files(call: Call) -> tuple[str, ...]:
    """A JDK's `release` file has its exact version."""
    environment, gradle = call.environment, gradle_home(call.environment)
    jdks = [Path(environment["JAVA_HOME"])] if environment.get("JAVA_HOME") else []
    if java := resolve("java", call.folder, environment):
        jdks.append(Path(os.path.realpath(java)).parent.parent)
    files = [
        *(jdk / name for jdk in jdks for name in ("release", "bin/javac")),
        *(maven_home(environment) / name for name in ("settings.xml", "toolchains.xml")),
        *(gradle / name for name in ("gradle.properties", "init.gradle", "init.gradle.kts", "init.d")),
        call.folder / "local.properties",
    ]
    return tuple(map(str, files))


def _user_home(environment: Mapping[str, str]) -> Path:
    """Java takes it from the user database, and from HOME only for a user who is not in there."""
    if option := re.search(r"-Duser\.home=(\S+)", environment.get("JAVA_TOOL_OPTIONS", "")):
        return Path(option[1])
    try:
        return Path(pwd.getpwuid(os.getuid()).pw_dir)
    except KeyError:
        return home_of(environment)


def _paths_in_gradle(file: Path) -> Iterator[str]:
    code = re.sub(r"(?m)^\s*(?://|/?\*).*", "", text_of(file))
    for match in _GRADLE_INPUT.finditer(code):
        for path in re.findall(_STRING, match["strings"]):
            yield f"../{path}" if match["word"] == "includeFlat" else _GRADLE_FOLDER.sub("", path)


def _paths_in_pom(file: Path) -> Iterator[str]:
    text = re.sub(r"(?s)<!--.*?-->", "", text_of(file))
    yield from map(html.unescape, _PATH_IN_POM.findall(text))
    if parent := _PARENT.search(text):
        given = re.search(r"<relativePath\s*/?>\s*([^<]*?)\s*(?:<|\Z)", parent[1])
        if path := given[1] if given else "..":
            yield path if path.endswith(".xml") else f"{path}/pom.xml"
