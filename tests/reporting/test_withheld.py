"""Failures that come from a withheld variable, and whose output does not name it."""

import shlex
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.projects import check, shell, wait_for

# PostgreSQL refuses to run as root, which the tests' own namespace makes everyone.
NOT_AS_ROOT = ["unshare", "--map-user=1000", "--map-group=1000"]


@contextmanager
def serving(argv, is_ready):
    with subprocess.Popen(argv, stdout=subprocess.DEVNULL) as server:
        try:
            wait_for(is_ready)
            yield
        finally:
            server.terminate()


def assert_blocked_until_passed(project, name, error):
    outcome = project.check()
    entry = outcome.report["checks"][0]
    assert error in entry["key_line"] and name not in Path(entry["probes"][0]["log"]).read_text(), outcome
    assert f"withheld {name}." in entry["hints"][0] and "`pass_env`" in entry["hints"][0]
    project.settings(pass_env=[name])
    assert project.check("--approve").code == 0


@pytest.mark.real_parts
def test_a_database_password(project):
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    project.env["PGPASSWORD"] = "made-up-4f9a"
    password = project.write(project.outside / "password", project.env["PGPASSWORD"])
    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short
        options = ["-D", folder, "-U", "shop", "-A", "scram-sha-256", "--pwfile", password, "--no-sync"]
        subprocess.run([*NOT_AS_ROOT, programs / "initdb", *options], check=True, capture_output=True)
        server = [*NOT_AS_ROOT, programs / "postgres", "-D", folder, "-k", folder, "-h", ""]
        with serving(server, lambda: subprocess.call([programs / "pg_isready", "-qh", folder]) == 0):
            project.manifest(check("db", f"{programs}/psql", "-h", folder, "-U", "shop", "-c", "select 1", "postgres"))
            assert_blocked_until_passed(project, "PGPASSWORD", "no password supplied")


@pytest.mark.real_parts
def test_the_agent_that_signs_commits(project):
    key = project.outside / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    public = key.with_suffix(".pub").read_text().strip()
    settings = ["gpg.format=ssh", f"user.signingkey={public}", "user.name=test", "user.email=test@example.invalid"]
    git = shlex.join(["git", *(word for setting in settings for word in ("-c", setting))])
    project.manifest(shell("sign", f"{git} commit-tree -S -m signed 'HEAD^{{tree}}'"))
    project.commit()
    with tempfile.TemporaryDirectory() as folder:
        address = project.env["SSH_AUTH_SOCK"] = f"{folder}/agent"
        with serving(["ssh-agent", "-D", "-a", address], Path(address).exists):
            subprocess.run(["ssh-add", "-q", key], env=project.env, check=True)
            key.unlink()
            assert_blocked_until_passed(project, "SSH_AUTH_SOCK", "error: ")


def test_any_blocked_check_lists_them_but_blames_none(project):
    project.manifest(shell("a", "echo 'password = load()'; echo 'error: 1 is not 2'; exit 1"), shell("b", "true"))
    outcome = project.run("check", env={"SHOP_TOKEN": "4f9a1c", "GIT_PREFIX": "src/"})
    assert outcome.out.count("Withheld  SHOP_TOKEN (`pass_env`") == 1
    assert "Likely" not in outcome.out and "4f9a1c" not in outcome.out
