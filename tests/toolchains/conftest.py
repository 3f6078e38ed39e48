from tests.agents import agents  # noqa: F401
from tests.in_process import shop  # noqa: F401
