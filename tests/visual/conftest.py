import pytest

from tests.agents import agent_project
from tests.visual.example import install


@pytest.fixture
def task():
    with agent_project() as project:
        yield install(project)
