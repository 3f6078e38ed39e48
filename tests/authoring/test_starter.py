import json

import pytest

UNITTEST = "import unittest\nimport shop\n\nclass T(unittest.TestCase):\n    def test_it(self):\n        pass\n"
LAYOUTS = {
    "unittest package": {"tests/__init__.py": "", "tests/test_shop.py": UNITTEST},
    "unittest folder": {"test/shop_test.py": UNITTEST},
    "unittest inside the package": {"shop/tests/__init__.py": "", "shop/tests/test_shop.py": UNITTEST},
    "unittest at the root": {"tests.py": UNITTEST},
    "pytest": {"tests/test_shop.py": "import shop\n\ndef test_it():\n    pass\n"},
}


@pytest.mark.slow
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_starter_passes_on_a_healthy_project_and_blocks_on_a_broken_one(project, layout):
    for name, content in {"shop/__init__.py": "", **LAYOUTS[layout]}.items():
        project.write(name, content)
    assert project.run("init").code == 0
    assert not project.state.exists()
    assert project.check("--execution", "runner").statuses["tests-collect"] == "READY"
    project.write("shop/__init__.py", "import no_such_module\n")
    assert project.check("--execution", "runner").statuses["tests-collect"] == "BLOCKED"


@pytest.mark.real_parts
def test_node_packages_must_be_installed(project):
    project.write(".gitignore", "node_modules/\n")
    project.write("package.json", json.dumps({"devDependencies": {"left-out": "1"}}))
    project.write("node_modules/other/package.json", "{}")
    project.run("init")
    assert project.check("--execution", "runner").statuses["node-packages"] == "BLOCKED"
    project.write("node_modules/left-out/package.json", "{}")
    assert project.check("--execution", "runner").statuses["node-packages"] == "READY"


def test_with_codex_installed_the_worker_collects_and_writes(agents):
    for name, content in {"shop/__init__.py": "", **LAYOUTS["pytest"]}.items():
        agents.write(name, content)
    agents.run("init")
    agents.env["LOCAL_API_KEY"] = "made-up-key-0123"
    outcome = agents.check()
    assert outcome.code == 0, outcome
    names = ["worker-tests-collect", "finds-programs", "can-write", "tester-tests-collect", "tester-finds-programs"]
    assert outcome.statuses == dict.fromkeys(names, "READY")
    assert {(worker["sandbox"], worker["probe"]) for worker in outcome.report["workers"]} == {
        ("workspace-write", "rehearsal")
    }
    settings = agents.root / "qualification/preflight.settings.yaml"
    settings.write_text(settings.read_text().replace("workspace-write", "read-only"))
    assert agents.check("--approve", "--only", "can-write").statuses["can-write"] == "BLOCKED"


def test_init_never_overwrites(project):
    settings = project.write("qualification/preflight.settings.yaml", "jobs: 2\n")
    assert "Kept" in project.run("init").out
    manifest = project.write("qualification/preflight.yaml", "mine")
    again = project.run("init")
    assert (again.code, manifest.read_text(), settings.read_text()) == (2, "mine", "jobs: 2\n")
    assert "already exists" in again.err


def test_the_demo_refuses_a_folder_that_has_other_files(project):
    project.write("mine.txt")
    outcome = project.run("demo", project.root)
    assert outcome.code == 2 and "not an empty folder" in outcome.err
    assert not (project.root / "shop").exists()
