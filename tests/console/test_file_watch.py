import errno

import watchfiles

from tests.console.driving import console
from tests.support import shell


async def test_ignored_trees_are_not_watched(project, monkeypatch):
    project.write(".gitignore", "node_modules/\n")
    project.write("node_modules/big/deep/index.js")
    project.write("app/main.py")
    project.manifest(shell("fine", "true"))
    calls, real = [], watchfiles.watch

    def recording(*paths, **options):
        calls.append((set(paths), options["recursive"]))
        return real(*paths, **options)

    monkeypatch.setattr(watchfiles, "watch", recording)
    async with console(project, watch=True) as operator:
        await operator.until(lambda: calls)
    assert calls == [({str(project.root / folder) for folder in (".", "app", "qualification")}, False)]


async def test_past_the_systems_watch_limit_an_edit_is_still_noticed(project, monkeypatch):
    def exhausted(*_, **__):  # the real limit is shared with every other process of this user
        raise OSError(errno.ENOSPC, "OS file watch limit reached")

    monkeypatch.setattr(watchfiles, "watch", exhausted)
    project.manifest(shell("fine", "true"))
    project.check()
    async with console(project, watch=True) as operator:
        project.write("new.txt")
        await operator.sees("Changed since: new.txt")
