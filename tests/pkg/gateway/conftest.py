import json

import pytest

from tests.harness.manifests import service

API = "gateway.networking.k8s.io"


class Gateways:
    """A lab with our GatewayClass, the Services `red`, `green` and `blue`, and a second namespace with `far`."""

    def __init__(self, lab):
        self.lab, self.other = lab, lab.add_namespace(f"{lab.namespace}-other", {"team": "other"})
        lab.apply(self.manifest("GatewayClass", "alb", controllerName="gateway.k8s.aws/alb"))
        far = service("far")
        far["metadata"]["namespace"] = self.other
        lab.apply(far, *map(service, ("red", "green", "blue")))
        lab.start()

    @staticmethod
    def manifest(kind, name, namespace=None, **spec):
        return {
            "kind": kind,
            "metadata": {"name": name} | ({"namespace": namespace} if namespace else {}),
            "spec": spec,
        }

    def gateway(self, *listeners, name="gw", **spec):
        listeners = [{"name": "http", "protocol": "HTTP", "port": 80} | found for found in listeners or [{}]]
        self.lab.apply(self.manifest("Gateway", name, **{"gatewayClassName": "alb", "listeners": listeners} | spec))

    def route(self, *rules, name="route", namespace=None, parents=({},), kind="HTTPRoute", **spec):
        refs = [{"name": "gw", "namespace": self.lab.namespace} | parent for parent in parents]
        self.lab.apply(self.manifest(kind, name, namespace, parentRefs=refs, rules=list(rules), **spec))

    def grant(self, name="grant", origin="HTTPRoute", **to):
        spec = {"from": [{"group": API, "kind": origin, "namespace": self.lab.namespace}]}
        self.lab.apply(
            self.manifest("ReferenceGrant", name, self.other, **spec, to=[{"group": "", "kind": "Service"} | to])
        )

    def stored(self, kind, name, namespace=None):
        self.lab.settle()
        return self.lab.get(kind, name, namespace)

    def verdict(self, name="route", namespace=None, kind="HTTPRoute"):
        """The reasons of a route's Accepted and ResolvedRefs."""
        found = reasons(self.stored(kind, name, namespace)["status"]["parents"][-1])
        return found["Accepted"], found["ResolvedRefs"]

    def listeners(self, name="gw"):
        return {found["name"]: found for found in self.stored("Gateway", name)["status"]["listeners"]}

    def answer(self, url, *flags):
        self.lab.settle(patience=30)
        found = json.loads(self.lab.cli("route", url, "--live", "-o", "json", *flags).stdout)["answers"]
        return found[0] if found else None

    def goes(self, url, *headers, via=None):
        """The Service's name, the status, or None if nothing listens."""
        flags = [f"--header={header}" for header in headers] + [f"--via={via}"] * bool(via)
        found = self.answer(url if "://" in url else f"http://example.com{url}", *flags)
        return found and (found["status"] or found["backends"][0]["name"].partition("/")[2].partition(":")[0])


def reasons(holder):
    return {found["type"]: found["reason"] for found in holder["conditions"]}


def to(name, *matches, **ref):
    """A rule. A match that is text is a prefix, or with `=` an exact path; a dict gives headers, and `path` too."""

    def match(given):
        given = {"path": given} if isinstance(given, str) else dict(given)
        path = given.pop("path", "/")
        found = {"path": {"type": "Exact" if path[0] == "=" else "PathPrefix", "value": path.lstrip("=")}}
        return found | {"headers": [{"name": key, "value": value} for key, value in given.items()]}

    return {"backendRefs": [{"name": name, "port": 80} | ref], "matches": [match(given) for given in matches]}


@pytest.fixture
def gw(lab):
    return Gateways(lab)
