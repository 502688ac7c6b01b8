"""Which security group guards a target: that of the network interface which carries its address."""

import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pkg.aws import lookups
from pkg.aws.client import MOST_FILTER_VALUES, Aws, batches, filters
from pkg.k8s.core import Node
from pkg.k8s.meta import Json
from pkg.model.network import family_of, within
from pkg.model.problems import ConfigError
from pkg.model.settings import Settings
from pkg.networking.subnets import Subnets
from pkg.runtime.priority import Priority, at_least

_ADDRESS_FILTERS = {"ipv4": "addresses.private-ip-address", "ipv6": "ipv6-addresses.ipv6-address"}


@dataclass(frozen=True)
class Interface:
    id: str
    subnet: str
    groups: tuple[str, ...]
    addresses: frozenset[str]
    prefixes: tuple[str, ...]
    primary: bool

    def carries(self, address: str) -> bool:
        return address in self.addresses or (bool(self.prefixes) and within(address, self.prefixes))

    @property
    def serves_pods(self) -> bool:
        return len(self.addresses) > 1 or bool(self.prefixes)


def _decode(found: Json) -> Interface:
    addresses = [item["PrivateIpAddress"] for item in found.get("PrivateIpAddresses", ())]
    addresses += [item["Ipv6Address"] for item in found.get("Ipv6Addresses", ())]
    attachment = found.get("Attachment", {})
    return Interface(
        id=found["NetworkInterfaceId"],
        subnet=found.get("SubnetId", ""),
        groups=tuple(sorted(group["GroupId"] for group in found.get("Groups", ()))),
        addresses=frozenset(addresses),
        prefixes=tuple(item[name] for name in ("Ipv4Prefix", "Ipv6Prefix") for item in found.get(f"{name}es", ())),
        primary=attachment.get("DeviceIndex") == 0 and not attachment.get("NetworkCardIndex"),
    )


@dataclass(frozen=True)
class Host:
    """Where a target runs. Without an address, the target is the node itself."""

    node: Node | None
    address: str | None = None
    own_interface: bool = False  # security groups for pods

    @property
    def instance_id(self) -> str | None:
        """Set when the instance's own interfaces carry the target."""
        return self.node.instance_id if self.node and not self.own_interface else None


class Interfaces:
    def __init__(self, aws: Aws, settings: Settings, subnets: Subnets) -> None:
        self._aws, self._settings, self._subnets = aws, settings, subnets
        self._lock = threading.Lock()
        self._instances: dict[str, tuple[Interface, ...]] = {}
        self._tagged_groups: dict[tuple[str, ...], str] = {}

    def forget(self) -> None:
        with self._lock:
            self._instances, self._tagged_groups = {}, {}

    def groups_for_rules(self, hosts: Sequence[Host]) -> list[str | ConfigError | None]:
        """For each host its security group, why there is none, or None for a hybrid node, which needs none."""
        with self._lock, at_least(Priority.ENDPOINTS):
            found = self._interfaces(hosts)
            return [
                None if n not in found else self._group_for_rules(one) if (one := found[n]) else _not_found(h)
                for n, h in enumerate(hosts)
            ]

    def groups_of(self, hosts: Sequence[Host]) -> list[tuple[str, ...]]:
        """All the security groups of each host, as far as they can be found."""
        with self._lock:
            found = self._interfaces(hosts)
        return [one.groups if (one := found.get(n)) else () for n in range(len(hosts))]

    def _interfaces(self, hosts: Sequence[Host]) -> dict[int, Interface | None]:
        """By index, and without hybrid nodes."""
        wanted = {n: host for n, host in enumerate(hosts) if not (host.node and host.node.compute_type == "hybrid")}
        found = {n: self._on_instance(host) for n, host in wanted.items()}
        self._read_instances({i for n, host in wanted.items() if not found[n] and (i := host.instance_id)})
        found = {n: found[n] or self._on_instance(host) for n, host in wanted.items()}
        loose = self._search([host for n, host in wanted.items() if not found[n] and host.address])
        return {
            n: found[n] or next((i for i in loose if h.address and i.carries(h.address)), None)
            for n, h in wanted.items()
        }

    def _on_instance(self, host: Host) -> Interface | None:
        interfaces = self._instances.get(host.instance_id or "", ())
        if host.address is None:
            return next((interface for interface in interfaces if interface.primary), None)
        if exact := next((interface for interface in interfaces if interface.carries(host.address)), None):
            return exact
        # An address that is newer than our reading. If the node's pod interfaces in its subnet agree, it is like them.
        serving = [interface for interface in interfaces if interface.serves_pods]
        if not serving:
            return None
        subnets = {s.id for s in self._subnets.of_vpc(self._settings.aws_vpc_id) if s.contains(host.address)}
        alike = {interface.groups: interface for interface in serving if interface.subnet in subnets}
        return alike.popitem()[1] if len(alike) == 1 else None

    def _read_instances(self, ids: Iterable[str]) -> None:
        for batch in batches(sorted(ids), MOST_FILTER_VALUES):
            # An account can hide the nodes of EKS Auto Mode from calls that only filter.
            query = {"Filters": filters({"instance-id": batch}), "IncludeManagedResources": True}
            for found in self._aws.list("ec2", "DescribeInstances", "Reservations", **query):
                for instance in found["Instances"]:
                    self._instances[instance["InstanceId"]] = tuple(map(_decode, instance.get("NetworkInterfaces", ())))

    def _search(self, hosts: Sequence[Host]) -> list[Interface]:
        """For Fargate, branch interfaces, and nodes in other accounts, whose own address leads to their prefixes."""
        addresses = {host.address for host in hosts if host.address}
        for host in hosts:
            if host.node and not host.instance_id:
                addresses |= {found.address for found in host.node.status.addresses if found.type == "InternalIP"}
        return [
            _decode(found)
            for family, name in _ADDRESS_FILTERS.items()
            for batch in batches(
                sorted(address for address in addresses if family_of(address) == family), MOST_FILTER_VALUES
            )
            for found in self._aws.list(
                "ec2",
                "DescribeNetworkInterfaces",
                "NetworkInterfaces",
                Filters=filters({"vpc-id": [self._settings.aws_vpc_id], name: batch}),
                IncludeManagedResources=True,
            )
        ]

    def _group_for_rules(self, interface: Interface) -> str | ConfigError:
        if len(interface.groups) == 1:
            return interface.groups[0]
        if interface.groups not in self._tagged_groups:
            tag = f"kubernetes.io/cluster/{self._settings.cluster_name}"
            extra = self._settings.service_target_eni_security_group_tags
            groups = lookups.security_groups_by_id(self._aws, interface.groups).values()
            tagged = [group.arn for group in groups if tag in group.tags and extra.items() <= group.tags.items()]
            if len(tagged) != 1:
                tags = " and ".join([tag, *(f"{key}={value}" for key, value in extra.items())])
                return ConfigError(
                    f"{len(tagged)} of the groups of {interface.id} ({', '.join(interface.groups)}) have {tags}",
                    "Tag exactly one, or tell them apart with --service-target-eni-security-group-tags",
                )
            self._tagged_groups[interface.groups] = tagged[0]
        return self._tagged_groups[interface.groups]


def _not_found(host: Host) -> ConfigError:
    return ConfigError(
        f"no network interface in the VPC carries {host.address or (host.node and host.node.name)}",
        "Use a CNI that gives pods VPC addresses, or instance targets",
    )
