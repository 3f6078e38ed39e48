from tests.in_process import project, shop  # noqa: F401
