import pytest


@pytest.fixture(autouse=True)
def with_tools(tools):
    pass
