import pytest

from tests.support.agents import agent_project
from tests.support.visual_task import install


@pytest.fixture
def task():
    with agent_project() as project:
        yield install(project)
