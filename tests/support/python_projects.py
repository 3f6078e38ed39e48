"""Small projects for the real pip, uv and Poetry, which install from wheels that are built here."""

import re
import shutil
import sys
import zipfile
from importlib.metadata import distribution, distributions
from pathlib import Path

from tests.support.projects import real_part

TEST = "import shop\n\ndef test_it():\n    pass\n"
_PYTEST = ("pytest", "iniconfig", "packaging", "pluggy", "pygments")
_UV_BUILD = 'requires = ["uv_build"]\nbuild-backend = "uv_build"'
_POETRY_CORE = 'requires = ["poetry-core"]\nbuild-backend = "poetry.core.masonry.api"'


def build_wheels(folder):
    """Pack installed distributions up again, and make an empty package called `prices`."""
    backend = distributions(name="poetry_core", path=[str(*real_part(".venv/tools").glob("lib/*/site-packages"))])
    for installed in (*map(distribution, _PYTEST), *backend):
        paths = [path for path in installed.files if path.parts[0] != ".." and path.suffix != ".pyc"]
        files = {str(path): path.read_binary() for path in paths if path.name not in ("RECORD", "INSTALLER")}
        name = installed.name.lower().replace("-", "_")
        metadata = f"{name}-{installed.version}.dist-info/METADATA"
        # A lock file covers every platform, so it would need what only the others do.
        files[metadata] = re.sub(rb"(?m)^Requires-Dist:.*;.*\n", b"", files[metadata])
        _write_wheel(folder, name, installed.version, files)
    files = {
        "prices.py": "",
        "prices-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: prices\nVersion: 1\n",
        "prices-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    _write_wheel(folder, "prices", "1", files)


def _write_wheel(folder, name, version, files):
    record = f"{name}-{version}.dist-info/RECORD"
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        for path, content in (files | {record: "".join(f"{path},,\n" for path in (*files, record))}).items():
            wheel.writestr(path, content)


def equip(project, wheels):
    """Leave no pytest on PATH, so that only the project's own can answer."""
    programs = project.outside / "programs"
    programs.mkdir()
    tools = real_part(".venv/tools/bin")
    for name, target in {"uv": tools / "uv", "poetry": tools / "poetry", "python3": Path(sys.executable)}.items():
        (programs / name).symlink_to(target.resolve())
    (programs / "python").symlink_to("python3")
    others = [entry for entry in project.env["PATH"].split(":") if not Path(entry, "pytest").exists()]
    project.env |= {
        "PATH": ":".join([str(programs), *others]),
        "PYTHON_KEYRING_BACKEND": "keyring.backends.null.Keyring",
    }
    project.env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(wheels)}
    project.env |= {"UV_OFFLINE": "1", "UV_FIND_LINKS": str(wheels), "UV_NO_INDEX": "1"}


def pyproject(tool, name, dependencies, rest=""):
    return (
        f'[project]\nname = "{name}"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = {dependencies!r}\n'
        f"{rest}\n[build-system]\n{_UV_BUILD if tool == 'uv' else _POETRY_CORE}\n"
    )


def write_project(project, tool, wheels, folder="."):
    """A locked `src/` project with one dependency, and nothing installed."""
    needs, for_tests = ["prices"], ["pytest"]
    if tool == "poetry":  # it has no way to search a folder
        needs, for_tests = (
            [f"{name} @ {next(wheels.glob(f'{name}-*')).as_uri()}" for name in names] for names in (needs, _PYTEST)
        )
    rest = f'scripts.shop = "shop:main"\noptional-dependencies.test = {for_tests!r}\n'
    project.write(f"{folder}/pyproject.toml", pyproject(tool, "shop", needs, rest))
    main = "import sys\nimport prices\n\ndef main():\n    print(sys.prefix, __file__)\n"
    project.write(f"{folder}/src/shop/__init__.py", main)
    project.write(f"{folder}/tests/test_shop.py", TEST)
    if tool != "pip":
        project.output("env", "POETRY_VIRTUALENVS_CREATE=false", tool, "lock", cwd=project.root / folder)


def write_pip_project(project, test=TEST):
    """Its environment has pip and pytest already, as copies of ours. The `setup` step installs the one dependency."""
    wheels = project.outside / "wheels"
    wheels.mkdir()
    build_wheels(wheels)
    equip(project, wheels)
    for name, text in {"requirements.txt": "prices\n", "shop/__init__.py": "", "tests/test_shop.py": test}.items():
        project.write(name, text)
    project.output("python3", "-m", "venv", "--without-pip", ".venv")
    project.write(".venv/.gitignore", "*\n")
    (packages,) = project.root.glob(".venv/lib/*/site-packages")
    setuptools = distributions(name="setuptools")  # it comes with pip before Python 3.12
    for installed in (*map(distribution, ("pip", *_PYTEST)), *setuptools):
        for name in {path.parts[0] for path in installed.files} - {"..", "__pycache__"}:
            source = installed.locate_file(name)
            if not (packages / name).exists():
                (shutil.copytree if source.is_dir() else shutil.copy2)(source, packages / name)
