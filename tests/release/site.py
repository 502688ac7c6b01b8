"""A cluster that uses every optional feature, and a request for each."""

import base64
import json
import time

from tests.harness import manifests as m
from tests.harness.waiting import wait_for

from .traffic import Probe

PATIENCE = 120
POLICIES = "standard", "certificates", "tls-secrets", "accelerators", "endpoint-services"
VALUES = {
    "importTLSSecrets": True,
    "clusterSecretsPermissions": {"allowAllSecrets": True},
    "controllerConfig": {"featureGates": {"EnableCertificateManagement": True, "GlobalAcceleratorController": True}},
}
_LABELS = {"elbv2.k8s.aws/pod-readiness-gate-inject": "enabled", "lbc/safe-termination": "enabled"}
_HTTPS = {"listen-ports": [{"HTTPS": 443}]}
_OIDC = {name: f"https://idp.example.com/{name}" for name in ("authorizationEndpoint", "tokenEndpoint")}
_OIDC |= {"issuer": "https://idp.example.com", "userInfoEndpoint": "https://idp.example.com/me", "secretName": "oidc"}
_HOSTS = [f"{country}.example.com" for country in ("de", "es", "fr", "it", "nl", "pl")]


def build(lab):
    """Returns the probes by feature, once each has an address. A controller must be running."""
    lab.add_namespace(lab.namespace, _LABELS)
    for name in ("web", "other", "rolling"):
        lab.apply(m.deployment(name), m.service(name))
    outside = lab.sandbox.add_load_balancer("theirs", {80: "HTTP", 81: "HTTP"})
    lab.apply(*_certificates(lab), *_ingresses(lab, outside), *_services(), *_gateway())
    lab.apply(m.accelerator(([80], ["Ingress/rolling"])))
    _bind_for_two_clusters(lab, outside)
    probes = _probes(lab)
    _connect_consumer(lab)
    return probes


def leave_changes_waiting(lab):
    """Edits the paused Ingress, and deletes the retained one."""
    lab.apply(m.ingress("paused", {"/": "other"}, annotations={"lbc/paused": "true"}))
    lab.delete("Ingress", "retained")
    wait_for(lambda: reasons(lab)["paused"] == "Paused" and not lab.get("Ingress", "retained"), PATIENCE)


def reasons(lab):
    """The reason in each `lbc/status`, by the object's name."""
    objects = [obj["metadata"] for obj in (*lab.list("Ingress"), *lab.list("Service"))]
    statuses = {metadata["name"]: metadata.get("annotations", {}).get("lbc/status") for metadata in objects}
    return {name: json.loads(status).get("reason") for name, status in statuses.items() if status}


def roll(lab, image):
    """Replaces the pods of `rolling`, which must get their gates from the webhook."""

    def is_done():
        pods = lab.api.list("Pod", lab.namespace, "app=rolling")
        return {pod["spec"]["containers"][0]["image"] for pod in pods} == {image} and pods

    lab.apply(m.deployment("rolling", image=image))
    assert all(pod["spec"].get("readinessGates") for pod in wait_for(is_done, PATIENCE))


def _certificates(lab):
    lab.sandbox.add_zone("example.com")
    client = {key: base64.b64encode(b"text").decode() for key in ("clientID", "clientSecret")}
    sign_in = {"auth-type": "oidc", "auth-idp-oidc": _OIDC}
    sign_in["certificate-arn"] = lab.sandbox.add_certificate("oidc.example.com")
    tls = [{"hosts": ["imported.example.com"], "secretName": "tls"}]
    return [
        m.tls_secret("tls", "imported.example.com", now=time.time()),
        {"kind": "Secret", "metadata": {"name": "oidc"}, "data": client},
        m.ingress("imported", host="imported.example.com", annotations=_HTTPS, tls=tls),
        m.ingress("requested", host="requested.example.com", annotations=_HTTPS | {"create-acm-cert": "true"}),
        m.ingress("oidc", host="oidc.example.com", annotations=_HTTPS | sign_in),
    ]


def _ingresses(lab, outside):
    legacy = lab.sandbox.add_load_balancer("legacy", {80: "HTTP"})
    tags = {"elbv2.k8s.aws/cluster": lab.cluster_name, "ingress.k8s.aws/stack": f"{lab.namespace}/adopted"}
    tags["ingress.k8s.aws/resource"] = "LoadBalancer"
    lab.aws.elb("AddTags", ResourceArns=[legacy], Tags=[{"Key": key, "Value": value} for key, value in tags.items()])
    hosts = [{"field": "host-header", "hostHeaderConfig": {"values": _HOSTS}}]
    return [
        m.outside_class(outside),
        m.ingress("outside", ingressClassName="outside"),
        m.ingress("adopted", annotations={"lbc/adopt": legacy, "lbc/accept-takeover": "true"}),
        m.ingress("rolling", {"/": "rolling"}),
        m.ingress("fronted", annotations={"enable-frontend-nlb": "true"}),
        m.ingress("paused"),
        m.ingress("retained", annotations={"lbc/retain": "true"}),
        m.ingress("long", annotations={"conditions.web": hosts}),
    ]


def _services():
    def nlb(name, port, annotations):
        ports = [{"port": port, "targetPort": 8080}]
        return m.nlb(name, annotations=annotations, selector={"app": "web"}, ports=ports)

    published = {"lbc/endpoint-service": "true", "lbc/endpoint-service-acceptance": "false"}
    published["lbc/endpoint-service-principals"] = "arn:aws:iam::111111111111:root"
    shared = {"lbc/group": "data"}
    return [nlb("broker", 5672, shared), nlb("search", 9200, shared), nlb("published", 80, published)]


def _gateway():
    return [m.gateway_class(), m.ip_targets("web"), m.gateway(), m.route("app", {"/": "web"})]


def _bind_for_two_clusters(lab, outside):
    """The other cluster's target is a pod that the binding does not select."""
    group = lab.sandbox.add_target_group(name="two-clusters")
    balancer = lab.aws.elb("DescribeLoadBalancers", LoadBalancerArns=[outside])["LoadBalancers"][0]
    listener = lab.aws.listeners(balancer)[81]["ListenerArn"]
    lab.aws.elb("ModifyListener", ListenerArn=listener, DefaultActions=[{"Type": "forward", "TargetGroupArn": group}])
    lab.apply(m.pod("web-remote", app="remote"))
    address = wait_for(lambda: lab.get("Pod", "web-remote")["status"].get("podIP"))
    lab.aws.elb("RegisterTargets", TargetGroupArn=group, Targets=[{"Id": address, "Port": 8080}])
    rule = {"from": [{"securityGroup": {"groupID": balancer["SecurityGroups"][0]}}], "ports": [{"port": 8080}]}
    lab.apply(m.binding(group, "two-clusters", multiClusterTargetGroup=True, networking={"ingress": [rule]}))


def _connect_consumer(lab):
    def published():
        with lab.sandbox.locked() as account:
            return list(account.endpoint_services)

    wait_for(lambda: reasons(lab).get("published") == "Applied", PATIENCE)
    lab.sandbox.connect_endpoint(*published(), "111111111111")


def _probes(lab):
    def addresses(kind, name):
        status = lab.get(kind, name).get("status", {})
        names = [entry["hostname"] for entry in status.get("loadBalancer", {}).get("ingress", ())]
        names += [entry["value"] for entry in status.get("addresses", ())]
        return names + ([status["dnsName"]] if status.get("dnsName") else [])

    def address(kind, name, index=0):
        return wait_for(lambda: addresses(kind, name)[index:], PATIENCE)[0]

    plain = "outside", "adopted", "rolling", "fronted", "paused", "retained"
    probes = {name: Probe(address("Ingress", name)) for name in plain}
    for name in ("imported", "requested", "oidc"):
        probes[name] = Probe(address("Ingress", name), 443, f"{name}.example.com")
    for name, port in {"broker": 5672, "search": 9200, "published": 80}.items():
        probes[name] = Probe(address("Service", name), port)
    return probes | {
        "frontend NLB": Probe(address("Ingress", "fronted", 1)),
        "long": Probe(address("Ingress", "long"), host=_HOSTS[-1]),
        "two clusters": Probe(address("Ingress", "outside"), 81),
        "gateway": Probe(address("Gateway", "gw")),
        "accelerator": Probe(address("GlobalAccelerator", "fast")),
    }
