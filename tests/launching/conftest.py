import pytest

from tests.agent_projects import agents, install_wrapper  # noqa: F401
from tests.agents.helpers import in_worker, role
from tests.in_process import QuickProject
from tests.launching.night import Night


@pytest.fixture
def project(tmp_path):
    with QuickProject.new_repository(tmp_path) as project:
        yield project


@pytest.fixture
def codex(agents):  # noqa: F811
    """The recording Codex, in an approved project whose one check needs the ignored file `ready`."""
    agents.write(".gitignore", "ready\n")
    ready = agents.write("ready")
    agents.manifest(in_worker("ready", f"test -f {ready} && test -w ."))
    agents.settings(probe="helper", workers={"builder": role("codex exec -s workspace-write")})
    assert agents.run("approve").code == 0
    return install_wrapper(agents, "codex")


@pytest.fixture
def night(project):
    return Night(project)
