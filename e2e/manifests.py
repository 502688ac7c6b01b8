"""The objects that the tests apply. Every load balancer is public, and admits only the machine that runs them."""

from e2e.target import TAG

ALB = "alb.ingress.kubernetes.io/"
NLB = "service.beta.kubernetes.io/aws-load-balancer-"
# Each pod answers with its name, and exits as soon as it is told to.
_SERVER = "hostname > /tmp/index.html; trap exit TERM; httpd -f -p 8080 -h /tmp & wait"


def _object(api_version, kind, name, annotations=None, **spec):
    return {
        "apiVersion": api_version,
        "kind": kind,
        "metadata": {"name": name, "annotations": annotations or {}},
        "spec": spec,
    }


def deployment(name, replicas=2):
    container = {
        "name": "app",
        "image": "busybox:1.37",
        "command": ["sh", "-c", _SERVER],
        "ports": [{"containerPort": 8080}],
    }
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}}
    return _object(
        "apps/v1", "Deployment", name, replicas=replicas, selector={"matchLabels": {"app": name}}, template=template
    )


def service(name, annotations=None, **spec):
    return _object(
        "v1", "Service", name, annotations, selector={"app": name}, ports=[{"port": 80, "targetPort": 8080}], **spec
    )


def nlb(target, name):
    settings = {
        "type": "external",
        "nlb-target-type": "ip",
        "scheme": "internet-facing",
        "subnets": ",".join(target.subnets),
        "additional-resource-tags": f"{TAG}={target.name}",
    }
    annotations = {NLB + key: value for key, value in settings.items()}
    return service(name, annotations, type="LoadBalancer", loadBalancerSourceRanges=[target.source_cidr])


def ingress(target, name, backend, host="e2e.example", port=None, **more):
    settings = {
        "target-type": "ip",
        "scheme": "internet-facing",
        "subnets": ",".join(target.subnets),
        "inbound-cidrs": target.source_cidr,
        "tags": f"{TAG}={target.name}",
        "target-group-attributes": "deregistration_delay.timeout_seconds=30",
    }
    path = {
        "path": "/",
        "pathType": "Prefix",
        "backend": {"service": {"name": backend, "port": port or {"number": 80}}},
    }
    annotations = {ALB + key: value for key, value in (settings | more).items()}
    rules = [{"host": host, "http": {"paths": [path]}}]
    return _object("networking.k8s.io/v1", "Ingress", name, annotations, ingressClassName="alb", rules=rules)


def binding(name, group, cidr):
    rule = {"from": [{"ipBlock": {"cidr": cidr}}], "ports": [{"protocol": "TCP", "port": 8080}]}
    spec = {"targetGroupARN": group, "serviceRef": {"name": name, "port": 80}, "networking": {"ingress": [rule]}}
    return _object("elbv2.k8s.aws/v1beta1", "TargetGroupBinding", name, **spec)


def gateway(target, name):
    """With its class, its configurations and a route to the Service of that name."""
    api, ours, tags = "gateway.networking.k8s.io/v1", "gateway.k8s.aws/v1beta1", {TAG: target.name}
    settings = {
        "scheme": "internet-facing",
        "sourceRanges": [target.source_cidr],
        "loadBalancerSubnets": [{"identifier": subnet} for subnet in target.subnets],
        "tags": tags,
    }
    parameters = {"parametersRef": {"group": "gateway.k8s.aws", "kind": "LoadBalancerConfiguration", "name": name}}
    listeners = [{"name": "http", "protocol": "HTTP", "port": 80}]
    groups = {"targetReference": {"name": name}, "defaultConfiguration": {"targetType": "ip", "tags": tags}}
    return [
        _object(api, "GatewayClass", target.name, controllerName="gateway.k8s.aws/alb"),
        _object(ours, "LoadBalancerConfiguration", name, **settings),
        _object(ours, "TargetGroupConfiguration", name, **groups),
        _object(api, "Gateway", name, gatewayClassName=target.name, listeners=listeners, infrastructure=parameters),
        _object(
            api, "HTTPRoute", name, parentRefs=[{"name": name}], rules=[{"backendRefs": [{"name": name, "port": 80}]}]
        ),
    ]
