import os
import signal

import pytest
from hypothesis import settings

from tests.support.agents import agent_project
from tests.support.in_process import InProcessProject
from tests.support.network import NoPrivateNetworkError, enter_private_network
from tests.support.projects import Project
from tests.support.real_parts import ADVICE, allow_real_parts, only_base_programs, real_parts_allowed, refused_programs

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out the tests marked real_parts or slow")


def pytest_configure(config):
    """This comes before xdist starts its workers, which inherit the namespace."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell starts background jobs with it ignored
    allow_real_parts(False)
    if config.getoption("quick"):
        return
    try:
        enter_private_network()
    except NoPrivateNetworkError as error:
        raise pytest.UsageError(str(error)) from None


def pytest_itemcollected(item):
    if "agents" in item.fixturenames:
        item.add_marker("real_parts")


def pytest_collection_modifyitems(config, items):
    if config.getoption("quick"):
        config.hook.pytest_deselected(items=[item for item in items if not is_quick(item)])
        items[:] = filter(is_quick, items)


def is_quick(item):
    return not item.get_closest_marker("real_parts") and not item.get_closest_marker("slow")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """A fixture would come too late for those of a wider scope."""
    with real_parts_allowed() if item.get_closest_marker("real_parts") else only_base_programs():
        return (yield)


@pytest.fixture(autouse=True)
def _no_program_was_refused():
    yield
    names = refused_programs()
    assert not names, f"the test called for {', '.join(names)}: {ADVICE}"


def pytest_xdist_auto_num_workers():
    """Many tests wait for an agent or a deadline, so one more worker than cores keeps them all busy."""
    return os.cpu_count() + 1


@pytest.fixture
def project(tmp_path):
    with Project.new_repository(tmp_path) as project:
        yield project


@pytest.fixture
def shop(tmp_path):
    with InProcessProject.new_repository(tmp_path) as shop:
        yield shop


@pytest.fixture
def agents():
    with agent_project() as project:
        yield project


@pytest.fixture
def claude(agents):
    agents.claude_config()
    return agents
