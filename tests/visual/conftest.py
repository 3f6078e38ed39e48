import pytest

from tests.support.visual_task import copy_example, install


@pytest.fixture
def task(request):
    """The example. It has the agents and the browser only in a test that is marked `real_parts`."""
    if request.node.get_closest_marker("real_parts"):
        return install(request.getfixturevalue("agents"))
    return copy_example(request.getfixturevalue("shop"))
