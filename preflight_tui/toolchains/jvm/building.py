"""What Maven and Gradle use from outside the project's source."""

import os
import pwd
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from preflight_tui.toolchains.jvm import GRADLE_SETTINGS
from preflight_tui.toolchains.outside import home_of, reached_from
from preflight_tui.toolchains.protocol import Call
from preflight_tui.workspace.programs import resolve
from preflight_tui.workspace.source import Source

_MODULE = re.compile(r"<module>\s*(\.\./[^<]*?)\s*<")
_PARENT = re.compile(r"(?s)<parent>(.*?)</parent>")
_INCLUDED_BUILD = re.compile(r"""(?m)^\s*(?:includeBuild|project\b.*\.projectDir)\b.*["'](\.\./[^"'\n]+)["']""")


def outside_projects(source: Source) -> Iterator[Path]:
    top = source.top
    yield from reached_from(top, (top / path for path in source.named("pom.xml")), _paths_in_pom, follow="pom.xml")
    settings = (top / path for name in GRADLE_SETTINGS for path in source.named(name))
    yield from reached_from(top, settings, _INCLUDED_BUILD.findall)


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


def _paths_in_pom(text: str) -> Iterator[str]:
    text = re.sub(r"(?s)<!--.*?-->", "", text)
    yield from _MODULE.findall(text)
    if parent := _PARENT.search(text):
        given = re.search(r"<relativePath\s*/?>\s*([^<]*?)\s*(?:<|\Z)", parent[1])
        if path := given[1] if given else "..":
            yield path if path.endswith(".xml") else f"{path}/pom.xml"
