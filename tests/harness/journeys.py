"""A request's whole path, by the sandbox's rules and none of the controller's code.

It begins at an entrance, and passes security groups, a frontend NLB, a certificate, redirects, a rule and node rules.
"""

from dataclasses import dataclass
from urllib.parse import urlsplit

from pkg.sandbox.answering import Answerer, Incoming
from pkg.sandbox.services.elbv2.targets import receiving

_MOST_REDIRECTS = 3
_ANSWERER = Answerer(lambda target, port, request: target)


class Lost(Exception):
    """Says where a request has ended."""


@dataclass(frozen=True)
class Address:
    name: str

    def balancers(self, account, port):
        named = [arn for arn, balancer in account.load_balancers.items() if _dns_name(balancer) == self.name]
        return named or [self.name]


def _dns_name(balancer):
    return balancer.description["DNSName"].lower()


@dataclass(frozen=True)
class PrivateLink:
    service: str
    endpoint: str

    def balancers(self, account, port):
        service = account.endpoint_services.get(self.service)
        if not service or service["Connections"].get(self.endpoint) != "available":
            raise Lost("the consumer is not connected")
        return service["NetworkLoadBalancerArns"]


@dataclass(frozen=True)
class _Edge:
    """An accelerator as one of its edge locations has it."""

    ports: frozenset
    endpoints: frozenset

    def balancers(self, account, port):
        if port not in self.ports or not self.endpoints:
            raise Lost(f"the accelerator does not pass port {port} on")
        return sorted(self.endpoints)


class Accelerator:
    """The account's only one. Until AWS has deployed a change, an edge location may have any state since the last."""

    def __init__(self):
        self.edges = []

    def look(self, account):
        """Call it after each write, and when time has passed."""
        ports, endpoints = set(), set()
        for resource in account.accelerators.values():
            for span in resource.get("PortRanges", ()):
                ports.update(range(span["FromPort"], span["ToPort"] + 1))
            endpoints.update(endpoint["EndpointId"] for endpoint in resource.get("EndpointDescriptions", ()))
        is_deploying = any(account.now < at + account.knobs.seconds_to_deploy for at in account.changed_at.values())
        earlier = self.edges if is_deploying else []
        self.edges = list(dict.fromkeys([*earlier, _Edge(frozenset(ports), frozenset(endpoints))]))


def targets_reached(account, entrance, host, port, source, redirects=_MOST_REDIRECTS):
    """The addresses of the targets that such requests may end at. Raises Lost if any ends elsewhere."""
    if isinstance(entrance, Accelerator):
        return set().union(*(targets_reached(account, edge, host, port, source) for edge in entrance.edges))
    targets = set()
    for arn in entrance.balancers(account, port):
        if arn not in account.load_balancers:
            raise Lost(f"{arn} does not exist")
        balancer = account.load_balancers[arn]
        if port not in balancer.listeners:
            raise Lost(f"{_dns_name(balancer)} has no port {port}")
        listener = balancer.listeners[port]
        reply = _ANSWERER.reply(account, listener, Incoming("GET", host, "/", "", [], source))
        if reply is None:
            raise Lost(f"{_dns_name(balancer)} drops the connection to port {port}")
        _check_certificate(account, listener, host)
        if reply.is_from_target:
            targets.add(reply.body)
        elif "Location" in reply.headers and redirects:
            onward = urlsplit(reply.headers["Location"]).port
            targets |= targets_reached(account, entrance, host, onward, source, redirects - 1)
        else:
            raise Lost(f"{_dns_name(balancer)} answers {reply.status} on port {port}")
    return targets


def _check_certificate(account, listener, host):
    """On the listener, and on an ALB's behind it."""
    if default := listener.description.get("Certificates"):
        arns = [default[0]["CertificateArn"], *listener.extra_certificates]
        names = {name for arn in arns for name in account.certificates[arn].domains}
        if names.isdisjoint([host, f"*.{host.partition('.')[2]}"]):
            raise Lost(f"no certificate covers {host}")
    for group in listener.rules[None].actions[-1].get("ForwardConfig", {}).get("TargetGroups", ()):
        for target, port in receiving(account, account.target_groups[group["TargetGroupArn"]]):
            if group["Weight"] and target in account.load_balancers:
                _check_certificate(account, account.load_balancers[target].listeners[port], host)
