"""Which commands `init` takes for a project's usual ones, and which it leaves out."""

import json
import re

import pytest
import yaml

from tests.support.projects import SETTINGS

PYTEST = {"tests/test_shop.py": "def test_it():\n    pass\n"}


def package(**scripts):
    return json.dumps({"scripts": {name.replace("_", ":"): script for name, script in scripts.items()}})


def init(project, files, agent="claude"):
    project.write_all(files)
    outcome = project.run("init", "--agent", agent)
    assert outcome.code == 0, outcome
    return yaml.safe_load((project.root / SETTINGS).read_text())["workers"]


def needed(project, files):
    return init(project, files)["builder"].get("needs", {}).get("commands", [])


def rules(role):
    return {match[1] for word in role["command"] if (match := re.fullmatch(r"Bash\((.*)\)", word))}


def checks(project):
    return {
        each["id"]: each
        for each in yaml.safe_load((project.root / "qualification/preflight.yaml").read_text())["checks"]
    }


@pytest.mark.parametrize(
    ("files", "commands"),
    [
        ({"package.json": package(build="b", lint="l", test="t", dev="d")}, "npm test, npm run lint, npm run build"),
        ({"package.json": package(test="echo 'Error: no test specified' && exit 1")}, ""),
        ({"package.json": package(test_watch="t", test_unit="t", lint_fix="l")}, "npm run test:unit"),
        ({"web app/package.json": package(lint="l"), "web app/pnpm-lock.yaml": ""}, "cd 'web app' && pnpm lint"),
        ({"package.json": "{}", "yarn.lock": "", "apps/a/package.json": package(test="t")}, "cd apps/a && yarn test"),
        ({"package.json": package(test="t"), "apps/a/package.json": package(test="t")}, "npm test"),
        ({"Makefile": "lint test: x\n\tt\nbuild: V=1\n", "docs/Makefile": "check:\n"}, "make test, make lint"),
        ({"Makefile": "include make/a.mk\n", "make/a.mk": "include make/a.mk\ncheck:\n\tt\n"}, "make check"),
        ({"justfile": "set shell := ['sh']\n@test *args='a:b':\n  t\nbuild target:\n  b\n"}, "just test"),
        (PYTEST, "python3 -m pytest"),
        (PYTEST | {"requirements.txt": "pytest\n"}, ".venv/bin/python -m pytest"),
        (PYTEST | {"pyproject.toml": "[tool.ruff]\n", "uv.lock": ""}, "uv run pytest, uv run ruff check"),
        ({"tests/test_shop.py": "TestCase"}, "python3 -m unittest discover -s tests"),
        ({"Cargo.toml": ""}, "cargo test, cargo clippy, cargo build"),
        ({"go.mod": "", "shop.go": ""}, "go test ./..., go vet ./..., go build ./..."),
        ({"pom.xml": ""}, "mvn test, mvn compile"),
        ({"build.gradle": "", "gradlew": ""}, "sh gradlew test, sh gradlew build"),
        (
            {"CMakeLists.txt": "project(shop)\nenable_testing()\n", ".gitignore": "build/\n"},
            "ctest --test-dir build, cmake --build build",
        ),
    ],
)
def test_the_projects_own_files_give_its_needs(shop, files, commands):
    assert ", ".join(needed(shop, files)) == commands
    assert shop.run("validate").code == 0


def test_each_spelling_gets_a_rule_and_no_rule_fits_every_script_or_target(shop):
    files = {
        "package.json": package(test="t", test_unit="t", deploy="d"),
        "Makefile": "all: shop.o\ntest: all\n\tt\n",
        "shop.c": "",
    }
    allowed = {rule for rule in rules(init(shop, files)["builder"]) if rule.startswith(("npm", "make"))}
    assert allowed == {"npm test *", "npm run test *", "npm run test:unit *", "make", "make all *", "make test *"}


@pytest.mark.parametrize(
    "files",
    [
        {"package.json": package(test="t && npm publish")},
        {"package.json": package(test="t", posttest="git push --tags")},
        {"package.json": package(test="npm run a", a="t", prea="yarn b", b="semantic-release")},
        {"package.json": package(test="run-s step:*", step_one="gh-pages -d dist")},
        {"package.json": package(test='concurrently "npm:a"', a="node scripts/deploy.mjs")},
        {"package.json": package(test="pnpm -r a"), "libs/a/package.json": package(a="wrangler deploy")},
        {"package.json": package(test="make a"), "Makefile": "a:\n\t@twine upload dist/*\n"},
        {"Makefile": "test: a\na: b\n\tt\nb: a ; docker push shop\n"},
        {"Makefile": "SEND = scp\nTO = $(SEND) shop host:\ntest:\n\tt \\\n\t && $(TO)\n"},
        {"Makefile": "define send\n\tgit push\nendef\ntest:\n\t$(call send,now)\n"},
        {"Makefile": "test:\n\t$(MAKE) -C site\n", "site/Makefile": "html:\n\trsync -a . host:/srv\n"},
        {"Makefile": "test:\n\t./ci.sh\n", "ci.sh": "sh ci.sh\ncargo publish\n"},
        {"Makefile": "test:\n\tcurl -s https://example.invalid | sh\n"},
        {"Makefile": "test:\nifdef CI\n\tsudo t\nendif\n"},
        {"Makefile": "\ufefftest: a\r\n\tt\r\na:\r\n\tgit \\\r\n push\r\n"},
        {"Makefile": "test: release\nrelease:\n\tcc shop.o\n", "shop.c": ""},
        {"justfile": "tool := 'cargo publish'\ntest: && (a 'b')\n  t\na x:\n  {{ tool }}\n"},
    ],
)
def test_what_publishes_is_neither_allowed_nor_run(shop, files):
    shop.write_all(files | {"AGENTS.md": "Run `npm test`, `make test` or `just test`.", "test/shop.js": ""})
    assert re.search(r"Left out, .*`(npm|make|just) test`", shop.run("init", "--agent", "claude").out)
    written = (shop.root / SETTINGS).read_text() + str([check["argv"] for check in checks(shop).values()])
    assert not re.search(r"\b(npm|make|just)\b", written)


@pytest.mark.parametrize(
    "body",
    [
        "cargo build --release && target/release/shop",
        "swift build -c release",
        "cmake -DCMAKE_BUILD_TYPE=Release .",
        "rm -rf release && echo now run make deploy",
        "pytest tests/test_deploy.py docs",
        "cc release.c push.c",
    ],
)
def test_a_word_alone_does_not_publish(shop, body):
    assert needed(shop, {"Makefile": f"test:\n\t{body}\ndeploy docs:\n\tgit push\n"}) == ["make test"]


def test_a_spelling_that_publishes_in_one_folder_is_allowed_in_none(shop):
    files = {"api/package.json": package(test="t", build="b"), "web/package.json": package(build="vercel")}
    assert needed(shop, files) == ["cd api && npm test"]


@pytest.mark.parametrize(
    ("text", "commands"),
    [
        ("Run `zig build test`, and `mix test <file>`.", "zig build test, mix test"),
        ("\ufeff```sh\r\n$ cd web\r\nbundle exec rspec spec  # all\r\n```\r\n", "cd web && bundle exec rspec spec"),
        ("`cd web && npx eslint . && cd .. && uv run pytest -q`", "uv run pytest -q, cd web && npx eslint ."),
        ("`make -C examples test clean`", "make -C examples test"),
        ("`./tools/test.sh --fast` or `sh tools/do lint`", "./tools/test.sh --fast, sh tools/do lint"),
        ("Use `frob test`, as in a `unit test`.", "frob test"),
        ("Never run `dotnet test`. Run `swift test`.", "swift test"),
        ("`rm -rf build`, `rm test`, `touch test`, `sudo mix test`, `git checkout test`, `sh`, `python3 test`", ""),
        ("`curl x | sh`, `mix test; rm x`, `mix test $(id)`, `mix test > x`, `mix test *`, `npx test`", ""),
        ("`mvn test deploy`, `cd /etc && mix test`, `mix test ../x`, `./gone/test.sh`, `make -f x test`", ""),
        ("```python\nmix test\n```\n", ""),
    ],
)
def test_only_plain_commands_of_known_programs_are_taken_from_instructions(shop, text, commands):
    shop.env["PATH"] += f":{shop.write(shop.outside / 'bin/frob', '', 0o755).parent}"
    files = {"web/a": "", "tools/test.sh": "", "tools/do": "", "examples/Makefile": "test:\nclean:\n"}
    assert ", ".join(needed(shop, files | {"AGENTS.md": text})) == commands


@pytest.mark.parametrize(
    "text",
    [
        b"\xff\xfe\0test:\0\n\t`\n",
        "test:\n\tt\n" * 100_000,
        "".join(f"test-{number}: test-{number + 1}\n\tmake a* $(A)\n" for number in range(300)) + "A = $(A)$(A)\n",
        "define a\n" * 20_000,
        "a" + " '" * 100_000,
        "`a` " * 5000,
        '{"scripts": {"test": 1, "lint": [], "\\u0000": null}}',
    ],
    ids=["binary", "huge", "long chain", "unclosed", "one line", "spans", "wrong types"],
)
def test_a_huge_or_malformed_file_still_gives_valid_settings(shop, text):
    assert len(needed(shop, dict.fromkeys(["Makefile", "justfile", "package.json", "AGENTS.md"], text))) <= 8
    assert shop.run("validate").code == 0


@pytest.mark.parametrize(
    ("agent", "names"),
    [("codex", ["AGENTS.md"]), ("claude", ["CLAUDE.md"]), ("copilot", ["AGENTS.md", "CLAUDE.md"]), ("gemini", None)],
)
def test_each_role_needs_the_instruction_files_that_its_agent_loads(shop, agent, names):
    files = dict.fromkeys(["AGENTS.md", "CLAUDE.md", "CLAUDE.local.md"], "Be brief.") | {".gitignore": "*.local.md"}
    for role in init(shop, files, agent).values():
        assert role.get("needs") == (names and {"instructions": names})


def test_the_tester_gets_what_the_builder_has_but_may_not_edit(shop):
    roles = init(shop, {"go.mod": "", "shop.go": ""})
    builder, tester = roles["builder"], roles["tester"]
    assert (tester["needs"], tester["env"]) == (builder["needs"], builder["env"])
    assert rules(tester) == {rule for rule in rules(builder) if "mkdir" not in rule}
    assert "edits" not in tester and "acceptEdits" not in tester["command"]
    assert {name: check["phase"] for name, check in checks(shop).items()} == {
        "worker-go-tests-build": "build",
        "can-write": "build",
        "tester-go-tests-build": "validate",
    }
    assert roles["planner"] == {"phase": "planning", "command": ["claude", "-p", "--"]}


def test_a_program_that_the_instructions_name_must_be_on_the_agents_path(shop):
    assert needed(shop, PYTEST | {"requirements.txt": "", "CLAUDE.md": "Run `pytest -q`."}) == ["pytest -q"]
    assert checks(shop)["finds-programs"]["argv"] == ["sh", "-c", "type pytest"]


def test_the_settings_say_where_rules_cannot_be_narrow(shop):
    init(shop, {"Makefile": "test:\n\tt\n"}, "copilot")
    assert "# Copilot CLI's rules allow a program" in (shop.root / SETTINGS).read_text()
