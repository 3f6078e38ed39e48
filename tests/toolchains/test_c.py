import pytest

from tests.support.reports import hint

SOURCES = {
    "shop.c": "int open_shop(void) { return 0; }\n",
    "tests/it.c": '#include "coin.h"\nint open_shop(void);\nint main(void) { return open_shop() + 1; }\n',
    "../coin/coin.h": "",
}
MAKE = {
    ".gitignore": "*.o\ntests/it\n",
    "Makefile": "CFLAGS = -I../coin\nPROGRAMS = tests/it\nall: shop.o\ntests/it: tests/it.c shop.o\n"
    "tests: $(PROGRAMS)\ntest: tests\n\ttests/it\n",
}
CMAKE = {
    "CMakeLists.txt": "cmake_minimum_required(VERSION 3.13)\nproject(shop C)\nadd_executable(it tests/it.c shop.c)\n"
    "target_include_directories(it PRIVATE ${CMAKE_CURRENT_SOURCE_DIR}/../coin)\n"
}


@pytest.mark.parametrize(
    ("files", "name"), [(MAKE, "worker-make-tests-build"), (CMAKE, "worker-cmake-builds")], ids=["make", "cmake"]
)
def test_init_builds_the_tests_and_blocks_on_what_does_not_compile(agents, files, name):
    agents.write_all(SOURCES | files)
    agents.settle_in()
    assert ".gitignore" not in agents.run("init").out
    outcome = agents.check("--phase", "build")
    assert outcome.code == 0 and outcome.statuses[name] == "READY", outcome

    (agents.root.parent / "coin/coin.h").unlink()
    assert "header coin.h" in hint(agents.check("--only", name), name)
    agents.write("tests/it.c", "int main(void) { return missing; }\n")
    outcome = agents.check("--only", name)
    assert outcome[name]["status"] == "BLOCKED" and "tests/it.c" in outcome.out


@pytest.mark.real_parts
def test_a_missing_cmake_package_is_named(shop):
    shop.write("native/CMakeLists.txt", "project(shop NONE)\nfind_package(Coin REQUIRED)\n")
    shop.run("init")
    assert "package Coin" in hint(shop.check(), "native-cmake-builds")


def test_a_makefile_of_chores_is_not_taken_for_a_build(shop):
    shop.write_all({"Makefile": "deploy:\n\t./deploy\n", "speedups/fast.c": ""})
    assert "No check builds or tests" in shop.run("init").out
