"""A private network namespace with only loopback, so that no agent that we start can reach a model."""

import ctypes
import fcntl
import os
import socket
import struct
import sys
from pathlib import Path

_MARK = "PREFLIGHT_TEST_NETWORK"
"""Names the namespace that was made, so that child processes, such as xdist's workers, know that they are in it."""

_CLONE_NEWUSER, _CLONE_NEWNET = 0x10000000, 0x40000000
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1
_CAPABILITY_VERSION_3 = 0x20080522


class NoPrivateNetworkError(Exception):
    pass


def may_start_agents():
    """Only Linux has network namespaces."""
    return sys.platform != "linux" or os.environ.get(_MARK) == _namespace()


def enter_private_network():
    """Move this process there, with all that it starts from now on. Call it before any thread starts."""
    if may_start_agents():
        return
    if len(os.listdir("/proc/self/task")) > 1:
        raise NoPrivateNetworkError("A thread is already running, and it would stay outside the private network.")
    try:
        try:
            _call("unshare", _CLONE_NEWNET)
        except PermissionError:
            _enter_as_ordinary_user()
        else:
            _bring_up_loopback()
    except OSError as error:
        raise NoPrivateNetworkError(
            f"Agents are started only in a private network namespace, and none could be made: {error}. "
            "Allow unprivileged user namespaces, or run with CAP_SYS_ADMIN and CAP_NET_ADMIN."
        ) from None
    os.environ[_MARK] = _namespace()


def _enter_as_ordinary_user():
    user, group = os.geteuid(), os.getegid()
    _call("unshare", _CLONE_NEWUSER | _CLONE_NEWNET)
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
    Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    _bring_up_loopback()
    if user != 0:
        # A user namespace gives its maker every capability, with which tests would ignore the modes of files.
        header, none = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)()
        _call("capset", header, none)


def _bring_up_loopback():
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


def _call(name, *arguments):
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments) != 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number), name)


def _namespace():
    return os.readlink("/proc/self/ns/net")
