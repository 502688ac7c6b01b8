"""Who can reach which backend through a sandbox's ALBs, by the sandbox's rules and none of the controller's code."""

import itertools
from dataclasses import dataclass
from ipaddress import ip_address, ip_network

from pkg.sandbox.answering import Incoming, admits, matching_rule
from tests.pkg.deploy.tenants import COMPANY, EVERYBODY, HOSTS, OFFICE, PREFIXES, PUBLIC, WEB_ACLS

# For each range a client that is in no narrower one, the widest first.
CLIENTS = {EVERYBODY: "203.0.113.9", COMPANY: "10.2.0.1", OFFICE: "10.1.0.1"}
REQUESTS = [
    Incoming("GET", host, path, "", [], CLIENTS[OFFICE])
    for host, path in itertools.product((*HOSTS, "other.example.com", "example.org"), PREFIXES)
]
_WEB_ACL_NAMES = {arn: name for name, arn in WEB_ACLS.items()}


@dataclass(frozen=True)
class Route:
    """A rule that forwards to the Services of one Ingress."""

    port: int
    host: str
    prefix: str
    owner: str
    services: tuple[str, ...]
    signs_in: bool


@dataclass(frozen=True)
class Alb:
    arn: str
    settings: dict[str, str]  # in force, by the names that `Tenant.settings` uses
    routes: set[Route]  # also those that another rule shadows
    answers: dict[tuple[int, str, str], Route]  # by port, host and path

    def gaps(self, route, guards):
        """The ways in which a request that takes this route gets round these guards."""
        sources = self.settings[f"sources of {route.port}"]
        if not sources:
            return
        if guards.sign_in and not route.signs_in:
            yield "without a sign-in"
        if guards.web_acl and guards.web_acl != self.settings["web ACL"]:
            yield "past its web ACL"
        for entrance in ("scheme", "frontend"):
            if guards.internal and self.settings[entrance] == PUBLIC:
                yield f"by a public {entrance}"
        for client in CLIENTS.values():
            if guards.sources and _contains(sources, client) and not _contains(guards.sources, client):
                yield f"from {client}"


def _contains(cidr, address):
    return ip_address(address) in ip_network(cidr)


def read_albs(account):
    """Each ALB, by the name of its stack."""
    return {
        account.tags.of(balancer.arn)["ingress.k8s.aws/stack"]: _read_alb(account, balancer)
        for balancer in account.load_balancers.values()
        if balancer.is_application
    }


def _read_alb(account, balancer):
    settings = {
        "scheme": balancer.description["Scheme"],
        "frontend": _frontend_scheme(account, balancer),
        "web ACL": _WEB_ACL_NAMES.get(balancer.web_acls.get("wafv2"), "none"),
    }
    routes, answers = {}, {}
    for port, listener in balancer.listeners.items():
        admitted = (cidr for cidr, client in CLIENTS.items() if admits(account, listener, client))
        settings[f"sources of {port}"] = next(admitted, "")
        for rule in listener.rules.values():
            if rule.actions[-1]["Type"] == "forward":
                routes[rule.arn] = _route(account, port, rule)
        for request in REQUESTS:
            if route := routes.get(matching_rule(listener, request).arn):
                answers[port, request.host, request.path] = route
    return Alb(balancer.arn, settings, set(routes.values()), answers)


def _frontend_scheme(account, balancer):
    for group_arn in balancer.target_of:
        for frontend in account.load_balancers.values():
            if group_arn in frontend.target_groups:
                return frontend.description["Scheme"]
    return ""


def _route(account, port, rule):
    values = {}
    for condition in rule.conditions:
        config = next(value for key, value in condition.items() if key.endswith("Config"))
        values[condition["Field"]] = config["Values"][0]
    # The id of a target group is NAMESPACE/INGRESS-SERVICE:PORT.
    groups = rule.actions[-1]["ForwardConfig"]["TargetGroups"]
    ids = [account.tags.of(group["TargetGroupArn"])["ingress.k8s.aws/resource"] for group in groups]
    backends = [group_id.partition("/")[2].partition(":")[0].split("-") for group_id in ids]
    return Route(
        port=port,
        host=values.get("host-header", ""),
        prefix=values.get("path-pattern", "/").removesuffix("*"),
        owner=backends[0][0],
        services=tuple(sorted(service for _, service in backends)),
        signs_in=rule.actions[0]["Type"] == "authenticate-cognito",
    )
