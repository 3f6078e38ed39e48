"""A real open project, with no screen."""

import os
from contextlib import closing, contextmanager
from unittest.mock import patch

from preflight_tui.live.project import OpenProject
from preflight_tui.live.watched_project import Follower
from preflight_tui.verdict.run import find_run
from tests.support.projects import wait_for


@contextmanager
def opened(project, kind=OpenProject, before=lambda opened: None, follower=None):
    """Followed until its first view. `before` is called with it first."""
    with patch.dict(os.environ, project.env, clear=True), closing(kind(find_run(project.root))) as result:
        before(result)
        result.follow(follower or Follower())
        wait_for(lambda: result.view)
        yield result


def settles(opened, status, attempt):
    wait_for(lambda: (opened.view.status, opened.view.attempt, opened.is_busy) == (status, attempt, False))


def row(opened, name):
    return next(item for item in opened.view.rows if item.name == name)
