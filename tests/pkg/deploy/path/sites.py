"""An Ingress, a Service or a Gateway with every optional feature, and the edits that switch those on and off."""

from dataclasses import dataclass

from hypothesis import strategies as st

from tests.harness import manifests

OFFICE, CLIENT, STRANGER = "10.0.20.0/24", "10.0.20.1", "10.0.21.1"  # in the VPC, and in no subnet
BACKENDS = "red", "green"
CHECK_PORT = 9090
CERTIFICATE = "arn:aws:acm:us-west-2:123456789012:certificate/"
SHARED_SECRET = "shared"
# A user's own security groups, with whom each admits. The user has opened the nodes to both.
OWN_GROUPS = {"open": "0.0.0.0/0", "closed": OFFICE}
# By a load balancer's type: an attribute, its default, and another value.
ATTRIBUTES = {
    "application": ("idle_timeout.timeout_seconds", "60", "30"),
    "network": ("load_balancing.cross_zone.enabled", "false", "true"),
}


@dataclass(frozen=True)
class Site:
    """What the kinds share. Of a group's members, only the first sets what the group shares."""

    name: str
    backend: str = "red"
    group: str = ""
    scheme: str = "internal"
    sources: bool = False  # only the office is admitted
    own_group: str = ""
    attribute: bool = False
    multi_cluster: bool = False
    check_port: bool = False
    certificate: str = ""  # named, requested, or a Secret's name
    secure_port: int = 443
    redirects: bool = False
    frontend: bool = False
    published: bool = False
    state: str = "working"  # or paused, broken, handed over

    @property
    def host(self):
        return f"{self.name}.example.com"

    @property
    def ports(self):
        return {80, self.secure_port} if self.certificate else {80}

    @property
    def shuts_out_strangers(self):
        return self.own_group == "closed" if self.own_group else self.sources

    def _annotations(self, attributes_key, balancer_type, **named):
        key, _, value = ATTRIBUTES[balancer_type]
        annotations = {
            "scheme": self.scheme,
            "lbc/replace-load-balancer": self.scheme,
            "lbc/paused": self.state == "paused",
            "security-groups": self.own_group,
            attributes_key: self.attribute and f"{key}={value}",
            "multi-cluster-target-group": self.multi_cluster,
            "healthcheck-port": self.check_port and CHECK_PORT,
            "healthcheck-timeout" + "-seconds" * (balancer_type == "application"): self.state == "broken" and "soon",
        }
        annotations |= {name.replace("_", "-"): value for name, value in named.items()}
        return {name: value for name, value in annotations.items() if value}

    def addresses(self, stored):
        """Those that the object shows, its own load balancer's first."""
        return [shown["hostname"] for shown in stored.get("status", {}).get("loadBalancer", {}).get("ingress") or ()]

    def is_applied(self, cluster):
        return cluster.status(self.name, self.kind).get("reason") == "Applied"


class IngressSite(Site):
    kind = "Ingress"

    def apply(self, world):
        annotations = self._annotations(
            "load-balancer-attributes",
            "application",
            listen_ports=[{"HTTP" if port == 80 else "HTTPS": port} for port in sorted(self.ports)],
            inbound_cidrs=self.sources and not self.own_group and OFFICE,
            certificate_arn=self.certificate == "named" and CERTIFICATE + self.name,
            create_acm_cert=self.certificate == "requested",
            ssl_redirect=self.redirects and self.certificate and str(self.secure_port),
            enable_frontend_nlb=self.frontend,
            frontend_nlb_scheme=self.frontend and self.scheme,
        )
        annotations |= {"group.name": self.group} if self.group else {}
        has_secret = self.certificate not in ("", "named", "requested")
        made = manifests.ingress(
            self.name,
            {"/": self.backend},
            host=self.host,
            annotations=annotations,
            tls=has_secret and [{"hosts": [self.host], "secretName": self.certificate}],
            ingressClassName="nginx" if self.state == "handed over" else "alb",
        )
        world.cluster.apply(made)


class ServiceSite(Site):
    """The one named `bare` has an NLB without security groups. Each is its own backend."""

    kind = "Service"

    @property
    def ports(self):
        return {{"queue": 7001, "cache": 7002, "bare": 7003}[self.name]}

    def apply(self, world):
        annotations = self._annotations("attributes", "network", disable_nlb_sg=self.name == "bare")
        annotations |= {"lbc/group": self.group} if self.group else {}
        if self.published:
            annotations |= {"lbc/endpoint-service": "true", "lbc/endpoint-service-acceptance": "false"}
        ports = [{"name": "tcp", "port": port} for port in self.ports]
        ranges = [OFFICE] if self.sources and not self.own_group else []
        service = manifests.nlb(self.name, annotations=annotations, ports=ports, loadBalancerSourceRanges=ranges)
        world.add_backend(self.name, service=service)


class GatewaySite(Site):
    kind = "Gateway"

    def apply(self, world):
        key, _, value = ATTRIBUTES["application"]
        settings = {
            "scheme": self.scheme,
            "sourceRanges": self.sources and not self.own_group and [OFFICE],
            "securityGroups": self.own_group and [self.own_group],
            "loadBalancerAttributes": self.attribute and [{"key": key, "value": value}],
        }
        settings = {name: value for name, value in settings.items() if value}
        world.cluster.apply(manifests.custom("LoadBalancerConfiguration", self.name, **settings))
        for backend in BACKENDS:
            defaults = {"targetType": "ip", "enableMultiCluster": self.multi_cluster}
            defaults |= {"healthCheckConfig": {"healthCheckPort": str(CHECK_PORT)}} if self.check_port else {}
            spec = {"targetReference": {"name": backend}, "defaultConfiguration": defaults}
            world.cluster.apply(manifests.custom("TargetGroupConfiguration", backend, **spec))
        world.cluster.apply(self._gateway(), *self._routes())

    def _gateway(self):
        secure = {"name": "https", "protocol": "HTTPS", "port": self.secure_port, "hostname": self.host}
        secure |= {} if self.certificate == "named" else {"tls": {"certificateRefs": [{"name": self.certificate}]}}
        parameters = {"group": "gateway.k8s.aws", "kind": "LoadBalancerConfiguration", "name": self.name}
        listeners = [{}, secure] if self.certificate else [{}]
        made = manifests.gateway(*listeners, name=self.name, infrastructure={"parametersRef": parameters})
        paused = {"lbc/paused": "true"} if self.state == "paused" else {}
        made["metadata"]["annotations"] = {"lbc/replace-load-balancer": self.scheme} | paused
        return made

    def _routes(self):
        for section in ("http", "https"):
            parent = {"name": self.name, "sectionName": section}
            route = manifests.route(section, {"/": self.backend}, parent=parent, hostnames=[self.host])
            if section == "http" and self.redirects and self.certificate:
                redirect = {"scheme": "https", "port": self.secure_port, "statusCode": 301}
                route["spec"]["rules"] = [{"filters": [{"type": "RequestRedirect", "requestRedirect": redirect}]}]
            yield route

    def addresses(self, stored):
        return [shown["value"] for shown in stored.get("status", {}).get("addresses") or ()]

    def is_applied(self, cluster):
        conditions = cluster.stored("Gateway", self.name)["status"]["conditions"]
        return any((condition["type"], condition["status"]) == ("Programmed", "True") for condition in conditions)


def edits(**choices):
    """One to three fields, each with one of its values."""
    pairs = [(name, value) for name, values in choices.items() for value in values]
    return st.lists(st.sampled_from(pairs), min_size=1, max_size=3).map(dict)


SWITCH = False, True
OF_ALL = {"sources": SWITCH, "attribute": SWITCH, "multi_cluster": SWITCH, "check_port": SWITCH}
STATES = "working", "working", "paused", "broken"
