"""The line of output that matters, from the real failures of real tools."""

import os
from pathlib import Path

import pytest

from tests.support.projects import JAVA_FOR_SHORT_RUNS, ROOT, Project, real_part, shell

pytestmark = pytest.mark.real_parts

POM = (
    "<project><modelVersion>4.0.0</modelVersion><groupId>test</groupId><artifactId>shop</artifactId><version>1</version>"
    "<properties><maven.compiler.source>8</maven.compiler.source><maven.compiler.target>8</maven.compiler.target>"
    "</properties></project>"
)
MIRROR = (
    "<settings><mirrors><mirror><id>debian</id><mirrorOf>*</mirrorOf><url>file:///usr/share/maven-repo</url></mirror>"
    "</mirrors></settings>"
)
JAVA = {"src/main/java/A.java": "class A {\n  int a = first;\n  int b = second;\n}\n"}
CRATE = {"Cargo.toml": '[package]\nname = "shop"\nversion = "0.1.0"\n'}
GO = {"go.mod": "module shop\ngo 1.18\n"}
CHAINED = "try:\n    {}['port']\nexcept KeyError:\n    raise ValueError('no port\\nSet one.')\n"
UNITTEST = "import unittest\nclass A(unittest.TestCase):\n    def test(self):\n        self.assertEqual(1, 2)\n"
MANY_ERRORS = "".join(f"int a{number} = missing{number};\n" for number in range(900))

# By id: the command, the files of its folder, and how the line starts.
CASES = {
    "python": ("python a.py", {"a.py": CHAINED}, "ValueError: no port"),
    "python-syntax": ("python a.py", {"a.py": "def (:\n"}, "SyntaxError: invalid syntax"),
    "unittest": ("python -m unittest", {"test_a.py": UNITTEST}, "AssertionError: 1 != 2"),
    "collection": (
        f"python {ROOT}/runtime/autocode_preflight_unittest.py --discover .",
        {"test_a.py": "import absent\n"},
        "ModuleNotFoundError: No module named 'absent'",
    ),
    "pytest": ("pytest", {"test_a.py": "def test():\n    assert 1 == 2\n"}, "assert 1 == 2"),
    "pytest-syntax": ("pytest --collect-only", {"test_a.py": "def (:\n"}, "SyntaxError: invalid syntax"),
    "node": ("node a.js", {"a.js": "require('absent')"}, "Error: Cannot find module 'absent'"),
    "node-test": (
        "node --test",
        {"a.test.js": "require('node:test')('adds', () => require('assert').equal(1, 2))"},
        "not ok 1 - adds error: '1 == 2'",
    ),
    "jest": (
        "jest",
        {"package.json": "{}", "a.test.js": "require('absent')"},
        "Test suite failed to run Cannot find module 'absent'",
    ),
    "vitest": (
        "vitest run --globals",
        {"a.test.js": "test('adds', () => expect(1).toBe(2))"},
        "AssertionError: expected 1 to be 2",
    ),
    "npm": ("npm test", {"package.json": "{}"}, 'npm error Missing script: "test"'),
    "tsc": (
        "npm run build",
        {"package.json": '{"scripts": {"build": "tsc --noEmit --pretty a.ts"}}', "a.ts": "first;\nsecond;\n"},
        "a.ts:1:1 - error TS2304: Cannot find name 'first'.",
    ),
    "cargo": (
        "cargo build",
        CRATE | {"src/main.rs": "fn main() { first; second; }"},
        "error[E0425]: cannot find value `first` in this scope --> src/main.rs:1:13",
    ),
    "cargo-test": ("cargo test --lib", CRATE | {"src/lib.rs": '#[test] fn it() { panic!("no") }'}, "thread 'it'"),
    "go": ("go build", GO | {"a.go": "package a\nvar a = first\nvar b = second\n"}, "./a.go:2:9: undefined: first"),
    "go-test": (
        "go test -vet=off",
        GO | {"a_test.go": 'package a\nimport "testing"\nfunc TestIt(t *testing.T) { t.Fatal("no") }\n'},
        "FAIL: TestIt a_test.go:3: no",
    ),
    "c": ("make a.o", {"a.c": MANY_ERRORS}, "a.c:1:10: error: "),
    "linker": ("cc a.c", {"a.c": "int f(); int main() { return f(); }"}, "undefined reference to `f'"),
    "maven": (
        "mvn -B -s mirror.xml compile",
        JAVA | {"pom.xml": POM, "mirror.xml": MIRROR},
        "maven/src/main/java/A.java:[2,11] cannot find symbol",
    ),
    "gradle": (
        "gradle --offline --no-daemon classes",
        JAVA | {"build.gradle": "apply plugin: 'java'", "settings.gradle": ""},
        "gradle/src/main/java/A.java:2: error: cannot find symbol",
    ),
    "any-error": ("echo start; cat absent; echo done; exit 1", {}, "cat: absent: No such file"),
    "any-output": ("echo start; echo 3 left; echo; exit 1", {}, "3 left"),
}


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    folder = tmp_path_factory.mktemp("key-line")
    with Project.new_repository(folder) as project:
        project.env |= {
            "PATH": f"{real_part('node_modules/.bin')}:{project.env['PATH']}",
            "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup")),
            "JAVA_TOOL_OPTIONS": f"-Duser.home={project.home} {JAVA_FOR_SHORT_RUNS}",
        }
        project.write(".gitignore", "/*/\n")
        for name, (_, files, _) in CASES.items():
            (project.root / name).mkdir()
            for path, content in files.items():
                project.write(f"{name}/{path}", content)
        checks = [shell(name, f"cd {name}; {case[0]}", copy=False, timeout_seconds=240) for name, case in CASES.items()]
        project.manifest(*checks, shell("silent", "exit 1"), shell("passes", "echo 'error: none'"))
        yield project.check()


def test_each_tools_failure(outcome):
    expected = {name: case[2] for name, case in CASES.items()}
    assert {name: outcome[name]["key_line"][: len(start)] for name, start in expected.items()} == expected


def test_there_is_none_without_a_failure_or_without_output(outcome):
    assert (outcome["silent"]["key_line"], outcome["passes"]["key_line"]) == (None, None)
