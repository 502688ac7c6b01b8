import itertools
import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from pkg.k8s.client import Client
from pkg.k8s.core import SERVICE
from pkg.k8s.endpoints import ENDPOINT_SLICE
from pkg.k8s.pods import GATE_PREFIX, POD
from pkg.runtime.cache import Caches
from pkg.runtime.informer import Informer
from pkg.runtime.pod_informer import PodInformer
from tests.harness.kubelet import MANUAL_LABEL
from tests.harness.manifests import placed, pod, service
from tests.harness.relay import Relay
from tests.harness.waiting import wait_for


def still_pod(name, labels=None, **more):
    """One that only the test changes."""
    return pod(name, labels={MANUAL_LABEL: "true"} | (labels or {}), **more)


def slice_naming(*namespaces):
    endpoints = [
        {"addresses": ["10.0.0.1"], "targetRef": {"kind": "Pod", "namespace": namespace, "name": "a"}}
        for namespace in namespaces
    ]
    return {"kind": "EndpointSlice", "metadata": {"name": "mirror"}, "addressType": "IPv4", "endpoints": endpoints}


class Watched:
    """The lab's namespace has a Service, and `idle` has none. Each has three pods, and a page holds two."""

    def __init__(self, lab):
        self.lab, self.relay, self.informers, self.events = lab, Relay(lab.plane), [], []
        self.idle = lab.add_namespace(f"{lab.namespace}-idle")
        self.caches = Caches([POD, SERVICE, ENDPOINT_SLICE])
        self.caches[POD].subscribe(lambda *event: self.events.append(event))
        self._marks = itertools.count()
        lab.apply(service(selector=None), *map(still_pod, "abc"), *placed(self.idle, *map(still_pod, "abc")))

    def start(self, page_size=2, **arguments):
        client = Client(str(self.relay.kubeconfig_for(self.lab.token)))
        self.informer = PodInformer(client, self.caches, ENDPOINT_SLICE, page_size=page_size, **arguments)
        self.informers = [self.informer, *(Informer(client, self.caches[kind]) for kind in (SERVICE, ENDPOINT_SLICE))]
        for informer in self.informers:
            informer.start()
        wait_for(lambda: self.caches.synced)

    def names(self, namespace):
        return "".join(sorted(found.name for found in self.caches[POD].all() if found.namespace == namespace))

    def catch_up(self):
        """Events come in order, so all before this change have been taken once it has."""
        marked = self.lab.patch("Pod", "a", {"metadata": {"labels": {"mark": str(next(self._marks))}}})["metadata"]
        wait_for(lambda: self.caches[POD].get(f"{self.lab.namespace}/a").metadata.labels == marked["labels"])

    def lists(self):
        requests = self.lab.plane.requests_by(self.lab.user)
        return [request for request in requests if (request.verb, request.resource) == ("list", "pods")]


@pytest.fixture
def watched(lab):
    found = Watched(lab)
    yield found
    for informer in found.informers:
        informer.stop()
    found.relay.close()


USES = {
    "a Service": lambda lab, idle: lab.apply(*placed(idle, service())),
    "endpoints elsewhere": lambda lab, idle: lab.apply(slice_naming(idle)),
    "a gate": lambda lab, idle: lab.apply(*placed(idle, still_pod("g", gates=["web"]))),
}


@pytest.mark.parametrize("disguise", [{}, {"annotations": {"note": f"{GATE_PREFIX}web"}}])
def test_the_pods_of_a_namespace_that_is_not_in_use_are_left_out(lab, watched, disguise):
    watched.start()
    assert [(new.key, initial) for _, new, initial in watched.events] == [(f"{lab.namespace}/{n}", True) for n in "abc"]
    lab.apply(*placed(watched.idle, still_pod("d", labels={"namespace": lab.namespace}, **disguise)))
    lab.apply(still_pod("d", labels={"namespace": watched.idle}, **disguise))
    watched.catch_up()
    assert (watched.names(lab.namespace), watched.names(watched.idle)) == ("abcd", "")


@pytest.mark.parametrize("is_before_the_start", [True, False])
@pytest.mark.parametrize("use", USES)
def test_a_namespace_in_use_is_listed_and_followed(lab, watched, use, is_before_the_start):
    steps = [lambda: USES[use](lab, watched.idle), watched.start]
    for step in steps if is_before_the_start else reversed(steps):
        step()
    wait_for(lambda: watched.names(watched.idle).startswith("abc"))
    heard_as_initial = {initial for _, new, initial in watched.events if new.namespace == watched.idle}
    assert heard_as_initial == {is_before_the_start and use != "a gate"}
    lab.api.delete("Pod", watched.idle, "b", grace=0)
    lab.apply(*placed(watched.idle, still_pod("d")))
    wait_for(lambda: watched.names(watched.idle).startswith("acd"))
    wait_for(watched.informer.relist().is_set)
    assert watched.names(watched.idle).startswith("acd")


@pytest.mark.parametrize("arguments", [{"page_size": 500}, {"most_namespaces": 1}])
def test_all_is_kept_if_it_fits_a_page_or_too_many_namespaces_are_in_use(lab, watched, arguments):
    watched.start(**arguments)
    lab.apply(*placed(watched.idle, still_pod("d")))
    watched.catch_up()
    assert watched.names(watched.idle) == "abcd"
    assert not [request for request in watched.lists() if request.namespace]


def test_no_change_is_lost_or_heard_out_of_order_while_namespaces_come_into_use(lab, watched):
    namespaces = [lab.add_namespace(f"{lab.namespace}-{number}") for number in range(4)]
    watched.start()

    def churn(namespace):
        chance, present = random.Random(namespace[-1]), set()
        for step in range(60):
            name = chance.choice("abcde")
            if name in present and chance.random() < 0.3:
                lab.api.delete("Pod", namespace, name, grace=0)
                present.remove(name)
            else:
                lab.apply(*placed(namespace, still_pod(name, labels={"step": str(step)})))
                present.add(name)
            if step == 10 + 10 * namespaces.index(namespace):
                lab.apply(*placed(namespace, service(selector=None)))

    with ThreadPoolExecutor() as pool:
        list(pool.map(churn, namespaces))
    stored = (found["metadata"] for namespace in namespaces for found in lab.list("Pod", namespace))
    wanted = {metadata["uid"]: metadata["resourceVersion"] for metadata in stored}

    def cached():
        pods = (found.metadata for found in watched.caches[POD].all() if found.namespace in namespaces)
        return {metadata.uid: metadata.resource_version for metadata in pods}

    wait_for(lambda: cached() == wanted)
    changes = [(old.metadata, new.metadata) for old, new, _ in watched.events if old and new]
    assert changes and all(int(old.resource_version) < int(new.resource_version) for old, new in changes)


def test_a_namespace_that_cannot_be_listed_at_first_is_listed_later(lab, watched):
    watched.start()
    watched.relay.drop_connections(refuse_new=True)
    stored = lab.apply(*placed(watched.idle, service()))
    watched.caches[SERVICE].add([SERVICE.decode(json.dumps(stored).encode())])
    wait_for(lambda: watched.informer._wanted.empty())
    watched.relay.resume()
    wait_for(lambda: watched.names(watched.idle) == "abc")


def test_endpoints_that_name_many_namespaces_cost_one_list_and_no_bad_request(lab, watched):
    watched.start(most_namespaces=5)
    lab.apply(slice_naming("../secrets", "a?watch=true", *(f"none-{number}" for number in range(300))))
    wait_for(lambda: watched.names(watched.idle) == "abc")
    assert {request.namespace for request in watched.lists()} <= {None, "default", lab.namespace}


def test_more_namespaces_with_gates_than_can_be_held_end_in_one_list_of_all(lab, watched, monkeypatch):
    namespaces = [lab.add_namespace(f"{lab.namespace}-{number}") for number in range(5)]
    for namespace in namespaces:
        lab.apply(*placed(namespace, still_pod("g", gates=["web"])))
    monkeypatch.setattr(PodInformer, "_interrupt", lambda self: None)  # so that all are asked for at once
    watched.start(most_namespaces=2)
    wait_for(lambda: watched.informer._wanted.qsize() >= len(namespaces))
    watched.relay.drop_connections()
    wait_for(lambda: all(watched.names(namespace) == "g" for namespace in namespaces), 10)


def test_a_namespace_that_is_no_longer_in_use_goes_with_the_next_list(lab, watched):
    lab.apply(*placed(watched.idle, service(selector=None)))
    watched.start()
    lab.delete("Service", "web", watched.idle)
    wait_for(lambda: not watched.caches[SERVICE].get(f"{watched.idle}/web"))
    wait_for(watched.informer.relist().is_set)
    assert (watched.names(lab.namespace), watched.names(watched.idle)) == ("abc", "")
