import pytest

from pkg.k8s.bindings import BINDING
from pkg.k8s.client import Client
from pkg.runtime.cache import Cache
from pkg.runtime.informer import Informer
from tests.harness.manifests import binding
from tests.harness.relay import Relay
from tests.harness.waiting import wait_for


@pytest.fixture
def watched(lab):
    """Starts an informer on the lab's bindings, through a relay. Returns it, its cache, the relay and its events."""
    started = []

    def start(**arguments):
        relay, cache, events = Relay(lab.plane), Cache(BINDING), []
        cache.subscribe(lambda old, new, initial: events.append(((new or old).name, new is not None, initial)))
        informer = Informer(Client(str(relay.kubeconfig_for(lab.token))), cache, lab.namespace, **arguments)
        started.append((informer, relay))
        informer.start()
        wait_for(cache.synced.is_set)
        return informer, cache, relay, events

    yield start
    for informer, relay in started:
        informer.stop()
        relay.close()


def test_a_paged_list_reaches_the_handlers_before_the_cache_is_synced(lab, watched):
    lab.apply(*(binding("arn", f"s{number}") for number in range(7)))
    *_, events = watched(page_size=2)
    assert events == [(f"s{number}", True, True) for number in range(7)]


def test_a_silent_connection_is_replaced(lab, watched):
    _, cache, relay, _ = watched(silence=1.5)
    relay.go_silent(only_existing=True)
    lab.apply(binding("arn"))
    wait_for(lambda: len(cache) == 1)


def test_an_expired_watch_relists_and_delivers_the_deletions_in_the_gap(lab, watched):
    lab.apply(binding("arn", "gone"), binding("arn", "kept"))
    informer, _, relay, events = watched()
    relay.drop_connections(refuse_new=True)
    lab.delete("TargetGroupBinding", "gone")
    lab.apply(binding("arn", "new"))
    informer._version = "1"  # older than anything that the server remembers, so it answers 410
    relay.resume()
    wait_for(lambda: len(events) == 4)
    assert sorted(events[2:]) == [("gone", False, False), ("new", True, False)]
