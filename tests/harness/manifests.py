"""Small manifests. They have no namespace: `lab.apply` fills in its own.

Annotation keys without a slash get the kind's prefix, and values that are not text become JSON:
`ingress(annotations={"listen-ports": [{"HTTP": 80}]})`. Further keyword arguments go into `spec`.
"""

import json

from pkg.sandbox.pki import tls_data

ALB = "alb.ingress.kubernetes.io/"
NLB = "service.beta.kubernetes.io/aws-load-balancer-"
GATE = "target-health.elbv2.k8s.aws/"


def _object(kind, name, spec, annotations=None, prefix="", labels=None):
    annotations = {
        key if "/" in key else prefix + key: value if isinstance(value, str) else json.dumps(value)
        for key, value in (annotations or {}).items()
    }
    return {"kind": kind, "metadata": {"name": name, "annotations": annotations, "labels": labels or {}}, "spec": spec}


def service(name="web", *, annotations=None, **spec):
    """A NodePort Service that sends port 80 (`http`) to port 8080 of the pods labelled `app=NAME`."""
    ports = [{"name": "http", "port": 80, "targetPort": 8080}]
    return _object(
        "Service", name, {"type": "NodePort", "selector": {"app": name}, "ports": ports} | spec, annotations, ALB
    )


def nlb(name="web", *, annotations=None, **spec):
    """A LoadBalancer Service of our class, with ip targets."""
    spec = service(name, type="LoadBalancer", loadBalancerClass="service.k8s.aws/nlb")["spec"] | spec
    return _object("Service", name, spec, {"nlb-target-type": "ip"} | (annotations or {}), NLB)


def backend(name="web", port=80):
    return {"service": {"name": name, "port": {"number" if isinstance(port, int) else "name": port}}}


def ingress(name="web", paths=None, *, host=None, annotations=None, **spec):
    """Of class `alb`, with ip targets. `paths` maps a prefix to a Service's name or to (name, port)."""
    routes = [
        {"path": path, "pathType": "Prefix", "backend": backend(to) if isinstance(to, str) else backend(*to)}
        for path, to in (paths or {"/": "web"}).items()
    ]
    rule = {"http": {"paths": routes}} | ({"host": host} if host else {})
    spec = {key: value for key, value in ({"ingressClassName": "alb", "rules": [rule]} | spec).items() if value}
    return _object("Ingress", name, spec, {"target-type": "ip"} | (annotations or {}), ALB)


def ingress_class(name="alb", *, params=None, controller="ingress.k8s.aws/alb", annotations=None):
    reference = {"parameters": {"apiGroup": "elbv2.k8s.aws", "kind": "IngressClassParams", "name": params}}
    return _object("IngressClass", name, {"controller": controller} | (reference if params else {}), annotations)


def class_params(name="alb", **spec):
    return _object("IngressClassParams", name, spec)


def binding(arn, name="web", *, service="web", port=80, **spec):
    """With ip targets. A field that is given as None is left out."""
    spec = {"targetGroupARN": arn, "targetType": "ip", "serviceRef": {"name": service, "port": port}} | spec
    return _object("TargetGroupBinding", name, {key: value for key, value in spec.items() if value is not None})


def pod(name="web-0", *, app="web", gates=(), labels=None, annotations=None, **spec):
    """Listens on 8080 (`http`). `gates` are names of bindings."""
    container = {"name": "app", "image": "app", "ports": [{"name": "http", "containerPort": 8080}]}
    spec = {"containers": [container], "readinessGates": [{"conditionType": GATE + gate} for gate in gates]} | spec
    return _object("Pod", name, spec, annotations, labels={"app": app} | (labels or {}))


def deployment(name="web", replicas=2, *, image="app", gates=(), **spec):
    """Another `image` starts a rollout."""
    template = pod(app=name, gates=gates)
    template["spec"]["containers"][0]["image"] = image
    template = {"metadata": {"labels": {"app": name}}, "spec": template["spec"]}
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template} | spec
    return _object("Deployment", name, spec)


def member(name, paths, group="g", **annotations):
    """An Ingress of a group. Underscores in the names of annotations become hyphens."""
    named = {key.replace("_", "-"): value for key, value in annotations.items()}
    return ingress(name, paths, annotations={"group.name": group} | named)


def custom(kind, name, /, **spec):
    """An object of any kind that has only a spec, such as a Gateway."""
    return _object(kind, name, spec)


def gateway_class(name="alb"):
    return custom("GatewayClass", name, controllerName=f"gateway.k8s.aws/{name}")


def gateway(*listeners, name="gw", **spec):
    listeners = [{"name": "http", "protocol": "HTTP", "port": 80} | given for given in listeners or [{}]]
    return custom("Gateway", name, **{"gatewayClassName": "alb", "listeners": listeners} | spec)


def route(name, paths, *, parent=None, **spec):
    """An HTTPRoute. `paths` maps a prefix to a Service's name, or to a whole backendRef."""
    rules = [
        {
            "matches": [{"path": {"type": "PathPrefix", "value": path}}],
            "backendRefs": [{"name": to, "port": 80} if isinstance(to, str) else to],
        }
        for path, to in paths.items()
    ]
    return custom("HTTPRoute", name, **{"parentRefs": [{"name": "gw"} | (parent or {})], "rules": rules} | spec)


def ip_targets(name, **settings):
    """The TargetGroupConfiguration that gives a Gateway's backend ip targets."""
    configuration = {"targetType": "ip"} | settings
    return custom("TargetGroupConfiguration", name, targetReference={"name": name}, defaultConfiguration=configuration)


def tls_secret(name, *hosts, now=1_800_000_000, **options):
    return {"kind": "Secret", "metadata": {"name": name}, "data": tls_data(*hosts, now=now, **options)}


def outside_class(arn, priorities="100-199", name="outside"):
    return ingress_class(name, annotations={"lbc/load-balancer": arn, "lbc/rule-priorities": priorities})


def accelerator(*listeners, name="fast", **spec):
    """Each listener is its ports, its endpoints as `Kind/name`, and perhaps its overrides as pairs of ports."""

    def listener(ports, endpoints, overrides=()):
        group = {
            "endpoints": [dict(zip(("type", "name"), one.split("/"), strict=True)) for one in endpoints],
            "portOverrides": [{"listenerPort": outer, "endpointPort": inner} for outer, inner in overrides],
        }
        spans = [{"fromPort": port, "toPort": port} for port in ports]
        return {"protocol": "TCP", "portRanges": spans, "endpointGroups": [group]}

    return custom("GlobalAccelerator", name, listeners=[listener(*one) for one in listeners], **spec)


def placed(namespace, *objects):
    return [obj | {"metadata": obj["metadata"] | {"namespace": namespace}} for obj in objects]
