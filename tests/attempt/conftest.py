from tests.in_process import shop  # noqa: F401
