"""Direct access to one sandbox account, to seed it, inspect it and make it drift.

Nothing here is logged, hooked, throttled, paged or stale.
"""

import copy
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from pkg.sandbox import services
from pkg.sandbox.services import acm, route53, waf
from pkg.sandbox.services.ec2 import endpoint_services, instances, network, security_groups
from pkg.sandbox.services.elbv2 import load_balancers, target_groups, targets, trust_stores
from pkg.sandbox.services.state import Account, Node, Subnet
from pkg.sandbox.wire import operation_model


class Console:
    """The `add_*` methods return the id or ARN. Asked for one that exists, they return it and change nothing."""

    def __init__(self, account: Account, lock: threading.RLock, cluster_name: str) -> None:
        self._account = account
        self._lock = lock
        self.cluster_name = cluster_name
        self.region = account.region
        self.account_id = account.id
        self.vpc_id = account.vpc_id
        cluster_tag = f"kubernetes.io/cluster/{cluster_name}"
        for public, role in ((True, "elb"), (False, "internal-elb")):
            for index, zone in enumerate(account.zones):
                name = f"{cluster_name}-{'public' if public else 'private'}-{zone}"
                tags = {"Name": name, cluster_tag: "shared", f"kubernetes.io/role/{role}": "1"}
                network.add_subnet(account, None, zone, public, tags, network.seeded_block(account, public, index))
        self.add_security_group(name="default")
        self.node_security_group = self.add_security_group(name=f"{cluster_name}-nodes", tags={cluster_tag: "owned"})
        for zone in account.zones:
            self.add_node(f"node-{zone[-1]}", zone)

    @property
    def subnets(self) -> list[Subnet]:
        with self.locked() as account:
            return list(account.subnets.values())

    @property
    def nodes(self) -> list[Node]:
        with self.locked() as account:
            return list(account.nodes.values())

    @contextmanager
    def locked(self, lag: float = 0) -> Iterator[Account]:
        """The account's state, for one caller at a time, as it looks with this much consistency lag."""
        with self._lock:
            self._account.now, self._account.lag = self._account.clock(), lag
            yield self._account

    def call(self, service: str, operation: str, /, **params: Any) -> dict[str, Any]:
        """Runs an operation (`DescribeRules` or `describe_rules`). A refusal raises `AwsFault`."""
        with self.locked() as account:
            return copy.deepcopy(services.perform(account, service, operation_model(service, operation), params))

    def receiving(self, target_group_arn: str) -> list[tuple[str, int]]:
        """The id and port of each target that a request to this group could be sent to now, sorted."""
        with self.locked() as account:
            return targets.receiving(account, account.target_group(target_group_arn))

    def add_node(self, name: str, zone: str | None = None, security_group: str | None = None) -> Node:
        """An instance in the zone's private subnet, with the node security group unless another is given."""
        with self.locked() as account:
            zone = zone or account.zones[len(account.nodes) % len(account.zones)]
            return account.nodes.get(name) or instances.add_node(
                account, name, zone, security_group or self.node_security_group
            )

    def set_instance_state(self, node_name: str, state: str) -> None:
        """Makes a node's instance `running`, `stopped` or `terminated`."""
        with self.locked() as account:
            instances.set_state(account, account.nodes[node_name], state)

    def assign_pod_ip(self, node_name: str, *, ipv6: bool = False, from_prefix: bool = False) -> str:
        """A new address on the node's ENI: a secondary one, or one out of a delegated /28 or /80."""
        with self.locked() as account:
            return instances.assign_address(account, account.nodes[node_name], ipv6, from_prefix)

    def add_pod_eni(self, security_groups: Sequence[str], *, node_name: str | None = None, ipv6: bool = False) -> str:
        """Gives a pod its own ENI, and returns its address: a branch ENI on a node, or without one a Fargate ENI."""
        with self.locked() as account:
            node = account.nodes[node_name] if node_name else None
            return instances.add_pod_interface(account, node, security_groups, ipv6)

    def add_subnet(
        self,
        id: str | None = None,
        name: str | None = None,
        zone: str | None = None,
        public: bool = False,
        tags: Mapping[str, str] | None = None,
    ) -> str:
        """A /27 with no role tag. Unless told, successive subnets go to successive zones."""
        with self.locked() as account:
            named = account.tags.find("subnet", {"Name": [name]}) if name and not id else []
            if named or id in account.subnets:
                return id or named[0]
            zone = zone or account.zones[len(account.subnets) % len(account.zones)]
            return network.add_subnet(account, id, zone, public, _named(name, tags), network.spare_block(account)).id

    def add_security_group(
        self, id: str | None = None, name: str | None = None, tags: Mapping[str, str] | None = None
    ) -> str:
        """`name` is both the group's name and its Name tag."""
        with self.locked() as account:
            known = id or account.security_group_ids.get((name or "").lower())
            if known and known in account.security_groups:
                return known
            id = id or f"sg-{account.new_id('sg', name)}"
            return security_groups.add(account, id, name or f"stand-in-{id}", "Stand-in", _named(name, tags)).id

    def add_certificate(
        self, *domains: str, arn: str | None = None, status: str = "ISSUED", key_algorithm: str = "RSA_2048"
    ) -> str:
        with self.locked() as account:
            return acm.add_certificate(account, domains, arn, status, key_algorithm)

    def add_zone(self, name: str, *, private: bool = False) -> str:
        with self.locked() as account:
            return route53.add_zone(account, name, private)

    def cnames(self, *, private: bool = False) -> dict[str, str]:
        """The CNAME records that resolve, with their values."""
        with self.locked() as account:
            return route53.cnames(account, private=private)

    def add_target_group(
        self,
        arn: str | None = None,
        name: str | None = None,
        target_type: str = "ip",
        protocol: str = "HTTP",
        ip_address_type: str = "ipv4",
    ) -> str:
        """Somebody else's group: port 80, no tags and no load balancer."""
        with self.locked() as account:
            return target_groups.add_stand_in(account, arn, name, target_type, protocol, ip_address_type)

    def add_load_balancer(self, name: str, ports: Mapping[int, str], arn: str | None = None) -> str:
        """Somebody else's internal ALB, open to all. `ports` has each listener's protocol, and each answers 404."""
        with self.locked() as account:
            group = self.add_security_group(name=f"{name}-alb")
            if name not in account.load_balancer_arns:
                subnets = [subnet.id for subnet in self.subnets[:6] if not subnet.public]
                request = {"Name": name, "Scheme": "internal", "Subnets": subnets, "SecurityGroups": [group]}
                load_balancers.add(account, request, arn)
            arn = account.load_balancer_arns[name]
            for port in ports.keys() - account.load_balancers[arn].listeners.keys():
                answer = {"Type": "fixed-response", "FixedResponseConfig": {"StatusCode": "404"}}
                listener: dict[str, Any] = {"Port": port, "Protocol": ports[port], "DefaultActions": [answer]}
                if ports[port] == "HTTPS":
                    listener["Certificates"] = [{"CertificateArn": self.add_certificate(f"{name}.example")}]
                self.call("elbv2", "CreateListener", LoadBalancerArn=arn, **listener)
                everybody = {
                    "IpProtocol": "tcp",
                    "FromPort": port,
                    "ToPort": port,
                    "IpRanges": [{"CidrIp": "0.0.0.0/0"}],
                }
                self.call("ec2", "AuthorizeSecurityGroupIngress", GroupId=group, IpPermissions=[everybody])
            return arn

    def connect_endpoint(self, service_id: str, owner: str = "") -> str:
        """Connects to an endpoint service as a consumer in that account would, and returns the endpoint's id."""
        with self.locked() as account:
            return endpoint_services.connect(account, service_id, owner or self.account_id)

    def add_web_acl(self, name: str | None = None, arn: str | None = None) -> str:
        with self.locked() as account:
            return waf.add_web_acl(account, name, arn)

    def add_trust_store(self, name: str | None = None, arn: str | None = None) -> str:
        with self.locked() as account:
            return trust_stores.add_trust_store(account, name, arn)


def _named(name: str | None, tags: Mapping[str, str] | None) -> dict[str, str]:
    return {**({"Name": name} if name else {}), **(tags or {})}
