import pytest

from tests.support.in_process import QuickProject
from tests.support.visual_task import copy_example, install


@pytest.fixture
def task(request, tmp_path):
    """The example. It has the agents and the browser only in a test that is marked `real_parts`."""
    if request.node.get_closest_marker("real_parts"):
        yield install(request.getfixturevalue("agents"))
    else:
        with QuickProject.new_repository(tmp_path) as project:
            yield copy_example(project)
