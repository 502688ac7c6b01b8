import pytest

from pkg.k8s.meta import Meta
from pkg.k8s.pods import POD, Pod
from pkg.runtime.cache import Cache


def pod(version, uid="one", **fields):
    return Pod(Meta("web", "shop", uid, str(version)), **fields)


@pytest.mark.parametrize(
    ("new", "deleted", "is_heard"),
    [
        (pod(2), False, False),
        (pod(2), True, True),
        (pod(2, ip="10.0.0.1"), False, True),
        (pod(2, uid="namesake"), False, True),
        (pod(2, gates=("web",)), False, True),
    ],
)
def test_handlers_hear_of_every_event_but_one_that_changes_nothing_that_we_read(new, deleted, is_heard):
    cache, heard = Cache(POD), []
    cache.replace([([pod(1)], "1")])
    cache.subscribe(lambda old, new, initial: heard.append(old), replay=False)
    cache.observe(new, deleted=deleted)
    assert heard == [pod(1)] * is_heard
    assert cache.get("shop/web") == (None if deleted else new)  # a write's precondition needs the newest version
