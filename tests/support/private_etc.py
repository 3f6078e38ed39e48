"""Usage: private_etc.py FOLDER COMMAND...

Runs the command in a mount namespace of its own, where the folder's files lie over those of /etc.
"""

import ctypes
import os
import sys
from pathlib import Path

_CLONE_NEWUSER, _CLONE_NEWNS = 0x10000000, 0x20000
_MS_RDONLY, _MS_REC, _MS_PRIVATE = 1, 0x4000, 0x40000


def _call(name, *arguments):
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments) != 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number), name)


def main(folder, *command):
    user, group = os.geteuid(), os.getegid()
    try:
        _call("unshare", _CLONE_NEWNS)
    except PermissionError:
        _call("unshare", _CLONE_NEWUSER | _CLONE_NEWNS)
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    _call("mount", None, b"/", None, ctypes.c_ulong(_MS_REC | _MS_PRIVATE), None)
    _call("mount", b"overlay", b"/etc", b"overlay", ctypes.c_ulong(_MS_RDONLY), os.fsencode(f"lowerdir={folder}:/etc"))
    os.execvp(command[0], command)


if __name__ == "__main__":
    main(*sys.argv[1:])
