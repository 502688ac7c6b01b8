from prometheus_client import REGISTRY

from pkg.backend.gates import Gates
from pkg.backend.readiness import opened, shut
from pkg.k8s.client import Client
from pkg.k8s.names import ObjectName
from pkg.k8s.pods import POD
from pkg.runtime.cache import Caches
from pkg.runtime.fence import Fence
from pkg.runtime.status import Statuses
from pkg.runtime.writer import Writer
from tests.harness.kubelet import MANUAL_LABEL
from tests.harness.manifests import pod
from tests.harness.relay import Relay


def test_a_gate_counts_as_opened_only_once_that_is_written(lab):
    def count():
        labels = {"namespace": lab.namespace, "name": "web"}
        return REGISTRY.get_sample_value("awslbc_readiness_gate_ready_seconds_count", labels) or 0

    lab.apply(pod(gates=["web"], labels={MANUAL_LABEL: "true"}))
    with Relay(lab.plane) as relay:
        client, caches = Client(str(relay.kubeconfig_for(lab.token))), Caches([POD])
        statuses = Statuses(caches, Writer(client, caches, Fence(lab.clock)), lab.clock)
        gates, gated = Gates(statuses, lab.clock), client.get(POD, ObjectName(lab.namespace, "web-0"))
        caches[POD].observe(gated)
        gates.put(gated, "web", shut("Initial", "not healthy yet"))
        assert statuses.write_now(gated) and count() == 0

        relay.drop_connections(refuse_new=True)
        gates.put(gated, "web", opened())
        assert not statuses.write_now(gated) and count() == 0

        relay.resume()
        for _ in range(2):
            gates.put(gated, "web", opened())
            assert statuses.write_now(gated) and count() == 1
