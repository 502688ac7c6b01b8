"""Whatever the manifests name in AWS is made in the sandbox when it is first asked for, and listed as an assumption."""

import itertools
import re
import string
from collections.abc import Iterator, Sequence
from typing import Any

from pkg.building.context import AssumedFacts, Context, Facts
from pkg.ingress.classification import classify
from pkg.ingress.member import Member
from pkg.k8s.bindings import BINDING
from pkg.k8s.ingress import INGRESS
from pkg.model.network import Subnet, SubnetRequest
from pkg.model.settings import Settings
from pkg.runtime.cache import Caches
from pkg.runtime.clock import SkippingClock
from pkg.runtime.view import View
from pkg.sandbox.account import Call, Sandbox
from pkg.tools.plan.assumed_certificates import certificate_domains

_FORGOTTEN_AFTER = 3  # what the controller has failed to find, it looks for again after this long


def _values(params: Any, key: str) -> Iterator[str]:
    """Yields every value of this key, at any depth of a call's parameters."""
    if isinstance(params, dict):
        yield from ([params[key]] if params.get(key) else ())
        params = list(params.values())
    for inner in params if isinstance(params, list) else ():
        yield from _values(inner, key)


class StandIns:
    def __init__(self, sandbox: Sandbox, caches: Caches, clock: SkippingClock, assumptions: dict[str, None]) -> None:
        self._sandbox = sandbox
        self._caches = caches
        self._clock = clock
        self._assumptions = assumptions
        # Any two subnets may be named together, so each has a zone of its own.
        letters = ("".join(word) for size in (1, 2) for word in itertools.product(string.ascii_lowercase, repeat=size))
        self._zones = (sandbox.region + suffix for suffix in letters)
        self._seen: set[tuple[str, str]] = set()
        sandbox.before_call.append(self._before_call)

    def is_new(self, noun: str, name: str) -> bool:
        """Records the assumption that this exists, and returns whether it is the first time."""
        if (noun, name) in self._seen:
            return False
        self._seen.add((noun, name))
        self._assumptions[f"The {noun} {name} exists."] = None
        return True

    def _before_call(self, call: Call) -> None:
        sandbox, params = self._sandbox, call.params
        if call.operation.startswith("Describe") and call.operation not in (
            "DescribeTargetHealth",
            "DescribeTargetGroups",
        ):
            return
        for arn in _values(params, "CertificateArn"):
            if self._is_missing("certificates", arn) and self.is_new("certificate", arn):
                sandbox.add_certificate("stand-in.example", arn=arn)
        for arn in _values(params, "TrustStoreArn"):
            if self._is_missing("trust_stores", arn) and self.is_new("trust store", arn):
                sandbox.add_trust_store(arn=arn)
        for arn in _values(params, "WebACLArn"):
            if self._is_missing("web_acls", arn) and self.is_new("web ACL", arn):
                sandbox.add_web_acl(arn=arn)
        for group in _values(params.get("IpPermissions"), "GroupId"):
            if self._is_missing("security_groups", group):
                self.security_group(group)
        for arn in (*_values(params, "TargetGroupArn"), *params.get("TargetGroupArns", ())):
            if self._is_missing("target_groups", arn):
                self.target_group(arn, params.get("Protocol", "HTTP"))
        for name in params.get("Names", ()) if call.operation == "DescribeTargetGroups" else ():
            self.target_group(name, "HTTP")

    def _is_missing(self, table: str, key: str) -> bool:
        with self._sandbox.locked() as account:
            return key not in getattr(account, table)

    def target_group(self, named: str, protocol: str) -> None:
        if self.is_new("target group", named):
            specs = (binding.spec for binding in self._caches[BINDING].all())
            spec = next((spec for spec in specs if named in (spec.target_group_arn, spec.target_group_name)), None)
            arn, name = (named, None) if named.startswith("arn:") else (None, named)
            target_type, family = (spec and spec.target_type) or "ip", (spec and spec.ip_address_type) or "ipv4"
            self._sandbox.add_target_group(arn, name, target_type, "HTTP" if protocol == "HTTPS" else protocol, family)

    def outside_balancers(self, view: View, settings: Settings) -> None:
        """Makes each existing ALB that a class names, with the listeners that the class's Ingresses ask for."""
        context = Context(settings, view, AssumedFacts())
        for ingress in self._caches[INGRESS].all():
            membership = classify(ingress, view, settings)
            if membership.outside and membership.stack:
                name, ports = membership.stack.outside_balancer, Member(ingress, membership.params, context).ports
                self._assumptions[f"The ALB {name} has the listeners that are asked for, and no other rules."] = None
                self._sandbox.add_load_balancer(name, ports, membership.outside.arn)

    def security_group(self, name: str) -> None:
        if self.is_new("security group", name):
            self._sandbox.add_security_group(*((name, None) if name.startswith("sg-") else (None, name)))

    def subnets(self, request: SubnetRequest) -> None:
        names, tags = request.names or (), None
        if request.tags and request.names is None:
            tags = {key: re.sub(r"[*?]", "x", values[0]) if values else "" for key, values in request.tags.items()}
            names = tuple(f"{zone} with the tags {tags}" for zone in ("in one zone", "in another zone"))
        for name in names:
            if self.is_new("subnet", name):
                zone = next(self._zones)
                by_id, by_name = (name, None) if name.startswith("subnet-") else (None, None if tags else name)
                self._sandbox.add_subnet(by_id, by_name, zone, request.scheme != "internal", tags)
                self._clock.skip(_FORGOTTEN_AFTER)

    def certificates(self, hosts: Sequence[str], *, requested_too: bool = False) -> tuple[str, ...]:
        """Makes one certificate for all the hosts of a domain, as a wildcard would be, and returns the ARNs."""
        arns = []
        for domain in certificate_domains(hosts):
            self.is_new("ACM certificate for the hosts in", domain)
            arn = f"arn:aws:acm:{self._sandbox.region}:{self._sandbox.account_id}:certificate/{domain}"
            arns.append(self._sandbox.add_certificate(domain, f"*.{domain}", arn=arn))
        return tuple(arns)

    def around(self, facts: Facts) -> Facts:
        wrapped: Any = _Seeding(self, self._sandbox, facts)
        return wrapped  # type: ignore[no-any-return]


class _Seeding:
    """The real look-ups, each after its stand-in is made."""

    def __init__(self, stand_ins: StandIns, sandbox: Sandbox, facts: Facts) -> None:
        self._stand_ins = stand_ins
        self._sandbox = sandbox
        self._facts = facts
        self.certificates = stand_ins.certificates

    def __getattr__(self, name: str) -> Any:
        return getattr(self._facts, name)

    def subnets(self, request: SubnetRequest) -> tuple[Subnet, ...]:
        self._stand_ins.subnets(request)
        return self._facts.subnets(request)

    def security_groups(self, names: Sequence[str]) -> tuple[str, ...]:
        for name in names:
            self._stand_ins.security_group(name)
        return self._facts.security_groups(names)

    def trust_store_arn(self, name: str) -> str:
        if self._stand_ins.is_new("trust store", name):
            self._sandbox.add_trust_store(name)
        return self._facts.trust_store_arn(name)

    def public_zone(self, host: str) -> str:
        domain = ".".join(host.split(".")[-2:])
        self._stand_ins.is_new("public Route 53 zone for the hosts in", domain)
        return self._sandbox.add_zone(domain)

    def web_acl_arn(self, name: str) -> str:
        if self._stand_ins.is_new("web ACL", name):
            self._sandbox.add_web_acl(name)
        return self._facts.web_acl_arn(name)
