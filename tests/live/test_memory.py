"""A snapshot of a large project is many megabytes, and a console or a held launch takes thousands in a night."""

import gc
import os
from unittest.mock import patch

import pytest

from preflight_tui.verdict.observer import Observer
from preflight_tui.verdict.run import find_run
from preflight_tui.workspace.source import Source
from tests.support.projects import shell


def sources_in_memory():
    return sum(isinstance(each, Source) for each in gc.get_objects())


@pytest.fixture
def checked(shop):
    shop.manifest(shell("a", "true"), shell("b", "false", paths=["qualification/*"]))
    shop.check()
    gc.collect()
    gc.disable()
    yield shop
    gc.enable()


def test_looking_at_a_project_leaves_nothing_for_the_garbage_collector(checked):
    before = sources_in_memory()
    with patch.dict(os.environ, checked.env, clear=True):
        observer = Observer(find_run(checked.root))
        observer.view()
        observer.view()
    assert sources_in_memory() == before + 1
    del observer
    assert sources_in_memory() == before


def test_nor_does_an_attempt(checked):
    before = sources_in_memory()
    assert checked.check("--force")["a"]["status"] == "READY"
    assert sources_in_memory() == before
