"""A Gateway in a simulation, for the tests of what is safe by default."""

from tests.harness import manifests as m
from tests.harness.simulation import Crash, Simulation

HTTP = {"name": "http", "protocol": "HTTP", "port": 80, "allowedRoutes": {"namespaces": {"from": "All"}}}
HTTPS = {"name": "https", "protocol": "HTTPS", "port": 443, "hostname": "example.com"}
TCP = {"name": "tcp", "protocol": "TCP", "port": 80}
TLS = {"name": "tls", "protocol": "TLS", "port": 443, "hostname": "example.com"}
OFFICE = "192.0.2.0/24"
_SETTINGS = {"group": "gateway.k8s.aws", "kind": "LoadBalancerConfiguration"}


def to(name, weight=1, **more):
    return {"name": name, "port": 80, "weight": weight} | more


def route(*backends, name="a", path="/", kind="HTTPRoute", namespace="shop", **rule):
    matches = {"matches": [{"path": {"type": "PathPrefix", "value": path}}]} if kind == "HTTPRoute" else {}
    rules = [matches | {"backendRefs": list(backends)} | rule]
    return m.placed(namespace, m.custom(kind, name, parentRefs=[{"name": "gw", "namespace": "shop"}], rules=rules))[0]


def gateway(*listeners, own=None, of_class=None, **spec):
    """Returns a Gateway with its class and both configurations."""
    flavour = "nlb" if listeners[0]["protocol"] in ("TCP", "TLS") else "alb"
    gateway_class = m.gateway_class(flavour)
    gateway_class["spec"]["parametersRef"] = _SETTINGS | {"name": "of-class", "namespace": "shop"}
    infrastructure = {"parametersRef": _SETTINGS | {"name": "own"}}
    return [
        m.custom("LoadBalancerConfiguration", "of-class", **of_class or {}),
        m.custom("LoadBalancerConfiguration", "own", **own or {}),
        gateway_class,
        m.gateway(*listeners, gatewayClassName=flavour, infrastructure=infrastructure, **spec),
    ]


def grant(kind="HTTPRoute"):
    origin = {"group": "gateway.networking.k8s.io", "kind": kind, "namespace": "shop"}
    spec = {"from": [origin], "to": [{"group": "", "kind": "Service"}]}
    return m.placed("other", m.custom("ReferenceGrant", "grant", **spec))[0]


class Site(Simulation):
    """It has the Services `red`, `green` and `blue`, and `far` in the namespace `other`."""

    def __init__(self, **settings):
        super().__init__(default_target_type="ip", **settings)
        for namespace, name in (("shop", "red"), ("shop", "green"), ("shop", "blue"), ("other", "far")):
            self.add_backend(name, namespace)
        self.sandbox.add_certificate("example.com")

    def groups_for(self, path="/", port=80):
        """Returns the weight and the description of each target group that gets such requests."""
        listener = self.aws.listeners().get(port) if self.aws.balancers() else None
        if listener is None:
            return []
        is_alb = listener["Protocol"].startswith("HTTP")
        action = self.aws.action(path, port=port) if is_alb else listener["DefaultActions"][-1]
        groups = {group["TargetGroupArn"]: group for group in self.aws.groups()}
        targets = action.get("ForwardConfig", {}).get("TargetGroups", ())
        return [(target.get("Weight", 1), groups[target["TargetGroupArn"]]) for target in targets]

    def shares(self, path="/", port=80):
        """Returns the percentage of such requests that each Service gets."""
        groups = self.groups_for(path, port)
        shares = {}
        for weight, group in groups:
            tags = self.aws.tags(group["TargetGroupArn"])
            group_id = next(value for key, value in tags.items() if key.endswith("/resource"))
            if weight and not group_id.endswith("@empty"):
                service = group_id.rpartition(":")[0].rpartition("-")[2]
                shares[service] = round(100 * weight / sum(weight for weight, _ in groups))
        return shares

    def accepted(self, name="a", kind="HTTPRoute", namespace=None):
        """Returns the reason and the message of an object's condition Accepted."""
        status = self.cluster.stored(kind, name, namespace)["status"]
        holder = (status.get("parents") or status.get("ancestors") or [status])[0]
        return next((c["reason"], c["message"]) for c in holder["conditions"] if c["type"] == "Accepted")

    def writes_during(self, *objects):
        before = len(self.writes())
        self.deploy(*objects)
        return self.writes()[before:]

    def inherit(self, *objects):
        """Changes the objects while no controller runs, and starts one that has no state, as at a takeover."""
        self.pipeline.stop()
        self.cluster.apply(*objects)
        self.lose_state()
        return self.writes_during()

    def crash_after_each_write(self):
        def crash(call):
            if call in self.writes()[-1:]:
                raise Crash

        self.sandbox.after_call.append(crash)
