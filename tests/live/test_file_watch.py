import errno
import shutil

import pytest
import watchfiles

from preflight_tui.live import watched_project
from preflight_tui.live.watched_project import WatchedProject
from tests.support.live import opened, row
from tests.support.projects import shell, wait_for


@pytest.fixture
def watches(monkeypatch):
    """The folders and options of each real watch, recorded once it is in place and has been quiet for a moment."""
    calls, real = [], watchfiles.watch

    def recording(*paths, **options):
        for number, changes in enumerate(real(*paths, **options)):
            if number == 5:
                calls.append((set(paths), options["recursive"]))
            yield changes

    monkeypatch.setattr(watchfiles, "watch", recording)
    return calls


def test_ignored_trees_are_not_watched(project, watches):
    project.write(".gitignore", "node_modules/\n")
    project.write("node_modules/big/deep/index.js")
    project.write("app/main.py")
    project.manifest(shell("fine", "true"))
    with opened(project, WatchedProject):
        wait_for(lambda: watches)
    assert watches == [({str(project.root / folder) for folder in (".", "app", "qualification")}, False)]


@pytest.mark.slow
def test_past_the_systems_watch_limit_an_edit_is_still_noticed(project, monkeypatch):
    def exhausted(*_, **__):  # the real limit is shared with every other process of this user
        raise OSError(errno.ENOSPC, "OS file watch limit reached")
        yield

    monkeypatch.setattr(watchfiles, "watch", exhausted)
    project.manifest(shell("fine", "true"))
    project.check()
    with opened(project, WatchedProject) as shop:
        project.write("new.txt")
        wait_for(lambda: row(shop, "fine").changed == ("source changed: new.txt",))


@pytest.mark.slow
@pytest.mark.parametrize("is_tracked", [True, False])
@pytest.mark.parametrize("how", ["at once", "later and empty", "after a rename"])
def test_a_folder_that_is_deleted_and_made_again_is_watched_again(project, watches, monkeypatch, how, is_tracked):
    for name in ("_LEAST_RESCAN_SECONDS", "_MOST_RESCAN_SECONDS"):  # so that only a file event can find the edit
        monkeypatch.setattr(watched_project, name, 3600)
    folder = project.write("app/db/models.py").parent
    project.manifest(shell("fine", "true"))
    if is_tracked:
        project.commit()
    project.check()
    with opened(project, WatchedProject) as shop:
        wait_for(lambda: watches)
        if how == "after a rename":
            folder.parent.rename(project.outside / "old")
        else:
            shutil.rmtree(folder.parent)
        if how == "later and empty":
            wait_for(lambda: shop.view.status == "STALE")
            folder.mkdir(parents=True)
        else:
            project.write("app/db/models.py")
        wait_for(lambda: len(watches) > 1 and str(folder) in watches[-1][0])
        project.write("app/db/new.py")
        wait_for(lambda: "app/db/new.py" in " ".join(row(shop, "fine").changed))
