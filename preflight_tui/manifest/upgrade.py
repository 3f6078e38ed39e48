"""What an approval from before 0.4.0 means now.

Those releases stored `reuse: true` and `record: false` whether or not a file said so. Both are now choices that need
approval, so each is taken as not set, unless the very file that was approved shows that the operator made it.
"""

import os
from collections.abc import Collection, Sequence
from pathlib import Path

from preflight_tui.common.files import digest
from preflight_tui.manifest.definition import Definition, OnDisk
from preflight_tui.manifest.parsing import is_yaml

_RECORD_OFF = "record: false"


def with_choices(definition: Definition, choices: Collection[str]) -> Definition:
    """The definition as it would be read today from files that make just those choices."""
    checks = [
        check if check.reuse is False else check.but(reuse=True if _reuse_on(check.id) in choices else None)
        for check in definition.manifest.checks
    ]
    return definition.but(
        manifest=definition.manifest.but(checks=checks),
        settings=definition.settings.but(record=_RECORD_OFF not in choices),
    )


def proven_choices(
    approved: Definition, at: float, disk: OnDisk, root: Path, validated: Sequence[Definition]
) -> set[str]:
    """The choices in those of the files that have not changed since before the upgrade.

    `at` is when they were approved. `validated` may have an earlier release's reading of them, from after a change
    that needed no approval, such as to a comment.
    """
    now, choices = disk.definition, set[str]()

    def is_unchanged(field: str, name: str) -> bool:
        if not approved.texts and _last_changed(root / name) <= at:  # 0.1.0 kept no digests
            return True
        kept = {each.texts.get(field) for each in (approved, *validated)}
        return not kept.isdisjoint(_earlier_digests(name, disk.contents[field]))

    reused = {_reuse_on(check.id) for check in now.manifest.checks if check.reuse}
    if reused and is_unchanged("manifest", now.manifest_path):
        choices |= reused
    if not now.settings.record and is_unchanged("settings", now.settings_path):
        choices.add(_RECORD_OFF)
    return choices


def choices_in(definition: Definition) -> set[str]:
    reused = {_reuse_on(check.id) for check in definition.manifest.checks if check.reuse}
    return reused if definition.settings.record else {*reused, _RECORD_OFF}


def _reuse_on(check_id: str) -> str:
    return f"{check_id}: reuse: true"


def _earlier_digests(name: str, text: str) -> list[str]:
    """What 0.2.0 and 0.3.0 kept in `Definition.texts` for that text."""
    return [digest([*release, is_yaml(name), text]) for release in ([], ["0.2.0"], ["0.3.0"])]


def _last_changed(path: Path) -> float:
    """No program can set this time back. A symlink counts as changed when it or its target has."""
    return max(os.lstat(path).st_ctime, os.stat(path).st_ctime)
