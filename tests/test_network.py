"""The tests, and so the agents that they start, have no network but their own loopback."""

import os
import socket
import subprocess
import sys

import psutil
import pytest

from tests.support.projects import ROOT

pytestmark = pytest.mark.real_parts

FORBID = ["unshare", "--map-root-user", "sh", "-c", 'echo 0 >/proc/sys/user/max_net_namespaces && exec "$@"', "-"]
"""The limit belongs to the new user namespace, and ends with it."""


def without_the_mark(project, *argv):
    """As from a developer's shell, where nothing says that the network is already private."""
    return project.call(*argv, cwd=ROOT)


def test_only_loopback_exists():
    # Some kernels put idle tunnel devices in every namespace. They are down and have no address.
    internet = (socket.AF_INET, socket.AF_INET6)
    addressed = [name for name, found in psutil.net_if_addrs().items() if any(a.family in internet for a in found)]
    assert addressed == ["lo"]
    assert [name for name, state in psutil.net_if_stats().items() if state.isup] == ["lo"]


def test_a_server_on_the_outer_loopback_is_out_of_reach(project):
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f"socket.create_connection({server.getsockname()}).close()"
        enter = "import tests.support.network as n; n.enter_private_network()"
        script = f"import socket; {connect}; print('reached'); {enter}; {connect}"
        outcome = without_the_mark(project, sys.executable, "-c", script)
    assert outcome.out == "reached\n"
    assert "ConnectionRefusedError" in outcome.err


def test_no_test_runs_where_no_namespace_can_be_made(project):
    outcome = without_the_mark(
        project, *FORBID, sys.executable, "-m", "pytest", f"{__file__}::test_only_loopback_exists"
    )
    assert (outcome.code, outcome.out) == (4, "")
    assert "private network namespace, and none could be made" in outcome.err


def test_the_quick_run_needs_no_namespace(project):
    outcome = without_the_mark(
        project, *FORBID, sys.executable, "-m", "pytest", "--quick", "tests/state/test_hashes.py"
    )
    assert outcome.code == 0, outcome


def test_a_child_with_threads_stays_in_its_parents_namespace():
    """So does each of xdist's workers."""
    script = (
        "import os, threading, tests.support.network as n;"
        "threading.Thread(target=threading.Event().wait, daemon=True).start();"
        "n.enter_private_network(); print(os.readlink('/proc/self/ns/net'))"
    )
    child = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True)
    assert child.strip() == os.readlink("/proc/self/ns/net")
