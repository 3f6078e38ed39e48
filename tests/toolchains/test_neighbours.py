"""The ways in which each toolchain's files name a folder beside the repository."""

import json

import pytest

from tests.support.projects import check
from tests.support.reports import statuses


def package(**fields):
    return json.dumps(fields)


def pom(body):
    return f"<project>{body}</project>"


# Each names `a` and `b`, and not `c`. @UP@ stands for the folder above the repository.
SPELLINGS = {
    "uv, on one line": {"pyproject.toml": '[tool.uv]\nsources = { a = { path = "../a" }, b = { path = "../b" } }'},
    "uv, with markers and members": {
        "pyproject.toml": 'description = """\npath = "../c"\n"""\n'
        '[tool.uv]\nsources.a = [{ "path" = "./../a", marker = "x" }]\nworkspace.members = ["../b*"]'
    },
    "Poetry, in turn": {
        "pyproject.toml": '[tool.poetry.group.dev.dependencies]\na = { path = "@UP@/a" }',
        "../a/pyproject.toml": "[project]\ndependencies = [\"b[x] @ file://@UP@/b ; os_name == 'posix'\"]",
    },
    "Hatch and PDM": {
        "pyproject.toml": '[project]\ndependencies = ["a @ {root:uri}/../a"]\n'
        '[dependency-groups]\ndev = ["-e file:///${PROJECT_ROOT}/../b#egg=b"]\n[tool.hatch.envs.default]\npath = "../c"'
    },
    "pip": {"dev-requirements.txt": '\ufeff-e "../a"\r\n# -e ../c\r\n', "requirements/test.txt": "../b[test]  # why\n"},
    "Cargo, on one line": {"Cargo.toml": 'dependencies = { a = { path = "../a" }, b = { path = "@UP@/b" } }'},
    "Cargo, with a patch": {
        "Cargo.toml": '[workspace]\nmembers = ["../a"]\nmetadata.x.path = "../c"',
        ".cargo/config.toml": 'patch.crates-io.b.path = "../b"',
    },
    "Cargo, through a neighbour's workspace": {
        "Cargo.toml": 'dependencies.x.path = "../far/x"',
        "../far/x/Cargo.toml": "package.name = 'x'\ndependencies.a.workspace = true",
        "../far/Cargo.toml": '[workspace.dependencies]\na.path = "../a"\nb.path = "../b"',
    },
    "Go": {"go.mod": "replace (\n\tx/a => `../a`// not ../c\n\tx/b v1.0.0 => @UP@/b\n)\n"},
    "Go, in turn": {"go.mod": "", "go.work": "use (../a)", "../a/go.mod": 'replace x/b => "../b"'},
    "npm": {"package.json": package(dependencies={"a": "../a", "b": "file:@UP@/b"}, scripts={"c": "../c"})},
    "npm, in turn": {
        "package.json": package(overrides={"x": {"a": "file://@UP@/a"}}),
        "../a/package.json": package(dependencies={"b": "@UP@/b"}),
    },
    "Yarn": {"package.json": package(resolutions={"a": "portal:@UP@/a"}, workspaces={"packages": ["../b"]})},
    "pnpm": {"package.json": "{}", "pnpm-workspace.yaml": "packages: [../a]\noverrides: {b: 'link:../b'}"},
    "Maven": {"pom.xml": pom("<module>./../a</module><systemPath>${project.basedir}/../b/file</systemPath>")},
    "Maven, through a parent": {
        "pom.xml": pom("<parent><relativePath>../base</relativePath></parent><!-- <module>../c</module> -->"),
        "../base/pom.xml": pom("<module>../a</module><module>@UP@/b</module>"),
    },
    "Gradle, on one line": {"settings.gradle.kts": 'includeBuild("../a"); includeBuild(\n  "$rootDir/../b"\n)'},
    "Gradle, flat": {"settings.gradle": "includeFlat 'a', 'b'\n// includeBuild '../c'"},
    "Gradle, in a build script": {
        "settings.gradle": "project(':a').projectDir = new File(settingsDir, '../a')",
        "build.gradle": "dependencies { implementation files('../b/file') }\nbuildDir = '../c'",
    },
    "CMake": {"CMakeLists.txt": 'include_directories(../a "${PROJECT_SOURCE_DIR}/../b")\ninstall(DESTINATION ../c)'},
    "CMake, in turn": {
        "CMakeLists.txt": "add_subdirectory(@UP@/a a)",
        "../a/CMakeLists.txt": "FetchContent_Declare(b SOURCE_DIR ${CMAKE_CURRENT_LIST_DIR}/../b)",
    },
    "Make": {"main.c": "", "Makefile": "VPATH = src:../a\nCFLAGS = -isystem $(CURDIR)/../b -I@UP@/c"},
}


@pytest.mark.parametrize("files", SPELLINGS.values(), ids=SPELLINGS)
def test_each_is_reached_from_the_copy_and_binds_the_result(shop, files):
    shop.write_all({name: text.replace("@UP@", str(shop.root.parent)) for name, text in files.items()})
    shop.write_all({f"../{name}/file": "one" for name in "abc"})
    shop.manifest(check("reads", "cat", "../a/file", "../b/file", reuse=True))
    assert statuses(shop.check()["reads"]) == ["READY", "READY"]
    shop.write_all({f"../{name}/file": "two" for name in "abc"})
    assert shop.check()["reads"]["ran_because"] == ["neighbours changed: ../a/file, ../b/file"]
