"""What `init` makes of a package.json."""

import json
import shlex

import pytest

from preflight_tui.toolchains.node.detecting import detect

NPX = "npx --offline --no-install"


def starter_for(project, files):
    for name, content in files.items():
        project.write(name, content if isinstance(content, str) else json.dumps(content))
    (starter,) = detect(project.root, list(files))
    return starter


def commands(starter):
    words = (check.argv for check in starter.checks[1:])
    return [argv[2] if argv[0] == "sh" else shlex.join(argv) for argv in words]


@pytest.mark.parametrize(
    ("scripts", "command"),
    [
        ({"test": "eslint . && nyc --reporter=lcov mocha -R dot"}, f"{NPX} mocha --dry-run --exit -R dot"),
        ({"test": "cross-env TZ=UTC jest --watchAll"}, f"TZ=UTC {NPX} jest -t '(?!)' --coverage=false"),
        ({"test:e2e": "playwright test"}, f"{NPX} playwright test --list"),
        ({"test": "node --test test/*.js"}, "node --test-name-pattern='(?!)' --test test/*.js"),
        ({"test": "npm run tests-only", "tests-only": "nyc tape 'test/*.js'"}, f"{NPX} tape 'test/*.js'"),
        ({"test": "react-scripts test"}, "CI=true npm test"),
        ({"test": 'echo "Error: no test specified" && exit 1'}, None),
    ],
)
def test_the_test_command_follows_the_script(project, scripts, command):
    starter = starter_for(project, {"package.json": {"scripts": scripts}, "test/cart.js": ""})
    assert commands(starter) == ([command] if command else [])


def test_a_workspace_is_covered_package_by_package(project):
    files = {"package.json": {"workspaces": ["./{apps,libs}/*", "!libs/old"], "scripts": {"test": "turbo test"}}}
    for folder in ("apps/my shop", "libs/cart", "libs/old"):
        files |= {f"{folder}/package.json": {"scripts": {"test": "mocha"}}, f"{folder}/test/a.js": ""}
    starter = starter_for(project, files)
    (command,) = commands(starter)
    assert command.startswith("for package in 'apps/my shop' libs/cart; do")
    assert starter.setup[0].paths == ["/package.json", "apps/*/package.json", "libs/*/package.json"]


def test_it_says_when_git_would_take_the_packages_for_source(project):
    files = {"package.json": '\ufeff{\r\n"dependencies": {"prices": "1"}}'}
    assert "Add `node_modules/` to .gitignore" in " ".join(starter_for(project, files).notes)
    assert ".gitignore" not in " ".join(starter_for(project, files | {".gitignore": "node_modules/\n"}).notes)


@pytest.mark.real_parts
def test_a_broken_package_json_is_named(project):
    project.write("package.json", '{"dependencies": {},}')
    assert project.run("init").code == 0
    assert "package.json can't be read" in project.run("check").out
