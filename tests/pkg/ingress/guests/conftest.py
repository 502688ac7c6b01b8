import pytest

from tests.harness.two_clusters import TwoClusters, site, visitor


@pytest.fixture
def pair():
    return TwoClusters()


@pytest.fixture
def hosted(pair):
    """Both clusters serve the same host, and the guest has no share yet."""
    pair.own(site("green"), seconds=5)
    pair.visit(visitor(), seconds=8)
    return pair
