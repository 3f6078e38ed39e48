import pytest

from tests.agent_projects import agent_project
from tests.visual.example import install


@pytest.fixture
def task():
    with agent_project() as project:
        yield install(project)
