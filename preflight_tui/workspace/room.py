"""Free space. A result is not reused where its probes could no longer run for lack of it."""

import os
from collections.abc import Mapping

from preflight_tui.common.record import Record
from preflight_tui.common.text import shown

BLOCK = 4096


class Room(Record):
    """The space that something needs in a folder."""

    purpose: str
    folder: str
    size: int
    files: int

    @classmethod
    def for_temporary_files(cls, environment: Mapping[str, str]) -> "Room":
        return cls("temporary files", environment.get("TMPDIR") or "/tmp", 16 * BLOCK, 4)

    @property
    def shortage(self) -> str:
        return f"there is no room for {self.purpose} in {shown(self.folder)}"

    def is_free(self) -> bool:
        try:
            disk = os.statvfs(self.folder)
        except OSError:
            return True  # programs pass over a temporary folder that does not exist, or say so themselves
        blocks = disk.f_bfree if os.geteuid() == 0 else disk.f_bavail
        # Some file systems count no blocks, or no files.
        has_blocks = not disk.f_blocks or blocks * disk.f_frsize >= self.size
        return has_blocks and (not disk.f_files or disk.f_favail >= self.files)
