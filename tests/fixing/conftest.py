from tests.agents import agents  # noqa: F401
