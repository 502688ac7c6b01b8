"""What `lbc doctor` says would not survive a rollback to upstream."""

import pytest

from pkg.tools.diagnose.rollback import beyond_upstream
from tests.controller.safe.sites import BOTH_PORTS, OIDC, WWW, https, login
from tests.harness.manifests import (
    custom,
    gateway,
    gateway_class,
    ingress,
    ip_targets,
    outside_class,
    route,
    service,
    tls_secret,
)
from tests.harness.simulation import Simulation

from .test_objects import dry_run

HOST = "shop.example.com"
PATHS = {"/": "red"}
_HOSTS = [{"field": "host-header", "hostHeaderConfig": {"values": [f"{name}.example.com" for name in "abcdef"]}}]
_TLS = {"annotations": {"listen-ports": [{"HTTPS": 443}]}, "tls": [{"hosts": [HOST], "secretName": "tls"}]}


@pytest.mark.parametrize(
    ("feature", "settings"),
    [
        (None, {"annotations": {"lbc/retain": "false"}}),
        ("lbc/retain", {"annotations": {"lbc/retain": "true"}}),
        ("lbc/merge-rules", {"annotations": {"lbc/merge-rules": "true"}}),
        ("rules of more than five values", {"annotations": {"conditions.red": _HOSTS}}),
        ("import of TLS Secrets", _TLS),
    ],
)
def test_an_object_is_listed_with_what_upstream_lacks(feature, settings):
    world = Simulation(import_tls_secrets=True)
    world.add_backend("red")
    world.cluster.apply(tls_secret("tls", HOST))
    world.cluster.apply(ingress(paths=PATHS, **settings))
    world.run(10)
    (text,) = listed(world)
    assert text.startswith(f"Upstream has no {feature}, in use on Ingress shop/web" if feature else "No object")


def listed(world):
    run = dry_run(world)
    with world._running():
        run.finish(stacks_only=True)
        return [step.text for step in beyond_upstream(run)]


def on_ingress(world, ports=BOTH_PORTS, **more):
    return [login(), ingress(paths=PATHS, host=WWW, annotations=https(world, ports) | OIDC | more)]


def on_split(world):
    groups = [{"serviceName": name, "servicePort": 80, "weight": 1} for name in ("red", "blue")]
    split = {"actions.split": {"type": "forward", "forwardConfig": {"targetGroups": groups}}}
    services = (service(name, annotations=OIDC) for name in ("red", "blue"))
    return [login(), *services, ingress(paths={"/": ("split", "use-annotation")}, annotations=https(world) | split)]


def with_spec_tls(world):
    world.sandbox.add_certificate(HOST)
    return [ingress(paths=PATHS, host=HOST, tls=[{"hosts": [HOST]}])]


def on_gateway(*objects, listeners=(), filters=(), **configuration):
    reference = {"group": "gateway.k8s.aws", "kind": "LoadBalancerConfiguration", "name": "edge"}
    routed = route("a", PATHS)
    routed["spec"]["rules"][0]["filters"] = list(filters)
    edge = gateway(*listeners, infrastructure={"parametersRef": reference})
    configured = custom("LoadBalancerConfiguration", "edge", **configuration)
    return [gateway_class(), ip_targets("red"), configured, edge, routed, *objects]


def with_token_on_route(world):
    check = {"type": "jwt-validation", "jwtValidationConfig": {"jwksEndpoint": "https://a.example", "issuer": "a"}}
    reference = {"group": "gateway.k8s.aws", "kind": "ListenerRuleConfiguration", "name": "token"}
    secure = {"protocolPort": "HTTPS:443", "defaultCertificate": world.sandbox.add_certificate(HOST)}
    return on_gateway(
        custom("ListenerRuleConfiguration", "token", actions=[check]),
        listeners=[{}, {"name": "https", "protocol": "HTTPS", "port": 443}],
        filters=[{"type": "ExtensionRef", "extensionRef": reference}],
        listenerConfigurations=[secure],
    )


def on_outside_balancer(world):
    arn = world.sandbox.add_load_balancer("theirs", {80: "HTTP"})
    return [outside_class(arn), ingress(paths=PATHS, ingressClassName="outside")]


_POLICY = custom("BackendTLSPolicy", "tls", targetRefs=[{"group": "", "kind": "Service", "name": "red"}])


@pytest.mark.parametrize(
    ("objects", "words"),
    [
        (on_ingress, "Ingress shop/web. After a rollback it lets plain HTTP reach the backends"),
        (lambda world: on_ingress(world, **{"ssl-redirect": "443"}), "No object"),
        (on_split, "leaves that sign-in out"),
        (with_spec_tls, "port 443 for spec.tls"),
        (lambda world: on_gateway(), "No object"),
        (with_token_on_route, "HTTPRoute shop/a. After a rollback it lets plain HTTP"),
        (lambda world: on_gateway(_POLICY), "BackendTLSPolicy, in use on HTTPRoute shop/a"),
        (lambda world: on_gateway(securityGroupPrefixes=["pl-0123abcd"]), "it admits everybody"),
        (on_outside_balancer, "Ingress shop/web, IngressClass outside. After a rollback it empties their target"),
    ],
)
def test_so_is_each_guard_that_upstream_would_drop_with_what_would_happen(world, objects, words):
    world.deploy(*objects(world), seconds=5)
    (text,) = listed(world)
    assert words in text and world.aws.groups()
