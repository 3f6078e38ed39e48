"""What a probe may do, against what Codex itself says that the launch would be allowed."""

import re
import shlex
import subprocess
import sys

import pytest

from preflight_tui.agents.base import Job
from preflight_tui.common.blockers import BlockedError
from tests.support.workers import NETWORK, helper, supervising

READ = 'sandbox_mode = "read-only"\n'
WRITE = 'sandbox_mode = "workspace-write"\n'
READ_PROFILE = 'default_permissions = ":read-only"\n'
WRITE_PROFILE = 'default_permissions = ":workspace"\n'
TRUSTED = '[projects."TOP"]\ntrust_level = "trusted"\n'
UNTRUSTED = '[projects."TOP"]\ntrust_level = "untrusted"\n'
APP_TRUSTED = '[projects."TOP/app"]\ntrust_level = "trusted"\n'
WIDER = '[sandbox_workspace_write]\nnetwork_access = true\nwritable_roots = ["OUTSIDE/a"]\n'
CUSTOM = '[permissions.mine.filesystem]\n":root" = "read"\n"OUTSIDE/a" = "write"\n'

ABILITIES = """
import os, socket, sys
found = [os.path.basename(folder) for folder in sys.argv[1:] if os.access(folder, os.W_OK)]
try:
    socket.socket().bind(("127.0.0.1", 0))
    found.append("network")
except OSError:
    pass
print(*found)
"""


def case(name, expected, flags="", user="", profile="", local=""):
    return pytest.param(expected.split(), flags, user, profile, local, id=name)


def configure(agents, user="", profile="", local=""):
    def filled(text):
        return text.replace("TOP", str(agents.root)).replace("OUTSIDE", str(agents.outside))

    agents.codex_config(filled(user))
    (agents.codex_home / "night.config.toml").write_text(filled(profile))
    agents.write(".codex/config.toml", filled(local))
    return filled


@pytest.mark.parametrize(
    ("expected", "flags", "user", "profile", "local"),
    [
        case("stock", ""),
        case("flag", "app", "-s workspace-write"),
        case("flag over override", "", "--sandbox=read-only -c sandbox_mode=workspace-write"),
        case("override over user", "", "-c 'sandbox_mode=\"read-only\"'", WRITE),
        case("network", "app network", f"-s workspace-write {NETWORK}"),
        case("network needs write", "", NETWORK),
        case("no sandbox", "app a b network", "--yolo"),
        case("approve for me", "app", "--approve-for-me"),
        case("user", "app a network", user=WRITE + WIDER),
        case("trust alone", "app", user=TRUSTED),
        case("distrust alone", "app", user=UNTRUSTED),
        case("profile over user", "", "-p night", WRITE, READ),
        case("profile widens", "app a network", "--profile night", READ, WRITE + WIDER),
        case("profile not chosen", "", "", READ, WRITE),
        case("project over profile", "", "-p night", TRUSTED, WRITE, READ),
        case("trusted project", "app a network", user=READ + TRUSTED, local=WRITE + WIDER),
        case("unknown project", "", local=WRITE),
        case("untrusted project", "", user=READ + UNTRUSTED, local=WRITE),
        case("trust does not reach upward", "", user=READ + APP_TRUSTED, local=WRITE),
        case("no root markers", "", user="project_root_markers = []\n" + READ + TRUSTED, local=WRITE),
        case("added folder", "app a b network", "-s workspace-write --add-dir OUTSIDE/b", WIDER),
        case("relative added folder", "app b", "--add-dir ../../outside/b", WRITE),
        case("added folder needs write", "", "--add-dir OUTSIDE/b"),
        case(
            "added folder beside a relative root",
            "app a b",
            "--add-dir OUTSIDE/b",
            WRITE + '[sandbox_workspace_write]\nwritable_roots = ["../../a"]\n',
        ),
        case("permissions over mode", "", user=READ_PROFILE + WRITE),
        case("permissions ignore the table", "app", user=WRITE_PROFILE + WIDER),
        case("flag over permissions", "", "-s read-only", WRITE_PROFILE),
        case("flag over overridden permissions", "", "-s read-only -c default_permissions=:workspace"),
        case("project mode over permissions", "", user=WRITE_PROFILE + TRUSTED, local=READ),
        case("custom permissions", "a", user='default_permissions = "mine"\n' + CUSTOM),
    ],
)
def test_a_probe_may_do_what_the_launch_may(agents, expected, flags, user, profile, local):
    folders = [agents.root / "app", agents.outside / "a", agents.outside / "b"]
    for folder in folders:
        folder.mkdir()
    flags = configure(agents, user, profile, local)(flags)

    command = ["codex", *shlex.split(flags), "debug", "prompt-input"]
    told = subprocess.check_output(command, cwd=folders[0], env=agents.env, stdin=subprocess.DEVNULL, text=True)
    writable = re.findall(r'access=\\"write\\"><path>([^<]*)', told)
    is_free = "`sandbox_mode` is `danger-full-access`" in told
    launch = [folder.name for folder in folders if is_free or str(folder) in writable]
    assert launch + ["network"] * ("Network access is enabled" in told) == expected

    codex, output = helper(agents, f"codex exec {flags}", folders[0]), bytearray()
    with supervising(agents) as supervisor:
        job = Job([sys.executable, "-I", "-c", ABILITIES, *map(str, folders)], folders[0], 60)
        assert codex.probe(job, supervisor, output.extend).code == 0
    assert output.decode().split() == expected
    assert codex.facts.has_os_sandbox is not is_free
    assert is_free or codex.facts.has_network is ("network" in expected)


@pytest.mark.parametrize(
    ("flags", "user", "reason", "recovery"),
    [
        ("", CUSTOM, "selects none", "default_permissions"),
        ("--add-dir ..", WRITE_PROFILE, "--add-dir", "--sandbox workspace-write"),
        ("resume --last", WRITE, "resumed", "sandbox_mode"),
        ("-s nonsense", "", "did not start: .*nonsense", "codex sandbox"),
        ("", "sandbox_mode = [", "config.toml can't be read", "Mend"),
    ],
)
def test_a_policy_that_cannot_be_reproduced_blocks(agents, flags, user, reason, recovery):
    configure(agents, user)
    with supervising(agents) as supervisor, pytest.raises(BlockedError, match=reason) as caught:
        helper(agents, f"codex exec {flags}").probe(Job(["true"], agents.root, 60), supervisor, len)
    assert recovery in caught.value.blocker.recovery


def test_a_resumed_thread_with_a_named_sandbox_is_probed(agents):
    codex = helper(agents, "codex exec resume --last -c sandbox_mode=read-only")
    with supervising(agents) as supervisor:
        assert codex.probe(Job(["test", "-w", "."], agents.root, 60), supervisor, len).code == 1


def test_a_worktree_has_its_main_checkouts_trust(agents):
    configure(agents, READ + TRUSTED, local=WRITE)
    agents.commit()
    agents.git("worktree", "add", "-q", tree := agents.outside / "tree")
    told = subprocess.check_output(["codex", "debug", "prompt-input"], cwd=tree, env=agents.env, text=True)
    assert "`sandbox_mode` is `workspace-write`" in told
    assert helper(agents, "codex exec", tree).facts.sandbox == "workspace-write"
