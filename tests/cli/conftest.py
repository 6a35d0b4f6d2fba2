from tests.cli.in_process import depone  # noqa: F401
