from tests.agent_projects import agents  # noqa: F401
from tests.in_process import project, shop  # noqa: F401
