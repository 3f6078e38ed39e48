"""What an open project starts by itself, and its actions."""

import subprocess
import sys

import pytest

from preflight_tui.live.project import OpenProject
from preflight_tui.live.watched_project import Follower, WatchedProject
from tests.support.live import opened, row, settles
from tests.support.projects import MANIFEST, is_alive, shell, wait_for

AUTOMATIC = {"before": OpenProject.enable_automatic_checks}


def test_it_needs_no_user_interface():
    script = "import sys, preflight_tui.live.project; print({'textual', 'rich'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


@pytest.mark.parametrize("kind", [WatchedProject, OpenProject])
def test_following_runs_and_approves_nothing(project, kind):
    project.manifest(shell("a", "true"))
    with opened(project, kind) as shop:
        project.write(MANIFEST, "{")
        wait_for(lambda: shop.view.errors)
        project.manifest(shell("b", "true"))
        wait_for(lambda: not shop.view.errors)
        assert row(shop, "b").status == "PENDING"
    assert not project.state.exists()


def test_automatic_checks_begin_with_the_first_view_and_approve_a_first_use(project):
    project.manifest(shell("a", "true"))
    with opened(project, **AUTOMATIC) as shop:
        settles(shop, "READY", 1)


def test_automatic_checks_can_begin_on_a_project_that_is_already_followed(project):
    project.manifest(shell("a", "true"))
    notes = []

    class Noting(Follower):
        def tell(self, message, *, is_error=False):
            notes.append((message.partition(":")[0], is_error))

    with opened(project, follower=Noting()) as shop:
        shop.enable_automatic_checks()
        settles(shop, "READY", 1)
    assert notes == [("First use", False)]


@pytest.mark.slow
def test_a_paused_project_is_checked_only_on_resume(project):
    project.manifest(shell("a", "true"))
    project.run("approve")
    project.run("pause")
    with opened(project, **AUTOMATIC) as shop:
        shop.rerun()
        assert (shop.is_busy, shop.view.attempt) == (False, 0)
        shop.resume()
        settles(shop, "READY", 1)


@pytest.mark.slow
@pytest.mark.parametrize(("script", "attempts"), [("true", 2), ("echo unapproved", 1)])
def test_a_mended_manifest_is_checked_only_if_it_is_the_approved_one(project, script, attempts):
    project.manifest(shell("a", "true"))
    project.check()
    project.write(MANIFEST, "{")
    with opened(project, **AUTOMATIC) as shop:
        assert shop.view.errors
        project.manifest(shell("a", script))
        wait_for(lambda: not shop.view.errors and not shop.is_busy)
    assert project.status().report["attempt"] == attempts


def test_a_manifest_that_appears_later_waits_for_approval(project):
    with opened(project, **AUTOMATIC) as shop:
        project.manifest(shell("a", "true"))
        wait_for(lambda: shop.view.review)
        assert not shop.is_busy and not project.state.exists()
        shop.approve(shop.view.review.disk.definition)
        settles(shop, "READY", 1)


@pytest.mark.slow
def test_auto_rerun_checks_what_is_already_stale_and_each_later_edit_until_it_is_off(project):
    project.manifest(shell("a", "true"))
    project.check()
    project.write("app.txt", "1")
    with opened(project) as shop:
        shop.toggle_auto_rerun()
        settles(shop, "READY", 2)
        project.write("app.txt", "22")
        settles(shop, "READY", 3)
        shop.toggle_auto_rerun()
        project.write("app.txt", "333")
        settles(shop, "STALE", 3)


def test_closing_ends_its_probes(project):
    pid = project.outside / "pid"
    project.manifest(shell("slow", f"echo $$ >{pid}; exec sleep 600"))
    with opened(project, **AUTOMATIC):
        probe = int(wait_for(lambda: pid.exists() and pid.read_text()))
    assert not is_alive(probe)
    assert project.status().report["status"] == "INTERRUPTED"
