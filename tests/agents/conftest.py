from tests.agent_projects import agents  # noqa: F401
