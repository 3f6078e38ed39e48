import json
import os
import venv

import pytest

from preflight_tui.workspace.environment import scrub
from tests.support.projects import check, contents, shell
from tests.support.reports import log_of


@pytest.mark.parametrize(
    "name",
    [
        "API_KEY",
        "key",
        "SSH_AUTH_SOCK",
        "GH_PAT",
        "MY_PRIVATE_THING",
        "Cookie",
        "GITHUB_TOKEN",
        "ACCESSTOKEN",
        "CLIENTSECRET",
        "APP_SECRETS",
        "PGPASSWORD",
        "DB_PASSWD",
        "GPG_PASSPHRASE",
        "CREDENTIAL",
        "GOOGLE_APPLICATION_CREDENTIALS",
        "MYAPIKEY",
        "MAX_TOKEN_COUNT",
    ],
)
def test_a_secret_name_is_withheld(name):
    environment = scrub({name: "value"})
    assert (environment.values, environment.withheld) == ({}, (name,))


@pytest.mark.parametrize(
    ("name", "value", "is_kept"),
    [
        ("PATH", "/bin", True),
        ("KEYBOARD", "us", True),
        ("GIT_AUTHOR_NAME", "a", True),
        ("TOKENIZERS_PARALLELISM", "false", True),
        ("MAX_TOKEN_COUNT", "4096", True),
        ("PIN_TOKEN", "4096", False),
        ("DATABASE_URL", "postgres://me@db:5432/x", True),
        ("DATABASE_URL", "postgres://me:hunter2@db/x", False),
        ("REDIS_URL", "redis://:hunter2@db", False),
        ("https_proxy", "http://me:hunter2@proxy", True),
    ],
)
def test_what_only_looks_secret_is_kept(name, value, is_kept):
    environment = scrub({name: value})
    assert (name in environment.values) == is_kept
    assert environment.secrets == ({"hunter2"} if name == "https_proxy" else set())


def test_git_configuration_is_kept_whole_or_not_at_all(shop):
    whole = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "a.b", "GIT_CONFIG_VALUE_0": "c"}
    assert scrub(whole).values == whole
    shop.manifest(check("a", "git", "status"))
    outcome = shop.check(env=whole | {"GIT_CONFIG_COUNT": "2"})
    assert (outcome.code, outcome["a"]["withheld"]) == (0, sorted(whole))


def test_a_passed_secret_reaches_the_probe_and_is_never_written(shop):
    secrets = {"GH_TOKEN": "first-s3cret", "NPM_TOKEN": "second-s3cret", "AWS_SECRET": "third-s3cret"}
    script = 'echo "${#GH_TOKEN} $GH_TOKEN $NPM_TOKEN <$AWS_SECRET>"'
    shop.manifest(shell("good", script), shell("bad", f"{script}; false"))
    shop.settings(pass_env=["GH_TOKEN"])
    junit = shop.outside / "junit.xml"
    outcome = shop.check("--junit", junit, env=secrets | {"AUTOCODE_PASS_ENV": "OTHER, NPM_TOKEN"})
    assert log_of(outcome["good"]) == "12 [secret] [secret] <>\n"
    assert outcome["good"]["withheld"] == ["AWS_SECRET"]
    assert "s3cret" not in repr([outcome, contents(shop.outside), shop.run("report")])


def test_a_runner_probe_gets_its_contexts_python_path_and_the_virtual_environment(shop):
    venv.create(shop.root / ".venv", symlinks=True)
    shop.write(".gitignore", ".venv\n")
    shop.write("src/app.py")
    shop.manifest(
        check("a", "{python}", "-c", "import json, os, sys; print(json.dumps([sys.executable, {**os.environ}]))")
    )
    entry = shop.check(env={"PYTHONPATH": "/inherited"})["a"]
    for context in ("workspace", "copy"):
        python, seen = json.loads(log_of(entry, context))
        assert python == f"{seen['PWD']}/.venv/bin/python"
        assert seen["PATH"].startswith(f"{seen['PWD']}/.venv/bin:")
        assert seen["VIRTUAL_ENV"] == f"{seen['PWD']}/.venv"
        assert [seen[name] for name in ("CI", "PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE")] == ["1"] * 3
        path = seen["PYTHONPATH"].split(os.pathsep)
        assert [*path[:2], path[-1]] == [f"{seen['PWD']}/src", seen["PWD"], "/inherited"]


def test_the_python_setting_wins_and_a_wrong_one_is_named(shop):
    shop.manifest(check("a", "{python}", "-V"))
    shop.settings(python="tools/python")
    assert "could not start tools/python" in shop.check()["a"]["reason"]
