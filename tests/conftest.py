from contextlib import closing

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("tests.support")

from tests.support import Project  # noqa: E402

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


@pytest.fixture
def project(tmp_path):
    with closing(Project(tmp_path / "shop", tmp_path / "outside")) as project:
        project.git("init", "-q", "-b", "main")
        yield project
