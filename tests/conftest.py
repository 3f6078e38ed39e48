import os
import signal

import pytest
from hypothesis import settings

from tests.support.agents import agent_project
from tests.support.in_process import Shop
from tests.support.network import NoPrivateNetworkError, enter_private_network
from tests.support.projects import Project

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


def pytest_configure():
    """This comes before xdist starts its workers, which inherit the namespace."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell starts background jobs with it ignored
    try:
        enter_private_network()
    except NoPrivateNetworkError as error:
        raise pytest.UsageError(str(error)) from None


def pytest_xdist_auto_num_workers():
    """Many tests wait for an agent or a deadline, so one more worker than cores keeps them all busy."""
    return os.cpu_count() + 1


@pytest.fixture
def project(tmp_path):
    with Project.new_repository(tmp_path) as project:
        yield project


@pytest.fixture
def shop(tmp_path):
    with Shop.new_repository(tmp_path) as shop:
        yield shop


@pytest.fixture
def agents():
    with agent_project() as project:
        yield project
