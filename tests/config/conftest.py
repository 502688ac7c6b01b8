import pytest

from .chart import Chart


@pytest.fixture(scope="session")
def chart(helm):
    return Chart(helm)
