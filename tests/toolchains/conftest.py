from tests.support.in_process import project  # noqa: F401
