"""Which security group is in front of a target: that of the network interface which carries its address."""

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


def _decode(described: Json) -> Interface:
    addresses = [entry["PrivateIpAddress"] for entry in described.get("PrivateIpAddresses", ())]
    addresses += [entry["Ipv6Address"] for entry in described.get("Ipv6Addresses", ())]
    attachment = described.get("Attachment", {})
    return Interface(
        id=described["NetworkInterfaceId"],
        subnet=described.get("SubnetId", ""),
        groups=tuple(sorted(group["GroupId"] for group in described.get("Groups", ()))),
        addresses=frozenset(addresses),
        prefixes=tuple(
            entry[name] for name in ("Ipv4Prefix", "Ipv6Prefix") for entry in described.get(f"{name}es", ())
        ),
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
        self._aws = aws
        self._settings = settings
        self._subnets = subnets
        self._lock = threading.Lock()
        self._instances: dict[str, tuple[Interface, ...]] = {}
        self._tagged_groups: dict[tuple[str, ...], str] = {}

    def forget(self) -> None:
        with self._lock:
            self._instances = {}
            self._tagged_groups = {}

    def groups_for_rules(self, hosts: Sequence[Host]) -> list[str | ConfigError | None]:
        """For each host its security group, why there is none, or None for a hybrid node, which needs none."""
        with self._lock, at_least(Priority.ENDPOINTS):
            interfaces = self._interfaces(hosts)
            groups: list[str | ConfigError | None] = []
            for index, host in enumerate(hosts):
                if index not in interfaces:
                    groups.append(None)
                elif interface := interfaces[index]:
                    groups.append(self._group_for_rules(interface))
                else:
                    groups.append(_not_found(host))
            return groups

    def groups_of(self, hosts: Sequence[Host]) -> list[tuple[str, ...]]:
        """All the security groups of each host, as far as they can be found."""
        with self._lock:
            interfaces = self._interfaces(hosts)
        return [interface.groups if (interface := interfaces.get(index)) else () for index in range(len(hosts))]

    def _interfaces(self, hosts: Sequence[Host]) -> dict[int, Interface | None]:
        """Finds each host's interface, by the host's index. Hybrid nodes are left out.

        It tries the instances that are known, then reads the instances afresh, and last searches by address.
        """
        in_vpc = {
            index: host for index, host in enumerate(hosts) if not (host.node and host.node.compute_type == "hybrid")
        }
        interfaces = {index: self._on_instance(host) for index, host in in_vpc.items()}

        missing = {index: host for index, host in in_vpc.items() if not interfaces[index]}
        self._read_instances({host.instance_id for host in missing.values() if host.instance_id})
        for index, host in missing.items():
            interfaces[index] = self._on_instance(host)

        addresses = {index: host.address for index, host in missing.items() if host.address and not interfaces[index]}
        searched = self._search([hosts[index] for index in addresses])
        for index, address in addresses.items():
            interfaces[index] = next((interface for interface in searched if interface.carries(address)), None)
        return interfaces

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
            for reservation in self._aws.list("ec2", "DescribeInstances", "Reservations", **query):
                for instance in reservation["Instances"]:
                    self._instances[instance["InstanceId"]] = tuple(map(_decode, instance.get("NetworkInterfaces", ())))

    def _search(self, hosts: Sequence[Host]) -> list[Interface]:
        """Looks for interfaces by address: for Fargate, branch interfaces, and nodes in other accounts.

        Such a node's own address leads to the interface that has its pods' prefixes.
        """
        addresses = {host.address for host in hosts if host.address}
        for host in hosts:
            if host.node and not host.instance_id:
                addresses |= {entry.address for entry in host.node.status.addresses if entry.type == "InternalIP"}
        return [
            _decode(described)
            for family, name in _ADDRESS_FILTERS.items()
            for batch in batches(
                sorted(address for address in addresses if family_of(address) == family), MOST_FILTER_VALUES
            )
            for described in self._aws.list(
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
