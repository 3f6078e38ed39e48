"""An editable install must not supply what the copy lacks."""

import sys
import venv

import pytest

from tests.support.projects import check
from tests.support.reports import log_of, statuses

# The way setuptools does it: a .pth file that appends a finder with a map of absolute paths.
FINDER = """
import sys
from importlib.machinery import PathFinder
from importlib.util import spec_from_file_location
from pathlib import Path

MAPPING = {mapping!r}

class _EditableFinder:
    @classmethod
    def find_spec(cls, fullname, path=None, target=None):
        if fullname in MAPPING:
            for candidate in (Path(MAPPING[fullname], "__init__.py"), Path(MAPPING[fullname] + ".py")):
                if candidate.exists():
                    return spec_from_file_location(fullname, candidate)
        parent = fullname.rpartition(".")[0]
        if parent in MAPPING:
            return PathFinder.find_spec(fullname, path=[MAPPING[parent]])

def install():
    sys.meta_path.append(_EditableFinder)
"""


def install(shop, folder, style):
    venv.create(shop.root / ".venv", symlinks=True)
    site = f".venv/lib/python{sys.version_info.major}.{sys.version_info.minor}/site-packages"
    if style == "pth":
        shop.write(f"{site}/cart.pth", f"{shop.root / folder}\n")
    else:
        mapping = {name: str(shop.root / folder / name) for name in ("cart", "generated")}
        shop.write(f"{site}/__editable___cart_finder.py", FINDER.format(mapping=mapping))
        shop.write(f"{site}/__editable__.cart.pth", "import __editable___cart_finder as f; f.install()\n")
    shop.write(f"{site}/dependency.py")
    shop.write(".gitignore", ".venv\ngenerated.py\n")
    for name in ("cart/__init__.py", "cart/generated.py", "generated.py"):
        shop.write(f"{folder}/{name}")
    shop.manifest(
        check("tracked", "{python}", "-c", "import cart, dependency; print(cart.__file__)"),
        check("inner", "{python}", "-c", "import cart.generated"),
        check("outer", "sh", "-c", "cd / && python -c 'import generated'"),
    )


def assert_only_source_imports(outcome):
    assert outcome["tracked"]["status"] == "READY"
    assert "/.preflight/" in log_of(outcome["tracked"], "copy")
    for name in ("inner", "outer"):
        assert statuses(outcome[name]) == ["READY", "BLOCKED"]
        assert "ModuleNotFoundError" in log_of(outcome[name], "copy")


@pytest.mark.parametrize("style", ["pth", "finder"])
@pytest.mark.parametrize("folder", ["src", "lib/python"])
def test_an_ignored_module_is_missing_from_the_copy(shop, folder, style):
    install(shop, folder, style)
    assert_only_source_imports(shop.check())


@pytest.mark.parametrize("style", ["pth", "finder"])
def test_the_main_checkouts_install_does_not_answer_for_a_worktrees_copy(shop, style):
    install(shop, "lib", style)
    shop.commit()
    # Without PYTHONPATH, the worktree would be blocked before any probe.
    entry = shop.worktree("tree").check(env={"PYTHONPATH": "lib"})["outer"]
    assert statuses(entry) == ["READY", "BLOCKED"]
    assert "ModuleNotFoundError" in log_of(entry, "copy")


def test_an_inherited_pythonpath_does_not_answer_for_the_copy(shop):
    shop.write(".gitignore", "local/\n")
    shop.write("local/secret_sauce.py")
    shop.manifest(check("a", "{python}", "-c", "import secret_sauce"))
    assert statuses(shop.check(env={"PYTHONPATH": str(shop.root / "local")})["a"]) == ["READY", "BLOCKED"]


@pytest.mark.parametrize("place", ["sitecustomize.py", "src/sitecustomize.py"])
def test_the_projects_own_sitecustomize_runs_and_does_not_displace_the_guard(shop, place):
    install(shop, "lib", "pth")
    shop.write(place, "print('customised')\n")
    outcome = shop.check()
    assert_only_source_imports(outcome)
    assert log_of(outcome["tracked"], "copy").count("customised") == 1
