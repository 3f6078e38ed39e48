import pytest

from tests.support.agents import install_wrapper
from tests.support.in_process import project  # noqa: F401
from tests.support.night import Night
from tests.support.workers import in_worker, role


@pytest.fixture
def codex(agents):
    """The recording Codex, in an approved project whose one check needs the ignored file `ready`."""
    agents.write(".gitignore", "ready\n")
    ready = agents.write("ready")
    agents.manifest(in_worker("ready", f"test -f {ready} && test -w ."))
    agents.settings(probe="helper", workers={"builder": role("codex exec -s workspace-write")})
    assert agents.run("approve").code == 0
    return install_wrapper(agents, "codex")


@pytest.fixture
def night(shop):
    return Night(shop)
