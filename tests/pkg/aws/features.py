"""Each feature's life as three steps, in which it is made, edited and deleted, with the IAM policies that it needs."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from tests.harness import manifests as m
from tests.harness.simulation import Simulation

HOST = "shop.example.com"
HTTPS = {"listen-ports": [{"HTTPS": 443}]}
AUTHORITY = "arn:aws:acm-pca:us-west-2:123456789012:certificate-authority/00000000-0000-4000-8000-000000000001"
COGNITO = {
    "userPoolARN": "arn:aws:cognito-idp:us-west-2:123456789012:userpool/us-west-2_a",
    "userPoolClientID": "client",
    "userPoolDomain": "domain",
}
_KEY_TYPES = {"keyTypes": ["RSA_2048", "EC_prime256v1"]}
STEPS = "made", "edited", "deleted"


@dataclass(frozen=True)
class Feature:
    objects: Callable  # takes the sandbox, and whether they are edited. The last object is the one that asks
    policies: tuple = ()  # beside the standard one
    settings: dict = field(default_factory=dict)


def _alb(sandbox, edited):
    settings = {
        "listen-ports": [{"HTTP": 80}, {"HTTPS": 443}, *[{"HTTP": 81}] * (not edited)],
        "tags": "b=2" if edited else "a=1",
        "load-balancer-attributes": f"idle_timeout.timeout_seconds={70 + edited}",
        "target-group-attributes": f"slow_start.duration_seconds={30 + edited}",
        "listener-attributes.HTTP-80": f"routing.http.response.server.enabled={str(edited).lower()}",
        "healthcheck-path": f"/{edited}",
        "inbound-cidrs": f"10.{int(edited)}.0.0/16",
        "ip-address-type": "dualstack" if edited else "ipv4",
        "ssl-policy": "ELBSecurityPolicy-TLS13-1-2-2021-06" if edited else "ELBSecurityPolicy-2016-08",
        "mutual-authentication": [{"port": 443, "mode": "verify", "trustStore": "clients"}],
        "minimum-load-balancer-capacity": f"CapacityUnits={100 + edited}",
        "subnets": ",".join([subnet.id for subnet in sandbox.subnets if not subnet.public][: 2 + edited]),
    }
    sandbox.add_trust_store("clients")
    hosts = "a.example.com", "c.example.com" if edited else "b.example.com"
    for host in hosts:
        _certificate(sandbox, host)
    paths = {"/a": "blue", "/a/b": "red"} if edited else {"/a": "red", "/b": "green"}
    return [m.ingress("web", paths, annotations=settings, tls=[{"hosts": hosts}])]


def _certificate(sandbox, host):
    return sandbox.add_certificate(host, arn=f"arn:aws:acm:us-west-2:123456789012:certificate/{host}")


def _nlb(sandbox, edited, **annotations):
    return [m.nlb("red", annotations=annotations, loadBalancerSourceRanges=[f"10.{int(edited)}.0.0/16"])]


def _gateway(*listeners, edited):
    return [m.gateway_class(), m.route("app", {"/": "blue" if edited else "red"}), m.gateway(*listeners)]


def _discovering_gateway(sandbox, edited):
    _certificate(sandbox, HOST)
    return _gateway({"protocol": "HTTPS", "port": 443, "hostname": HOST}, edited=edited)


def _importing(sandbox, edited):
    tls = [{"hosts": [HOST], "secretName": "tls"}]
    return [_SECRETS[edited], m.ingress("web", {"/": "red"}, host=HOST, annotations=HTTPS, tls=tls)]


def _importing_gateway(sandbox, edited):
    listener = {"protocol": "HTTPS", "port": 443, "hostname": HOST, "tls": {"certificateRefs": [{"name": "tls"}]}}
    return [_SECRETS[edited], *_gateway(listener, edited=edited)]


def _requesting(sandbox, edited):
    sandbox.add_zone("example.com")
    host = "new.example.com" if edited else HOST
    return [m.ingress("web", {"/": "red"}, host=host, annotations={"create-acm-cert": "true"})]


def _requesting_privately(sandbox, edited):
    settings = {"create-acm-cert": "true", "acm-pca-arn": AUTHORITY} | ({"tags": "a=1"} if edited else {})
    return [m.ingress("web", {"/": "red"}, host=HOST, annotations=settings)]


def _published(sandbox, edited):
    settings = {
        "lbc/endpoint-service": "true",
        "lbc/endpoint-service-principals": f"arn:aws:iam::{111111111111 * (1 + edited)}:root",
        "lbc/endpoint-service-acceptance": str(edited).lower(),
        "additional-resource-tags": "b=2" if edited else "a=1",
    }
    with sandbox.locked() as account:
        for service_id in account.endpoint_services if edited else ():
            sandbox.connect_endpoint(service_id, "111111111111")
    return _nlb(sandbox, False, **settings)


def _accelerated(sandbox, edited):
    listeners = [([80, 81], ["Ingress/web"], [(81, 8081)])] if edited else [([80], ["Ingress/web"]), ([90], [])]
    accelerator = m.accelerator(*listeners, tags={"b": "2"} if edited else {"a": "1"})
    return [m.ingress("web", {"/": "red"}), accelerator]


def _on_an_outside_alb(sandbox, edited):
    arn = sandbox.add_load_balancer("theirs", {80: "HTTP"})
    paths = {"/a": "blue", "/c": "red"} if edited else {"/a": "red", "/b": "green"}
    return [m.outside_class(arn), m.ingress("web", paths, ingressClassName="outside")]


def _adopting(sandbox, edited):
    arn = sandbox.add_load_balancer("legacy", {80: "HTTP"})
    tags = {"elbv2.k8s.aws/cluster": "demo", "ingress.k8s.aws/stack": "shop/web"}
    tags["ingress.k8s.aws/resource"] = "LoadBalancer"
    if not edited:  # as its owner does, by the command that `lbc adopt` prints
        sandbox.call("elbv2", "AddTags", ResourceArns=[arn], Tags=[{"Key": k, "Value": v} for k, v in tags.items()])
    settings = {"lbc/adopt": arn, "lbc/accept-takeover": "true"}
    return [m.ingress("web", {"/": "blue" if edited else "red"}, annotations=settings)]


def _annotated(made, edited):
    """An Ingress. `made` and `edited` take the sandbox, and return its annotations."""
    return lambda sandbox, is_edited: [
        m.ingress("web", {"/": "red"}, annotations=(edited if is_edited else made)(sandbox))
    ]


def _signing_in(sandbox, edited):
    settings = {"certificate-arn": _certificate(sandbox, HOST), "auth-type": "cognito", "auth-idp-cognito": COGNITO}
    return [m.ingress("web", {"/": "blue" if edited else "red"}, annotations=settings)]


def _bound(sandbox, edited):
    rule = {"from": [{"ipBlock": {"cidr": "10.0.0.0/16"}}], "ports": [{"protocol": "TCP", "port": 8080}]}
    group = sandbox.add_target_group(name="theirs")
    return [m.binding(group, service="blue" if edited else "red", networking={"ingress": [rule]})]


def _with_gate(name):
    return {"feature_gates": {name: True}}


_SECRETS = [m.tls_secret("tls", HOST) for _ in range(2)]
FEATURES = {
    "an ALB": Feature(_alb),
    "an NLB": Feature(_nlb),
    "a Gateway": Feature(_discovering_gateway),
    "a binding": Feature(_bound),
    "Cognito": Feature(_signing_in),
    "an outside ALB": Feature(_on_an_outside_alb),
    "adoption": Feature(_adopting),
    "WAF": Feature(
        _annotated(
            lambda sandbox: {"wafv2-acl-arn": sandbox.add_web_acl("strict")}, lambda _: {"wafv2-acl-arn": "none"}
        )
    ),
    "WAF Classic": Feature(_annotated(lambda _: {"waf-acl-id": "1234"}, lambda _: {"waf-acl-id": "none"})),
    "Shield": Feature(
        _annotated(lambda _: {"shield-advanced-protection": "true"}, lambda _: {"shield-advanced-protection": "false"})
    ),
    "WAF by name": Feature(
        _annotated(*[lambda sandbox: {"wafv2-acl-name": sandbox.add_web_acl("strict").split("/")[-2]}] * 2),
        ("lookups",),
    ),
    "an import": Feature(_importing, ("tls-secrets",), {"import_tls_secrets": True}),
    "a Gateway's import": Feature(_importing_gateway, ("tls-secrets",), {"import_tls_secrets": True}),
    "a request": Feature(_requesting, ("certificates",), _with_gate("EnableCertificateManagement")),
    "a private request": Feature(_requesting_privately, ("certificates",), _with_gate("EnableCertificateManagement")),
    "PrivateLink": Feature(_published, ("endpoint-services",)),
    "an accelerator": Feature(_accelerated, ("accelerators",), _with_gate("GlobalAcceleratorController")),
}


class Life:
    """One feature in a world of its own, under the policies that it needs."""

    def __init__(self, name, **settings):
        self.feature = FEATURES[name]
        self.world = Simulation(default_target_type="ip", **self.feature.settings | settings)
        for backend in ("red", "green", "blue"):
            self.world.add_backend(backend)
        self.role = self.world.restrict("standard", *self.feature.policies)
        self.objects = []
        self.certificates_seen = set()
        self.world.sandbox.before_call.append(self._look_at_certificates)
        self.world.sandbox.after_call.append(self._look_at_certificates)

    def _look_at_certificates(self, call):
        """The sandbox issues a certificate when somebody looks at it, which a read that lags does only to a copy."""
        if call.service == "acm":
            listed = self.world.sandbox.call("acm", "ListCertificates", Includes=_KEY_TYPES)["CertificateSummaryList"]
            self.certificates_seen.update(summary["CertificateArn"] for summary in listed)

    def begin(self, step):
        cluster = self.world.cluster
        if step == "deleted":
            for obj in reversed(self.objects):
                if obj["kind"] not in ("IngressClass", "GatewayClass"):
                    cluster.remove(obj["kind"], obj["metadata"]["name"])
            return
        self.objects = self.feature.objects(self.world.sandbox, step == "edited")
        for obj in self.objects:
            if obj["kind"] == "Service":
                self.world.add_backend(obj["metadata"]["name"], service=obj)
            else:
                cluster.apply(obj)
        if step == "edited" and self.objects[0]["kind"] == "Secret":  # the simulation has no watch on Secrets
            self.world.restart()

    def take(self, *steps, seconds=40):
        for step in steps:
            self.begin(step)
            self.world.run(seconds)

    def asker(self):
        """The object that asks for the feature, as stored. None once it has gone."""
        return self.world.cluster.stored(self.objects[-1]["kind"], self.objects[-1]["metadata"]["name"])

    def address(self):
        status = self.asker().get("status", {}) if self.objects else {}
        return [status.get(field) for field in ("loadBalancer", "addresses", "dnsName")]

    def warnings(self):
        return [event["message"] for event in self.world.cluster.events if event["type"] == "Warning"]

    def in_aws(self):
        """All that the account holds, without the ids that depend on the order of creation."""
        world = self.world
        with world.sandbox.locked() as account:
            parts = [*world.aws.everything(), *account.endpoint_services.values(), *account.accelerators.values()]
            parts += [(each.domains, each.status, each.body, len(each.users)) for each in account.certificates.values()]
            parts += [(each.web_acls, arn in account.protections) for arn, each in account.load_balancers.items()]
        parts += [*world.sandbox.cnames(), *world.aws.targets()]
        return sorted(re.sub(r"[0-9a-f-]{12,}", "ID", _in_order(part)) for part in parts)


def _in_order(value):
    if isinstance(value, dict):
        value = [f"{key}={_in_order(inner)}" for key, inner in value.items()]
    return f"[{', '.join(sorted(map(_in_order, value)))}]" if isinstance(value, list | tuple) else str(value)
