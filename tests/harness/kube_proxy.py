"""Leads a request for a target to a pod: directly, or through a node port as kube-proxy does."""

import random


class KubeProxy:
    def __init__(self, api, kubelet):
        self._api, self._kubelet = api, kubelet
        self._chance = random.Random(0)

    def answer_at(self, target, port, request):
        """For a `DataPlane`. A stand-in pod answers with its name."""
        name = self.pod_at(target, port, request.transport)
        return name and f"{name}\n"

    def pod_at(self, target, port, transport):
        """The name of the pod that gets what is sent to an address or an instance, or None."""
        if target.startswith("i-"):
            if not (endpoints := self._behind_node_port(port, transport.upper())):
                return None
            target, port = self._chance.choice(endpoints)
        return self._kubelet.listens_at(target, port, transport)

    def _behind_node_port(self, node_port, protocol):
        for service in self._api.list("Service"):
            for port in service["spec"].get("ports", []):
                if (port.get("nodePort"), port["protocol"]) == (node_port, protocol):
                    return self._endpoints(service["metadata"], port.get("name", ""))
        return []

    def _endpoints(self, service, port_name):
        """Those that are ready. Without any, those that terminate and still serve."""
        slices = self._api.list("EndpointSlice", service["namespace"], f"kubernetes.io/service-name={service['name']}")
        ready, serving = [], []
        for endpoint_slice in slices:
            ports = [port["port"] for port in endpoint_slice.get("ports") or [] if port["name"] == port_name]
            for endpoint in endpoint_slice.get("endpoints") or []:
                places = [(endpoint["addresses"][0], port) for port in ports]
                ready += places if endpoint["conditions"].get("ready", True) else []
                serving += places if endpoint["conditions"].get("serving") else []
        return ready or serving
