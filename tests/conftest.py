import os

import pytest

from tests.harness import import_paddle

DEEP_FACTOR = 20

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def pytest_addoption(parser):
    parser.addoption("--deep", action="store_true", help=f"run the property tests {DEEP_FACTOR} times as long")


@pytest.fixture
def rounds(request):
    """How many random examples a property test tries."""
    return 10 * (DEEP_FACTOR if request.config.getoption("--deep") else 1)


@pytest.fixture(scope="session")
def paddle():
    """The installed Paddle, imported in silence."""
    return import_paddle()
